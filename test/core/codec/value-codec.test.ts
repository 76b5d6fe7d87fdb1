import { deepStrictEqual } from "node:assert";
import { runInNewContext } from "node:vm";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { encodedToJson, parseJson } from "../../../core/codec/json.ts";
import { decodeValue, encodeValue } from "../../../core/codec/value-codec.ts";
import { VALUE_LIMIT_BYTES, createNestedValue, createStringOfSize } from "../../fixtures/value-limits.ts";
import { arbitraryValue } from "../../fixtures/arbitrary-value.ts";
import { captureThrownError } from "../../support/outcomes.ts";

/** Through UTF-8, as on the wire and in a store. */
const roundTrip = (value: unknown): any => decodeValue(Buffer.from(encodeValue(value, "state")).toString());
const captureEncodeError = (value: unknown) => captureThrownError(() => encodeValue(value, "state"));

describe("a value survives a round trip", () => {
  test("any arbitrary value", async () => {
    const property = fc.property(arbitraryValue, (value) => deepStrictEqual(roundTrip(value), value));
    await fc.assert(property, { seed: 1, numRuns: 3000 });
  });

  test.for<[string, unknown]>([
    ["a hole in an array", Object.assign([], { 2: 1 })],
    ["a Buffer", Buffer.from("abc")],
    ["text that starts with the devalue prefix", "~[1]"],
    ["a key named __proto__", JSON.parse('{"__proto__":{"admin":true}}')],
    ["a key named constructor", { constructor: 1n }],
    ["a lone surrogate beside a BigInt", ["\ud800", 1n]],
  ])("%s", ([, value]) => deepStrictEqual(roundTrip(value), value));

  test("an invalid date", () => expect(roundTrip(new Date(NaN)).getTime()).toBeNaN());

  test("shared and circular references are preserved", () => {
    const shared: Record<string, unknown> = {};
    shared.self = shared;
    const [first, second] = roundTrip([shared, shared]);
    expect(first).toBe(second);
    expect(first.self).toBe(first);
  });

  test("a typed array view excludes the rest of its buffer", () => {
    const bytes = roundTrip(new Uint8Array([1, 2, 3, 4]).subarray(1, 3));
    expect([...new Uint8Array(bytes.buffer)]).toEqual([2, 3]);
  });
});

describe("a value that cannot be encoded is rejected with its path", () => {
  class Money {}
  test.for<[string, unknown]>([
    ["state is a function", () => {}],
    ["state.a[1].b is a symbol", { a: [0, { b: Symbol() }] }],
    ["state.price is an instance of Money", { price: new Money() }],
    ['state["a b"] is an instance of RegExp', { "a b": /x/ }],
    ["state.byId.k is an instance of Error", { byId: new Map([["k", new Error()]]) }],
    ["state[1] is an instance of Promise", new Set([0, Promise.resolve()])],
    ["state[0] is an instance of Float64Array", [new Float64Array(1)]],
    ["state[0] is an instance of List", [new (class List extends Array {})()]],
    ["state.a has a symbol as a key", { a: { [Symbol()]: 1 } }],
    ["state.toJSON is a function", { toJSON: () => 1 }],
    ['state["\\u001b[2J"] is a function', { "\x1b[2J": () => {} }],
    ["state.scores", { scores: Object.assign([1], { alice: 2 }) }],
  ])("%s", ([message, value]) => {
    expect(captureEncodeError(value)).toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining(message),
    });
  });
});

describe("a value from another realm", () => {
  test.for([
    "({ list: [1, { a: null }] })",
    "({ at: new Date(5), byId: new Map([['k', { n: 1n }]]), tags: new Set([[1]]) })",
    "new Uint8Array([1, 2, 3, 4]).subarray(1, 3)",
  ])("is encoded like a local one: %s", (source) => {
    const value = runInNewContext(source);
    expect(value).not.toBeInstanceOf(Object);
    expect(encodeValue(value, "state")).toBe(encodeValue(structuredClone(value), "state"));
  });

  test.for([
    ["new (class Money {})()", "Money"],
    ["new (class Map extends globalThis.Map {})()", "Map"],
    ["new (class List extends Array {})()", "List"],
    ["Object.create({ inherited: 1 })", "Object"],
    ["new Float64Array(1)", "Float64Array"],
  ])("is rejected like a local one: %s", ([source, className]) => {
    expect(captureEncodeError(runInNewContext(source)).message).toContain(`is an instance of ${className};`);
  });
});

test("an object whose prototype is empty, like Fastify's request.query, is a plain object", () => {
  const query = Object.assign(Object.create(Object.create(null)), { tags: ["a", "b"] });
  deepStrictEqual(roundTrip(query), { tags: ["a", "b"] });
  deepStrictEqual(roundTrip([query, 1n]), [{ tags: ["a", "b"] }, 1n]);
  expect(captureEncodeError(Object.create({ __proto__: null, inherited: 1 })).code).toBe("invalid_input");
});

describe("limits", () => {
  test.for([
    { name: "ASCII", atLimit: createStringOfSize(VALUE_LIMIT_BYTES) },
    { name: "3-byte characters", atLimit: "€".repeat((VALUE_LIMIT_BYTES - 2) / 3) },
  ])("512 KiB of $name passes, and 1 byte more does not", ({ atLimit }) => {
    expect(roundTrip(atLimit) === atLimit).toBe(true);
    expect(captureEncodeError(`${atLimit}x`)).toMatchObject({
      code: "too_large",
      message: "state is 524289 bytes; the limit is 524288 bytes (512 KiB)",
    });
  });

  test.for<[string, (inner: unknown) => unknown]>([
    ["arrays", (inner) => [inner]],
    ["objects", (inner) => ({ inner })],
    ["maps", (inner) => new Map([["inner", inner]])],
    ["sets", (inner) => new Set([inner])],
  ])("100 levels of %s pass, and 101 do not", ([, wrap]) => {
    deepStrictEqual(roundTrip(createNestedValue(100, wrap)), createNestedValue(100, wrap));
    expect(captureEncodeError(createNestedValue(101, wrap))).toMatchObject({
      code: "too_large",
      message: "state is more than 100 levels deep",
    });
  });

  test("a sparse array of length 2^32 - 1 is rejected without traversal", () => {
    expect(captureEncodeError(Object.assign([], { length: 2 ** 32 - 1 })).code).toBe("too_large");
  });
});

describe("JSON for other languages", () => {
  test("converts each non-JSON type", () => {
    const value = [
      new Date(0),
      10n,
      new Map([["k", 1]]),
      new Set([1]),
      new Uint8Array([1]),
      Buffer.from([1]),
    ];
    expect(encodedToJson(encodeValue(value, "reply"))).toBe(
      '["1970-01-01T00:00:00.000Z","10",[["k",1]],[1],"AQ==","AQ=="]',
    );
    expect(encodedToJson(encodeValue(undefined, "reply"))).toBe("null");
  });

  test("an error names the value that is not JSON", () => {
    expect(captureThrownError(() => parseJson("{", "argument")).message).toMatch(/^argument is not JSON/);
  });
});

test.for([0, 253, 254, 255, 256, 400])(
  "an object at index %i that is referred to again stays 1 object",
  (index) => {
    const items = Array.from({ length: index + 1 }, () => ({}));
    for (const repeatedIndex of [0, index]) {
      const decoded = decodeValue(encodeValue([...items, items[repeatedIndex]], "state")) as object[];
      expect(decoded.at(-1)).toBe(decoded[repeatedIndex]);
    }
  },
);
