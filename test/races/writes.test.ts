import { expect } from "vitest";
import { captureOutcome, testRace } from "./race-scenario.ts";

const RECORD_WRITE = { host: "a", kind: "put", keyPrefix: "entity/" } as const;

testRace(
  "a write with an unknown outcome commits just after a read that does not show it",
  async (scenario) => {
    const call = captureOutcome(scenario.list.add("one"));
    const write = await scenario.store.captureNextRequest(RECORD_WRITE);
    scenario.shouldRejectAdd = true;
    write.timeOut();
    const outcome = await call;
    write.execute();
    expect({ outcome, items: scenario.readStoredList().items }).toEqual({
      outcome: { reply: 1 },
      items: ["one"],
    });
  },
);

testRace(
  "a write with an unknown outcome conflicts with a delayed write of the previous owner",
  async (scenario) => {
    void captureOutcome(scenario.list.add("late", { timeoutMs: 100 }));
    const delayedWrite = await scenario.store.captureNextRequest(RECORD_WRITE);
    scenario.crashNode("a");
    await scenario.waitUntilOwner("b");
    const call = scenario.list.add("new");
    const write = await scenario.store.captureNextRequest({ ...RECORD_WRITE, host: "b" });
    delayedWrite.execute();
    write.timeOut();
    expect(await call).toBe(2);
    expect(scenario.readStoredList().items).toEqual(["late", "new"]);
  },
);

testRace(
  "a write with an unknown outcome has committed, and another writer has updated the record",
  async (scenario) => {
    const staleList = await scenario.connectStaleClient();
    await scenario.evictNodeA();
    const call = scenario.list.add("new");
    const write = await scenario.store.captureNextRequest({ ...RECORD_WRITE, host: "b" });
    write.execute();
    await captureOutcome(staleList.add("by a", { timeoutMs: 200 }));
    write.timeOut();
    expect(await call).toBe(1);
    expect(scenario.readStoredList().items).toEqual(["new", "by a"]);
  },
);

testRace("an evicted owner writes from its stale record", async (scenario) => {
  const staleList = await scenario.connectStaleClient();
  await scenario.evictNodeA();
  await scenario.list.add("acknowledged");
  await captureOutcome(staleList.add("by a", { timeoutMs: 200 }));
  expect(scenario.readStoredList().items).toContain("acknowledged");
});

testRace("a re-sent command throws while the write of its first attempt is in flight", async (scenario) => {
  const call = captureOutcome(scenario.list.add("one"));
  const write = await scenario.store.captureNextRequest(RECORD_WRITE);
  scenario.shouldRejectAdd = true;
  scenario.crashNode("a");
  expect(await call).toEqual({ code: "rejected", applied: "no" });
  write.execute();
  expect(scenario.readStoredList().items).toEqual([]);
});

testRace(
  "a retry with the same idempotency key throws while the write of the first attempt is in flight",
  async (scenario) => {
    const firstAttempt = captureOutcome(scenario.list.add("one", { idempotencyKey: "k", timeoutMs: 100 }));
    const write = await scenario.store.captureNextRequest(RECORD_WRITE);
    expect(await firstAttempt).toEqual({ code: "timeout", applied: "unknown" });
    scenario.shouldRejectAdd = true;
    scenario.crashNode("a");
    await scenario.waitUntilOwner("b");
    expect(await captureOutcome(scenario.list.add("one", { idempotencyKey: "k" }))).toEqual({
      code: "rejected",
      applied: "no",
    });
    write.execute();
    expect(scenario.readStoredList().items).toEqual([]);
  },
);

for (const order of ["before", "after"]) {
  testRace(
    `the owner's store connection stalls during a call, and its write executes ${order} the call is re-sent`,
    async (scenario) => {
      await scenario.list.add("zero");
      const staleList = await scenario.connectStaleClient();
      const unblockData = scenario.store.blockRequests({ host: "a", connection: "data" });
      const unblockReads = scenario.store.blockRequests({ host: "b", kind: "get", keyPrefix: "entity/" });
      const call = scenario.list.add("one");
      const unblockLease = await scenario.evictNodeA();
      if (order === "before") unblockData();
      unblockReads();
      expect(await call).toBe(2);
      await scenario.list.add("two");

      const read = captureOutcome(staleList.getItems(undefined, { timeoutMs: 10_000 }));
      await scenario.sleep(50);
      unblockData();
      await scenario.sleep(50);
      unblockLease();
      expect(await read).toEqual({ reply: ["zero", "one", "two"] });
      await scenario.waitUntilOwner("a");
      expect(await scenario.list.getItems()).toEqual(["zero", "one", "two"]);
    },
  );
}
