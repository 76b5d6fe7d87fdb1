import { expect, test } from "vitest";
import { defineEntity } from "../../entity/index.ts";
import { captureThrownError } from "../support/outcomes.ts";

const defineCart = (spec: object) => defineEntity({ name: "cart", initial: () => 0, ...spec });
const run = () => {};
const pair = defineCart({ name: "pair", id: ["a", "b"] });

test("by default a definition is durable, has a string id and is its own root", () => {
  expect(defineCart({})).toMatchObject({
    durable: true,
    placement: { id: null, shardKey: null, root: "cart" },
  });
});

test.for<[string, object]>([
  ['entity "": name must be', { name: "" }],
  ['entity "a/b": name must be', { name: "a/b" }],
  ["name must be", { name: "x".repeat(129) }],
  ["name must be", { name: undefined }],
  ['option "command"', { command: {} }],
  ["initial must be a function that returns the initial state; got an object", { initial: { count: 0 } }],
  ['entity "cart": durable must be true or false; got "false"', { durable: "false" }],
  ["idleMs must be a number above 0; got 0", { idleMs: 0 }],
  ["idleMs must be a number above 0; got NaN", { idleMs: NaN }],
  ["version must be an integer of at least 1; got 1.5", { version: 1.5 }],
  ["migrate must be a function (version is 2); got undefined", { version: 2 }],
  ['"add" is both a command and a query', { commands: { add: run }, queries: { add: run } }],
  ['command "add": expected a function or { input?, run }; got 1', { commands: { add: 1 } }],
  ['query "get": expected a function or { input?, run }; got null', { queries: { get: null } }],
  [
    'query "get": ttlMs must be an integer above 0; got 0',
    { queries: { get: { run, cache: { ttlMs: 0 } } } },
  ],
  ['command "add": input must be a Standard Schema', { commands: { add: { run, input: Number } } }],
  ['command "add": the handler has 3 parameters', { commands: { add: (_ctx: 0, _a: 0, _b: 0) => {} } }],
  ['command "a b": name must be', { commands: { "a b": run } }],
  ['"__proto__" is not a valid command name', { commands: { __proto__: run } }],
  ["id must list distinct attribute names; got []", { id: [] }],
  ['id must list distinct attribute names; got ["a", "a"]', { id: ["a", "a"] }],
  ['id must list distinct attribute names; got "a"', { id: "a" }],
  ['attributes of the id (a, b); got ["c"]', { id: ["a", "b"], shardKey: ["c"] }],
  ["it declares none", { shardKey: ["a"] }],
  ['root must be an entity definition; got "pair"', { root: "pair" }],
  ["hold pair's a, b; got a string id", { root: pair }],
  ['hold pair\'s a, b; got ["a"]', { id: ["a", "b", "c"], shardKey: ["a"], root: pair }],
])("rejects an invalid spec: %s (%#)", ([expectedMessage, spec]) => {
  expect(captureThrownError(() => defineCart(spec))).toMatchObject({
    code: "invalid_input",
    message: expect.stringContaining(expectedMessage),
  });
});

test.for(["then", "toJSON", "constructor", "toString", "valueOf", "__proto__"])(
  "rejects the reserved method name %s",
  (name) => {
    for (const methodGroup of ["commands", "queries"])
      expect(captureThrownError(() => defineCart({ [methodGroup]: { [name]: run } })).message).toContain(
        `"${name}" is reserved`,
      );
  },
);

test("rejects an unknown option of a method, and names both", () => {
  const error = captureThrownError(() => defineCart({ commands: { add: { run, schema: {} } } }));
  expect(error.code).toBe("invalid_input");
  expect(error.message).toMatch(/^entity "cart": command "add": .*option "schema"/);
});
