/** These tests use only the .proto file, as a client in another language does. */
import { credentials, loadPackageDefinition, type ServiceError, status } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { defineEntity, defineError } from "../../entity/index.ts";
import { createBlockingEntity } from "../fixtures/blocking-entity.ts";
import { booking, SEAT_TAKEN_CAUSE } from "../fixtures/booking.ts";
import { box } from "../fixtures/box.ts";
import { counter, line } from "../fixtures/counter.ts";
import { createStringOfSize, VALUE_LIMIT_BYTES } from "../fixtures/value-limits.ts";
import { type InProcessCluster, startCluster, useSharedCluster } from "../harness/in-process-cluster.ts";
import { CALL_TIMEOUT_MS, createAdjustableClock } from "../support/runtimes.ts";
import { REPOSITORY_ROOT } from "../support/subprocess.ts";
import { waitUntil } from "../support/wait-until.ts";

function createCyclicValue() {
  const parent = { children: [] as object[] };
  parent.children.push({ parent });
  return parent;
}

const Cyclic = defineError<{ node: object }>("Cyclic");
const tree = defineEntity({
  name: "tree",
  initial: () => 0,
  queries: {
    get: createCyclicValue,
    fail() {
      throw new Cyclic({ node: createCyclicValue() });
    },
  },
});
const cluster = useSharedCluster({ entities: [booking, box, counter, line, tree] });
let stub: any;

function createStub({ routers }: InProcessCluster) {
  const { shardling }: any = loadPackageDefinition(
    loadSync(`${REPOSITORY_ROOT}/proto/shardling/v1/shardling.proto`, { keepCase: true }),
  );
  return new shardling.v1.EntityService(routers[0].address, credentials.createInsecure(), {
    "grpc.enable_http_proxy": 0,
  });
}
beforeAll(() => void (stub = createStub(cluster)));
afterAll(() => stub.close());

function sendCall(request: object, serviceStub = stub): Promise<any> {
  return new Promise((resolve) =>
    serviceStub.Call(
      { type: "box", id: "a", ...request },
      { deadline: Date.now() + CALL_TIMEOUT_MS },
      (error: ServiceError | null, response: any) =>
        resolve(
          error
            ? { code: error.code, details: error.details, ...error.metadata.getMap() }
            : JSON.parse(response.reply_json),
        ),
    ),
  );
}

test("a unary call takes and returns JSON, and reaches the same entity as the SDK", async () => {
  const value = { text: "é😀\ud800", list: [1.5, null, true] };
  expect(await sendCall({ method: "put", input_json: JSON.stringify(value) })).toEqual(value);
  expect(await cluster.client.entity(box, "a").get()).toEqual(value);
  await cluster.client.entity(box, "a").put({ at: new Date(0), cents: 5n });
  expect(await sendCall({ method: "get" })).toEqual({ at: "1970-01-01T00:00:00.000Z", cents: "5" });
  expect(await sendCall({ method: "put" })).toBeNull();
});

test("id_attributes specifies a composite id", async () => {
  expect(
    await sendCall({ type: "line", id: "", id_attributes: { order: "o", line: "1" }, method: "add" }),
  ).toBe(1);
  expect(await cluster.client.entity(line, { order: "o", line: 1 }).count()).toBe(1);
});

test("an idempotency key is shared with the SDK, regardless of JSON formatting", async () => {
  const addWithKey = (input_json: string) =>
    sendCall({ type: "counter", method: "add", input_json, idempotency_key: "k" });
  expect([await addWithKey("5"), await addWithKey(" 5.0 ")]).toEqual([5, 5]);
  expect(await cluster.client.entity(counter, "a").add(5, { idempotencyKey: "k" })).toBe(5);
});

test("a JSON object is forwarded verbatim, and equals the same argument sent through the SDK", async () => {
  const input_json = ' { "z": [1.0, -0, 1e300],\n"a": "\\u00e9" } ';
  const value = { a: "é", z: [1, -0, 1e300] };
  const firstReply = await sendCall({ id: "verbatim", method: "put", input_json, idempotency_key: "k" });
  expect(firstReply).toEqual({ a: "é", z: [1, 0, 1e300] });
  const entity = cluster.client.entity(box, "verbatim");
  expect(await entity.get()).toEqual(value);
  expect(await entity.put(value, { idempotencyKey: "k" })).toEqual(value);
});

test("a rejection carries its cause in the trailers", async () => {
  const failure = await sendCall({ method: "fail", input_json: '{"balance":3}' });
  expect(failure).toMatchObject({
    code: status.FAILED_PRECONDITION,
    "shardling-code": "rejected",
    "shardling-applied": "no",
    "shardling-error-id": expect.stringMatching(/^\w{12}$/),
  });
  expect(JSON.parse(failure["shardling-cause-bin"])).toEqual({
    name: "RangeError",
    message: "no",
    balance: 3,
  });
});

test("a declared error carries its data, and a transient error is UNAVAILABLE", async () => {
  const declared = await sendCall({ type: "booking", method: "reserve" });
  expect(JSON.parse(declared["shardling-cause-bin"])).toEqual(SEAT_TAKEN_CAUSE);
  expect(declared).not.toHaveProperty("shardling-error-id");
  expect(await sendCall({ method: "fail", input_json: '{"code":"ECONNRESET"}' })).toMatchObject({
    code: status.UNAVAILABLE,
    "shardling-applied": "no",
  });
});

test("a cause that exceeds the trailer's limit keeps its name", async () => {
  const failure = await sendCall({ method: "fail", input_json: JSON.stringify({ text: "x".repeat(3000) }) });
  expect(JSON.parse(failure["shardling-cause-bin"])).toEqual({ name: "RangeError" });
});

test("a rejection is delivered for any characters and length of its message", async () => {
  for (const message of ["100% é\r\n\ud800", "😀".repeat(5000)])
    expect(await sendCall({ method: "fail", input_json: JSON.stringify({ message }) })).toMatchObject({
      "shardling-code": "rejected",
    });
});

test("a string field that is not UTF-8 fails the call", async () => {
  const request = Buffer.from("\x0a\x03box\x12\x06M\xfcller\x22\x03get", "latin1");
  const { promise, resolve } = Promise.withResolvers();
  stub.makeUnaryRequest(stub.Call.path, () => request, String, {}, resolve);
  expect(await promise).toMatchObject({ details: expect.stringContaining("deserializing request") });
});

test("a cyclic reply or cause has no JSON form, and fails only that call", async () => {
  expect(await sendCall({ type: "tree", method: "get" })).toMatchObject({ "shardling-code": "internal" });
  expect(await sendCall({ type: "tree", method: "fail" })).toMatchObject({ "shardling-code": "rejected" });
});

// prettier-ignore
test.for<[string, status, object]>([
  ['no entity type "bax"', status.NOT_FOUND, { type: "bax" }],
  ['no method "putt"', status.UNIMPLEMENTED, { method: "putt" }],
  ["id is empty", status.INVALID_ARGUMENT, { id: "" }],
  ["not both", status.INVALID_ARGUMENT, { id_attributes: { order: "o" } }],
  ["argument is not JSON", status.INVALID_ARGUMENT, { input_json: "{" }],
  ['the number "1234567890123456789"', status.INVALID_ARGUMENT, { input_json: '{"to":1234567890123456789}' }],
  ["would change to Infinity", status.INVALID_ARGUMENT, { input_json: "1e999" }],
  ["argument is 524289 bytes", status.OUT_OF_RANGE, { input_json: `"${createStringOfSize(VALUE_LIMIT_BYTES + 1)}"` }],
  ["more than 100 levels", status.OUT_OF_RANGE, { input_json: "[".repeat(101) + "]".repeat(101) }],
  ["argument is more than 100 levels", status.OUT_OF_RANGE, { input_json: `${'{"a":'.repeat(100)}[]${"}".repeat(100)}` }],
])("invalid input fails with a gRPC status and a reason: %s", async ([details, code, request]) => {
  expect(await sendCall({ method: "put", ...request })).toMatchObject({
    code,
    details: expect.stringContaining(details),
    "shardling-applied": "no",
  });
});

test("the gRPC deadline propagates to the handler, and the unknown outcome has a status that is not retried", async () => {
  const { runtime, advancePastDeadlines } = createAdjustableClock();
  const { blocker, signals, unblockAfterTest } = createBlockingEntity();
  const blockerStub = createStub(await startCluster({ entities: [blocker], runtime }));
  onTestFinished(() => blockerStub.close());
  unblockAfterTest();
  const failure = sendCall({ type: "blocker", method: "wait" }, blockerStub);
  await waitUntil(() => signals.length);
  await advancePastDeadlines();
  expect(signals[0].aborted).toBe(true);
  expect(await failure).toMatchObject({
    code: status.UNKNOWN,
    "shardling-code": "timeout",
    "shardling-applied": "unknown",
    "grpc-retry-pushback-ms": "-1",
  });
});
