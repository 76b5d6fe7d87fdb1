import { expect } from "vitest";
import { completeRequest } from "../harness/simulated/simulated-store.ts";
import { LEASE_MS, type RaceScenario, testRace } from "./race-scenario.ts";

const THREE_NODES = { nodeNames: ["a", "b", "c"] };
const RENEWAL_BY_C = { host: "c", kind: "put", keyPrefix: "member/" } as const;

function waitUntilFenced(scenario: RaceScenario): Promise<void> {
  const isFenced = () => scenario.readShard().handoff!.fencedAtVersion;
  return scenario.simulator.waitWhile(() => !isFenced() && "the shard is not fenced", 500, 1);
}

/** Queries until `evictionCount` nodes have been evicted, with a timeout far shorter than an eviction takes. */
async function expectAvailableUntilEvictions(scenario: RaceScenario, evictionCount: number): Promise<void> {
  expect(scenario.evictionCount).toBeLessThan(evictionCount);
  while (scenario.evictionCount < evictionCount) {
    await scenario.list.getItems(undefined, { timeoutMs: LEASE_MS / 4 });
    await scenario.sleep(10);
  }
}

testRace("a handoff targets a node that has just crashed", async (scenario) => {
  scenario.crashNode("b");
  await scenario.requestMove("b");
  expect((await scenario.cluster.runAdminOperation("shards")).shards[0]).toMatchObject({
    node: "a",
    movingTo: "b",
    held: false,
  });
  await expectAvailableUntilEvictions(scenario, 1);
  await scenario.waitUntilOwner("a");
  await scenario.sleep(100);
  expect((await scenario.cluster.runAdminOperation("history")).entries.at(-1)).toMatchObject({
    causes: [{ kind: "eviction", node: "b" }],
    changes: [{ kind: "move", from: "b", to: "a" }],
  });
});

testRace(
  "a handoff is redirected to a node that has just crashed",
  async (scenario) => {
    scenario.crashNode("b");
    await scenario.requestMove("b");
    await scenario.sleep(LEASE_MS / 2);
    scenario.crashNode("c");
    await scenario.requestMove("c");
    await expectAvailableUntilEvictions(scenario, 2);
  },
  THREE_NODES,
);

testRace(
  "a fenced shard is redirected to a node that has just crashed",
  async (scenario) => {
    const slowCall = scenario.list.addAfterSleep(300);
    await scenario.requestMove("b");
    await waitUntilFenced(scenario);
    expect((await scenario.cluster.runAdminOperation("shards")).shards[0]).toMatchObject({ held: true });
    scenario.crashNode("c");
    await scenario.requestMove("c");
    expect(await slowCall).toBe(1);
    await expectAvailableUntilEvictions(scenario, 1);
  },
  THREE_NODES,
);

testRace(
  "a handoff is redirected to a node that has read its table version but not acknowledged it",
  async (scenario) => {
    const { simulator, store } = scenario;
    let readTableVersion = 0;
    store.handleRequests({ host: "c", kind: "peek", keyPrefix: "cluster/table" }, (read) => {
      readTableVersion = scenario.cluster.records.readTable().version;
      completeRequest(read);
    });
    // Starts just after a periodic renewal. The next one is due in about LEASE_MS / 5.
    completeRequest(await store.captureNextRequest(RENEWAL_BY_C));
    const renewedAt = simulator.nowMs;
    const renewalDelays: number[] = [];
    store.handleRequests(RENEWAL_BY_C, (renewal) => {
      renewalDelays.push(simulator.nowMs - renewedAt);
      completeRequest(renewal);
    });
    scenario.crashNode("b");
    const { tableVersion } = await scenario.requestMove("b");
    await simulator.waitWhile(() => readTableVersion < tableVersion && "c has not read the offer", 500, 1);
    await scenario.sleep(5);
    expect(renewalDelays).toEqual([]);

    await scenario.moveShard("c");
    // Node c acknowledged the table version with an immediate renewal.
    expect(renewalDelays[0]).toBeLessThan(LEASE_MS / 10);
  },
  THREE_NODES,
);

testRace("an operator waits for a handoff whose target restarts", async (scenario) => {
  scenario.crashNode("b");
  const { tableVersion } = await scenario.requestMove("b");
  void scenario.startNode("b");
  while ((await scenario.cluster.runAdminOperation("progress", { tableVersion })).moving > 0)
    await scenario.sleep(5);
  expect((await scenario.cluster.runAdminOperation("shards")).shards[0]).toMatchObject({
    node: "b",
    movingTo: null,
  });
});

testRace(
  "the coordinator crashes during a handoff between two other nodes",
  async (scenario) => {
    await scenario.moveShard("b");
    const unblock = scenario.store.blockRequests({ host: "b", keyPrefix: "cluster/table" });
    await scenario.requestMove("c");
    await waitUntilFenced(scenario);
    scenario.crashNode("a");
    unblock();
    expect(await scenario.list.add("one")).toBe(1);
    await scenario.waitUntilOwner("c");
    expect(scenario.evictionCount).toBe(0);
  },
  THREE_NODES,
);
