import { expect } from "vitest";
import { captureOutcome, testRace } from "./race-scenario.ts";

testRace(
  "the first attempt of a call arrives after its reply was pruned and the entity passivated",
  async (scenario) => {
    const stream = scenario.getStream("router", "a");
    const deliverFirstAttempt = scenario.cluster.network.stallStream(stream);
    const call = scenario.list.add("one");
    await scenario.sleep(20);
    stream.reset("connection reset");
    expect(await call).toBe(1);
    await scenario.list.add("two");
    await scenario.sleep(1000);
    deliverFirstAttempt();
    await scenario.sleep(100);
    expect(await scenario.list.getItems()).toEqual(["one", "two"]);
  },
  { idleMs: 1 },
);

testRace("the first attempt of a call arrives after its resend failed transiently", async (scenario) => {
  const stream = scenario.getStream("router", "a");
  const deliverFirstAttempt = scenario.cluster.network.stallStream(stream);
  scenario.shouldFailAddTransiently = true;
  const outcome = captureOutcome(scenario.list.add("one", { idempotencyKey: "k" }));
  await scenario.sleep(20);
  stream.reset("connection reset");
  expect(await outcome).toEqual({ code: "unavailable", applied: "unknown" });
  scenario.shouldFailAddTransiently = false;
  deliverFirstAttempt();
  await scenario.sleep(100);
  expect(await scenario.list.getItems()).toEqual(["one"]);
  expect(await scenario.list.add("one", { idempotencyKey: "k" })).toBe(1);
});

testRace("a later call commits while an earlier call waits for its lost reply", async (scenario) => {
  scenario.cluster.network.stallStream(scenario.getStream("a", "router"));
  const calls = Promise.all([scenario.list.add("one"), scenario.list.add("two")]);
  await scenario.sleep(100);
  expect(scenario.readStoredList().items).toEqual(["one", "two"]);
  scenario.getStream("router", "a").reset("connection reset");
  expect(await calls).toEqual([1, 2]);
  expect(scenario.readStoredList().items).toEqual(["one", "two"]);
});

let isAccessRevoked = false;
testRace(
  "middleware denies a repeated key while the write of its first attempt is in flight",
  async (scenario) => {
    isAccessRevoked = false;
    const firstAttempt = captureOutcome(scenario.list.add("one", { idempotencyKey: "k", timeoutMs: 100 }));
    const write = await scenario.store.captureNextRequest({ host: "a", kind: "put", keyPrefix: "entity/" });
    scenario.crashNode("a");
    expect(await firstAttempt).toMatchObject({ applied: "unknown" });
    await scenario.waitUntilOwner("b");
    isAccessRevoked = true;
    expect(await captureOutcome(scenario.list.add("one", { idempotencyKey: "k" }))).toMatchObject({
      code: "rejected",
    });
    write.execute();
    expect(scenario.readStoredList().items).toEqual([]);
  },
  {
    middleware: [
      (_ctx, _input, next) => {
        if (isAccessRevoked) throw new Error("injected failure: isAccessRevoked is true");
        return next();
      },
    ],
  },
);
