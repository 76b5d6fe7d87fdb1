import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { box } from "../fixtures/box.ts";
import { counter, line } from "../fixtures/counter.ts";
import { createNestedValue, createStringOfSize, VALUE_LIMIT_BYTES } from "../fixtures/value-limits.ts";
import { useSharedCluster } from "../harness/in-process-cluster.ts";
import { captureRejection } from "../support/outcomes.ts";

const cluster = useSharedCluster({ entities: [box, counter, line] });

type InvalidCall = (entity: any, client: any) => Promise<unknown>;

// prettier-ignore
const INVALID_CALLS: [code: string, message: string, InvalidCall][] = [
  ["unknown_type", 'no entity type "bax"; the cluster has box, counter, line', (_, client) => client.entity("bax", "a").get()],
  ["unknown_type", 'no entity type "constructor"', (_, client) => client.entity("constructor", "a").get()],
  ["unknown_type", "is not a valid type name", (_, client) => client.entity(undefined, "a").get()],
  ["unknown_method", 'box has no method "putt"; it has put, fill', (entity) => entity.putt(1)],
  ["unknown_method", 'no method "hasOwnProperty"', (entity) => entity["hasOwnProperty"](1)],
  ["unknown_method", "is not a valid method name", (entity) => entity["a b"]()],
  ["invalid_input", "id is empty", (_, client) => client.entity(box, "").get()],
  ["invalid_input", "id is of type number", (_, client) => client.entity(box, 1).get()],
  ["invalid_input", "id is 513 bytes", (_, client) => client.entity(box, "x".repeat(513)).get()],
  ["invalid_input", "box takes a string", (_, client) => client.entity(box, { a: "a" }).get()],
  ["invalid_input", "line takes an object { order, line }", (_, client) => client.entity(line, "a").count()],
  ["invalid_input", "argument.run is a function", (entity) => entity.put({ run() {} })],
  ["invalid_input", "state.items[0] is an instance of URL", (entity) => entity.putSample("instance")],
  ["invalid_input", "reply.run is a function", (entity) => entity.clearAndReply("function")],
  ["too_large", "argument is 524289 bytes", (entity) => entity.put(createStringOfSize(VALUE_LIMIT_BYTES + 1))],
  ["too_large", "argument is 8388608 bytes", (entity) => entity.put(createStringOfSize(16 * VALUE_LIMIT_BYTES))],
  ["too_large", "state is 524289 bytes", (entity) => entity.fill(VALUE_LIMIT_BYTES + 1)],
  ["too_large", "reply is 524289 bytes", (entity) => entity.clearAndReply(VALUE_LIMIT_BYTES + 1)],
  ["too_large", "argument is more than 100 levels", (entity) => entity.put(createNestedValue(101))],
  ["too_large", "state is more than 100 levels", (entity) => entity.putSample("deep")],
  ["too_large", "reply is more than 100 levels", (entity) => entity.clearAndReply("deep")],
  ["invalid_input", "takes one argument", (entity) => entity.put(1, 2)],
  ["invalid_input", 'no call option "idempotencykey"', (entity) => entity.put(1, { idempotencykey: "k" })],
  ["invalid_input", "idempotencyKey is empty", (entity) => entity.put(1, { idempotencyKey: "" })],
  ["invalid_input", "timeoutMs must be", (entity) => entity.put(1, { timeoutMs: Infinity })],
  ["invalid_input", "signal must be", (entity) => entity.put(1, { signal: new AbortController() })],
];

describe.for([{ direct: false }, { direct: true }])("direct: $direct", (options) => {
  test.for(INVALID_CALLS)(
    "%s fails only that call and changes no state: %s",
    async ([code, message, makeCall]) => {
      const client = await cluster.connect(options);
      const entity = client.entity(box, "a");
      const [earlierReply, error, laterReply] = await Promise.all([
        entity.put(message),
        captureRejection(makeCall(entity, client)),
        client.entity(box, "b").put(message),
      ]);
      expect(error).toMatchObject({ code, applied: "no", message: expect.stringContaining(message) });
      expect([earlierReply, laterReply, await entity.get()]).toEqual([message, message, message]);
      await client.close();
    },
  );
});

test("an argument, a state and a reply may each be exactly at the size and depth limits", async () => {
  for (const value of [createStringOfSize(VALUE_LIMIT_BYTES), createNestedValue(100)])
    expect(await cluster.client.entity(box, "limits").put(value)).toEqual(value);
});

test("awaiting, inspecting or serializing an entity reference makes no call", async () => {
  const reads = cluster.storeSpy.recordOperations("get", "entity/counter/");
  const entity = cluster.client.entity(counter, "untouched");
  expect((await Promise.resolve(entity)) === entity).toBe(true);
  expect([JSON.stringify(entity), `${entity as never as string}`]).toEqual(["{}", "[object Object]"]);
  inspect(entity);
  await cluster.client.entity(box, "a").get();
  expect(reads.keys).toEqual([]);
});

test.for<[string, object]>([
  ["routers must list addresses", { routers: [] }],
  ['"http://router" is not an address', { routers: ["http://router"] }],
  ["timeoutMs must be", { timeoutMs: 0 }],
  ["connectTimeoutMs must be", { connectTimeoutMs: NaN }],
  ['"timeout"', { timeout: 100 }],
])("connect rejects invalid options: %s", async ([message, options]) => {
  expect(await captureRejection(cluster.connect(options))).toMatchObject({
    code: "invalid_input",
    message: expect.stringContaining(message),
  });
});
