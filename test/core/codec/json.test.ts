import { expect, test } from "vitest";
import { toCanonicalForm, encodedToJson, parseJson } from "../../../core/codec/json.ts";
import { encodeValue } from "../../../core/codec/value-codec.ts";
import { captureThrownError } from "../../support/outcomes.ts";

test("a small value whose JSON would be exponentially large is not expanded", () => {
  let value: unknown = { leaf: 1 };
  for (let level = 0; level < 60; level++) value = [value, value];
  const text = encodeValue(value, "value");
  expect(toCanonicalForm(text)).toBe(text);
  expect(() => encodedToJson(text)).toThrow("too many references");
});

test.for([
  "1234567890123456789",
  "-9007199254740993",
  "1152921504606846976",
  "1234567890123456800",
  "1234567890123456789.0",
  "12345678901234567.89",
  "1e999",
  "-1.5E+400",
  "1e-999",
  `0.${"0".repeat(400)}1`,
])("parseJson rejects the number %s, which parsing would change", (source) => {
  for (const json of [source, `[${source}]`, `[0,${source}]`, `{"to":${source}}`, `{"to":\n${source}}`]) {
    expect(captureThrownError(() => parseJson(json, "argument"))).toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining(`argument has the number "${source.slice(0, 20)}`),
    });
  }
});

test("parseJson accepts exact integers, floating-point numbers, and digits in strings", () => {
  const json = `[9007199254740991, 1000000000000000000, 1000000000000000000.0, 0.10000000000000001, 6.02e23, 1e308,
    5e-324, 0e999, -0, " 1234567890123456789", {"__proto__": 1}]`;
  expect(parseJson(json, "argument")).toEqual(JSON.parse(json));
});
