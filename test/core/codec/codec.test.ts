import { expect, test } from "vitest";
import * as codec from "../../../core/codec/codec.ts";
import { decodeJson, encodeJson } from "../../../core/codec/json-text.ts";

const accountCodec = codec.object<any>({
  balanceCents: ["balance", codec.number],
  limits: ["limits", codec.optional(codec.dictionary(codec.tuple(codec.number, codec.boolean)))],
  entries: [
    "log",
    codec.optional(
      codec.array(
        codec.union<any, "kind">("kind", "k", { note: { text: ["t", codec.nullable(codec.string)] } }),
      ),
    ),
  ],
});

test("only declared properties are encoded and decoded, under their stored names", () => {
  const account = { balanceCents: 5, entries: [{ kind: "note", text: null }] };
  expect(encodeJson(accountCodec, { ...account, cache: 1 })).toBe(
    '{"balance":5,"log":[{"k":"note","t":null}]}',
  );
  expect(decodeJson(accountCodec, '{"format":1,"balance":5,"log":[{"k":"note","t":null}]}')).toStrictEqual(
    account,
  );
});

test("a dictionary keeps the key __proto__", () => {
  const text = '{"balance":0,"limits":{"__proto__":[1,true]}}';
  expect(encodeJson(accountCodec, decodeJson(accountCodec, text))).toBe(text);
});

test.each([
  ["secret", "the value must be valid JSON"],
  ["null", "the value must be an object"],
  ["[]", "the value must be an object"],
  ["{}", "field balance must be a finite number"],
  ['{"balance":1e999}', "field balance must be a finite number"],
  ['{"balance":0,"limits":{"secret":[1]}}', "field limits.* must be an array of length 2"],
  ['{"balance":0,"limits":{"secret":[1,"secret"]}}', "field limits.*.1 must be a boolean"],
  ['{"balance":0,"log":"secret"}', "field log must be an array"],
  ['{"balance":0,"log":[{"k":"secret"}]}', 'field log.0.k must be "note"'],
  ['{"balance":0,"log":[{"k":"note"}]}', "field log.0.t must be a string"],
])("the error for %s names the field and quotes no data", (text, message) => {
  expect(() => decodeJson(accountCodec, text)).toThrow(expect.objectContaining({ message }));
});
