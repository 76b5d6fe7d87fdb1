import { stat } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import {
  createHandlerRun,
  handlerSlot,
  runAsHandler,
  runTimed,
  trackHandlerCallbacks,
} from "../../../shard-node/fault-isolation/current-handler.ts";
import { HandlerTimer } from "../../../shard-node/handlers/handler-timer.ts";

const entity = { definition: { name: "account" }, id: "alice", idText: "alice" };
const readMethod = () => handlerSlot.read()?.handler.method;

/** Its clock advances only in `compute`. */
function createNode() {
  let busyMs = 0;
  const node = { number: 1, timer: new HandlerTimer({ random: Math.random, getBusyMs: () => busyMs }) };
  return {
    node,
    compute: (durationMs: number) => void (busyMs += durationMs),
    runHandler: (name: string, code: () => unknown) =>
      runAsHandler(createHandlerRun(node, { entity, method: { name } }), code, undefined),
    takeMsByMethod: () => {
      const totals: Record<string, number> = {};
      for (const { method, weightedMs } of node.timer.takeSegments())
        totals[method] = (totals[method] ?? 0) + weightedMs;
      return totals;
    },
  };
}

test.for<[string, (callback: () => void) => unknown]>([
  ["a timer", (callback) => setTimeout(callback)],
  ["a microtask", (callback) => queueMicrotask(callback)],
  ["a promise reaction", (callback) => Promise.resolve().then(callback)],
  ["an I/O callback", (callback) => stat(".", callback)],
])("the slot names a handler during %s, also its first, and not afterwards", async ([, schedule]) => {
  using _tracking = trackHandlerCallbacks();
  const methodInCallback = Promise.withResolvers();
  const runHandler = createNode().runHandler.bind(undefined, "withdraw");

  expect(runHandler(readMethod)).toBe("withdraw");
  expect(readMethod()).toBeUndefined();
  runHandler(() => schedule(() => methodInCallback.resolve(readMethod())));
  expect(readMethod()).toBeUndefined();
  expect(await methodInCallback.promise).toBe("withdraw");
  await setImmediate();
  expect(readMethod()).toBeUndefined();
});

test("a handler is charged for its time before and after an await, and not for the code that runs meanwhile", async () => {
  using _tracking = trackHandlerCallbacks();
  const { compute, runHandler, takeMsByMethod } = createNode();
  const response = Promise.withResolvers<void>();
  const slowResult = runHandler("slow", async () => {
    compute(1);
    await response.promise;
    compute(2);
    await new Promise((resolve) => setTimeout(() => resolve(compute(4))));
    compute(8);
  });
  compute(100);
  await runHandler("fast", async () => compute(await Promise.resolve(16)));
  compute(100);
  response.resolve();
  await slowResult;
  compute(100);
  expect(takeMsByMethod()).toEqual({ slow: 15, fast: 16 });
});

test("the time of a nested handler or of an encoding is not charged to the outer handler too", () => {
  using _tracking = trackHandlerCallbacks();
  const { node, compute, runHandler, takeMsByMethod } = createNode();
  runHandler("outer", () => {
    compute(1);
    runHandler("inner", () => compute(10));
    compute(2);
    runTimed(node, { entity, method: { name: "inner" } }, () => compute(20), undefined);
    compute(4);
  });
  expect(takeMsByMethod()).toEqual({ outer: 7, inner: 30 });
});

test.for([
  ["returned", () => undefined],
  ["resolved", () => Promise.resolve()],
  ["rejected", () => Promise.reject(new Error("failed"))],
] as const)(
  "a callback that runs after its handler has %s, as a pooled socket's does, is not charged",
  async ([, end]) => {
    using _tracking = trackHandlerCallbacks();
    const { compute, runHandler, takeMsByMethod } = createNode();
    const called = Promise.withResolvers<void>();
    const result = runHandler("connect", () => {
      compute(1);
      setTimeout(() => called.resolve(compute(100)));
      return end();
    });
    await Promise.allSettled([result, called.promise]);
    expect(takeMsByMethod()).toEqual({ connect: 1 });
  },
);
