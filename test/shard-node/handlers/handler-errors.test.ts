import { expect, test, vi } from "vitest";
import { defineEntity, defineError, RetryableError, ShardlingError } from "../../../entity/index.ts";
import { classifyThrown } from "../../../shard-node/handlers/handler-errors.ts";
import { booking, createSystemError, gateway, SEAT_TAKEN_CAUSE, SeatTaken } from "../../fixtures/booking.ts";
import { type StartOptions, startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { captureRejection } from "../../support/outcomes.ts";

const TOKEN = "Bearer s3cret";

const agent = defineEntity({
  name: "agent",
  initial: () => [] as unknown[],
  commands: {
    sendCharges(ctx, items: string[]) {
      for (const item of items) ctx.send(booking, "b").charge(item);
    },
    sendReserve: (ctx) => ctx.send(booking, "b").reserve(),
    async catchQuery(ctx) {
      const error: unknown = await ctx
        .call(booking, "b")
        .checkSeat()
        .catch((thrown: unknown) => thrown);
      return SeatTaken.is(error) && error.cause.alternatives;
    },
    forwardQuery: (ctx, method: "checkSeat" | "checkGateway") => ctx.call(booking, "b")[method](),
    logErrors(ctx) {
      ctx.log.error(createHttpClientError(), "first");
      ctx.log.warn({ err: createHttpClientError(), attempt: 2 }, "second");
    },
    storeFunction: (ctx) => void ctx.state.push(() => {}),
  },
  onSendFailed: (ctx, { error }) => void ctx.state.push(SeatTaken.is(error) && error.cause.alternatives),
  queries: { getFailures: (ctx) => [...ctx.state] },
});

function createHttpClientError(): Error {
  const config = { headers: { authorization: TOKEN } };
  const cause = Object.assign(new RangeError("inner", { cause: config.headers }), { config });
  return Object.assign(new Error("status 402", { cause }), { status: 402, config, toJSON: () => config });
}

async function startBookingCluster(options: StartOptions = {}) {
  const callGateway = vi.fn<() => unknown>();
  const cluster = await startFastForwardCluster({
    entities: [booking, agent],
    resources: [[gateway, callGateway]],
    ...options,
  });
  return {
    cluster,
    callGateway,
    target: cluster.client.entity(booking, "b"),
    sender: cluster.client.entity(agent, "a"),
    findLogEntries: (errorId: unknown) => cluster.logEntries.filter((entry) => entry.errorId === errorId),
    dumpStore: () => JSON.stringify(cluster.database.list("entity/", 1000)),
  };
}

test("a declared error keeps its data through a replayed key, ctx.call and onSendFailed, and is not logged", async () => {
  const { cluster, target, sender } = await startBookingCluster();
  const errors = [
    await captureRejection(target.reserve(undefined, { idempotencyKey: "k" })),
    await captureRejection(target.reserve(undefined, { idempotencyKey: "k" })),
    await captureRejection(sender.forwardQuery("checkSeat")),
  ];
  expect(errors.map((error) => SeatTaken.is(error) && error.cause)).toEqual(
    errors.map(() => SEAT_TAKEN_CAUSE),
  );
  await expect(target.checkSeat()).rejects.toThrow(SeatTaken);
  expect(await sender.catchQuery()).toEqual(["1B"]);
  await sender.sendReserve();
  await cluster.advance(100);
  expect(await sender.getFailures()).toEqual([["1B"]]);
  expect(cluster.logEntries.filter((entry) => "stack" in entry)).toEqual([]);
});

test("a TypeError is logged with its stack once per window, under the id that each caller gets", async () => {
  const { cluster, findLogEntries } = await startBookingCluster();
  const errors = [];
  for (let id = 0; id < 50; id++)
    errors.push(await captureRejection(cluster.client.entity(booking, `${id}`).crash()));
  const { errorId, stack, handlerStack } = errors[0]!;
  expect(new Set(errors.map((error) => error.errorId))).toEqual(new Set([expect.stringMatching(/^\w{12}$/)]));
  expect(findLogEntries(errorId)).toMatchObject([
    {
      type: "booking",
      id: "0",
      method: "crash",
      stack: expect.stringMatching(/^TypeError: .*\n.*booking\.ts/),
    },
  ]);
  expect([stack!.includes("booking.ts"), handlerStack]).toEqual([false, undefined]);
});

test("a state that cannot be stored is logged under the caller's error id", async () => {
  const { sender, findLogEntries } = await startBookingCluster();
  const { code, errorId = "none" } = await captureRejection(sender.storeFunction());
  expect([code, findLogEntries(errorId).length]).toEqual(["invalid_input", 1]);
});

test("an HTTP client's credentials reach neither the caller, the store nor the log, which has its causes", async () => {
  const { cluster, callGateway, target, findLogEntries, dumpStore } = await startBookingCluster({
    exposeStacks: true,
  });
  callGateway.mockRejectedValueOnce(createHttpClientError());
  const error = await captureRejection(target.charge("a", { idempotencyKey: "k" }));
  expect(error.cause).toEqual({ name: "Error", message: "status 402", status: 402 });
  const stackPattern =
    /Error: status 402 \{ status: 402 \}\n +at .*createHttpClientError[^]*Caused by: RangeError: inner\n +at /;
  expect(error.stack).toMatch(stackPattern);
  expect(findLogEntries(error.errorId)).toMatchObject([{ stack: expect.stringMatching(stackPattern) }]);
  expect(dumpStore()).toContain("status 402");
  expect(dumpStore()).not.toContain("createHttpClientError");
  expect(error.stack + dumpStore() + JSON.stringify(cluster.logEntries)).not.toContain(TOKEN);

  const { code, errorId } = await captureRejection(target.charge("a", { idempotencyKey: "k" }));
  expect([code, errorId, callGateway.mock.calls.length]).toEqual(["rejected", error.errorId, 1]);
});

test("ctx.log logs an error with its stack and causes, and without its nested objects", async () => {
  const { cluster, sender } = await startBookingCluster();
  await sender.logErrors();
  const stack = expect.stringMatching(/^Error: status 402[^]*Caused by: RangeError: inner/);
  expect(cluster.logEntries.filter(({ type }) => type === "agent")).toMatchObject([
    { message: "first", error: "status 402", stack },
    { message: "second", attempt: 2, err: stack },
  ]);
  expect(JSON.stringify(cluster.logEntries)).not.toContain(TOKEN);
});

test("ECONNRESET is not stored under the idempotency key, and stays transient through ctx.call", async () => {
  const { callGateway, target, sender } = await startBookingCluster();
  callGateway.mockRejectedValue(createSystemError("ECONNRESET"));
  expect(await captureRejection(target.charge("a", { idempotencyKey: "k" }))).toMatchObject({
    code: "unavailable",
    applied: "no",
    cause: { code: "ECONNRESET" },
  });
  expect(await captureRejection(sender.forwardQuery("checkGateway"))).toMatchObject({ code: "unavailable" });
  callGateway.mockReset();
  expect(await target.charge("a", { idempotencyKey: "k" })).toBe(1);
  expect(await target.charge("a", { idempotencyKey: "k" })).toBe(1);
});

test("a live query outlasts a transient error", async () => {
  const { cluster, callGateway } = await startBookingCluster();
  callGateway.mockRejectedValueOnce(createSystemError("ECONNRESET")).mockResolvedValue("recovered");
  const values = cluster.client.watch(booking, "b", "checkGateway");
  expect(await cluster.runUntil(values.next())).toEqual({ done: false, value: "recovered" });
  await values.return?.();
});

test("a send that fails transiently is retried after retryAfterMs, and later sends keep their order", async () => {
  const { cluster, callGateway, target, sender } = await startBookingCluster();
  callGateway.mockRejectedValueOnce(createSystemError("ECONNRESET"));
  callGateway.mockRejectedValueOnce(new RetryableError("busy", { retryAfterMs: 60_000 }));
  await sender.sendCharges(["a", "b", "c"]);
  await cluster.advance(59_000);
  expect([await target.getItems(), callGateway.mock.calls.length]).toEqual([[], 2]);
  await cluster.advance(30_000);
  expect([await target.getItems(), await sender.getFailures()]).toEqual([["a", "b", "c"], []]);
});

test("a timer outlasts a transient failure of 2 hours, with backoff", async () => {
  const { cluster, callGateway, target } = await startBookingCluster();
  callGateway.mockRejectedValue(createSystemError("ECONNREFUSED"));
  await target.scheduleCharge();
  await cluster.advance(2 * 3_600_000);
  expect(callGateway.mock.calls.length).toSatisfy((count: number) => count > 30 && count < 50);
  callGateway.mockReset();
  await cluster.advance(300_000);
  expect([await target.getItems(), await cluster.listDeadLetters()]).toEqual([["timer"], []]);
});

test("a timer's first failure is logged with its stack, and its dead letter has the error id", async () => {
  const { cluster, callGateway, target } = await startBookingCluster();
  callGateway.mockRejectedValue(new TypeError("a bug"));
  await target.scheduleCharge();
  await cluster.advance(1100);
  const [{ errorId, stack }, warning] = cluster.logEntries.filter(({ type }) => type === "booking") as any[];
  expect(stack).toMatch(/^TypeError: a bug\n +at /);
  expect(warning).toMatchObject({ message: "a timer failed; retrying", timer: "charge", errorId });
  await cluster.advance(600_000);
  expect(await cluster.listDeadLetters()).toMatchObject([{ error: expect.stringContaining(errorId) }]);
});

const wrapError = (cause: unknown) => new Error("outer", { cause });
const cyclicError = new Error("cyclic");
cyclicError.cause = cyclicError;
const Declared = defineError<{ code?: string; data?: unknown }>("Declared");

test.for<[string, string, unknown]>([
  ["RetryableError", "unavailable", wrapError(new RetryableError("later"))],
  [
    "AggregateError",
    "unavailable",
    wrapError(new AggregateError([new Error(), wrapError(createSystemError("EPIPE"))])),
  ],
  [
    "a socket that fetch lost",
    "unavailable",
    new TypeError("fetch failed", { cause: createSystemError("UND_ERR_SOCKET") }),
  ],
  ["AbortSignal.timeout", "unavailable", new DOMException("timed out", "TimeoutError")],
  ["a transient ShardlingError", "unavailable", new ShardlingError("overloaded", "full")],
  ["a final ShardlingError", "rejected", new ShardlingError("unknown_method", "none")],
  ["ENOENT", "rejected", createSystemError("ENOENT")],
  ["a cyclic cause", "rejected", cyclicError],
  ["a declared error's data", "rejected", wrapError(new Declared({ code: "ECONNRESET" }))],
  ["declared data that is too large", "rejected", new Declared({ data: "x".repeat(70_000) })],
  ["declared data that is no value", "rejected", new Declared({ data: () => {} })],
])("%s is undeclared and %s", ([, code, thrown]) => {
  const source = { entity: { definition: booking }, method: { name: "charge" }, label: "charge" };
  expect(classifyThrown(source, thrown).failure).toMatchObject({ code, errorId: expect.any(String) });
});
