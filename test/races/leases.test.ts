import { expect } from "vitest";
import { captureOutcome, LEASE_MS, type RaceScenario, testRace } from "./race-scenario.ts";

const LEASE_RENEWAL = { host: "a", kind: "put", keyPrefix: "member/" } as const;

/** Node b owns the shard. Node a still has an activation of the entity, and must not reply from it. */
async function expectNoStaleRead(
  scenario: RaceScenario,
  staleList: any,
  interleave = () => {},
): Promise<void> {
  const writerHosts = new Set<string | undefined>();
  scenario.cluster.timing.store.onWrite(({ key, process }) => {
    if (key.startsWith("entity/")) writerHosts.add(process?.host);
  });
  await scenario.list.add("by b");
  // If node a had run the command too, its activation would not be stale.
  expect(writerHosts).toEqual(new Set(["b"]));
  const read = captureOutcome(staleList.getItems(undefined, { timeoutMs: 1000 }));
  await scenario.sleep(20);
  interleave();
  expect(await read).not.toEqual({ reply: [] });
}

testRace("an owner that is unaware of its eviction receives a query", async (scenario) => {
  const staleList = await scenario.connectStaleClient();
  await scenario.evictNodeA();
  await expectNoStaleRead(scenario, staleList);
});

testRace("an owner learns of its eviction while its output gate holds a reply", async (scenario) => {
  const staleList = await scenario.connectStaleClient();
  await expectNoStaleRead(scenario, staleList, await scenario.evictNodeA());
});

testRace("an evicted node rejoins while its stale table still assigns it the shard", async (scenario) => {
  const staleList = await scenario.connectStaleClient();
  scenario.store.blockRequests({ host: "a", keyPrefix: "cluster/table" });
  const unblock = scenario.store.blockRequests(LEASE_RENEWAL);
  await scenario.waitUntilOwner("b");
  await scenario.moveShard("b");
  unblock();
  await scenario.sleep(500);
  expect(scenario.getNode("a").inspector!.hasValidLease()).toBe(true);
  await captureOutcome(staleList.getItems(undefined, { timeoutMs: 200 }));
  await expectNoStaleRead(scenario, staleList);
});

testRace("the response to a lease renewal arrives after the eviction", async (scenario) => {
  const staleList = await scenario.connectStaleClient();
  const renewal = await scenario.store.captureNextRequest(LEASE_RENEWAL);
  renewal.execute();
  await scenario.evictNodeA();
  await expectNoStaleRead(scenario, staleList, () => renewal.respond());
});

testRace("a store outage ends for one node before another", async (scenario) => {
  const unblockA = scenario.store.blockRequests(LEASE_RENEWAL);
  const unblockB = scenario.store.blockRequests({ ...LEASE_RENEWAL, host: "b" });
  await scenario.sleep(60_000);
  unblockB();
  await scenario.sleep(LEASE_MS);
  unblockA();
  expect(await scenario.list.add("one")).toBe(1);
  expect(scenario.evictionCount).toBe(0);
});

for (const skewMs of [-60_000, 60_000]) {
  testRace(`a wall clock step of ${skewMs} ms does not affect deadlines or leases`, async (scenario) => {
    const { list } = scenario;
    const staleList = await scenario.connectStaleClient();
    const callWithinDeadline = list.addAfterSleep(300, { timeoutMs: 400 });
    await scenario.sleep(100);
    for (const host of ["a", "b"]) {
      scenario.getNode(host).process.wallClockSkewMs = skewMs;
      await scenario.sleep(2 * LEASE_MS);
      scenario.getNode(host).process.wallClockSkewMs = 0;
    }
    expect(await callWithinDeadline).toBe(1);
    expect(scenario.evictionCount).toBe(0);

    const overdueCall = captureOutcome(list.addAfterSleep(500, { timeoutMs: 400 }));
    await scenario.sleep(100);
    scenario.getNode("a").process.wallClockSkewMs = skewMs;
    expect(await overdueCall).toMatchObject({ code: "timeout" });
    await scenario.sleep(LEASE_MS);
    expect(await list.getItems()).toEqual(["slow"]);

    const eviction = scenario.evictNodeA();
    await scenario.sleep(100);
    scenario.getNode("a").process.wallClockSkewMs = Math.min(0, skewMs) - 60_000;
    await eviction;
    await list.add("by b");
    expect(await captureOutcome(staleList.getItems(undefined, { timeoutMs: 500 }))).not.toHaveProperty(
      "reply",
    );
  });
}
