import { expect } from "vitest";
import { LEASE_MS, testRace } from "./race-scenario.ts";

const MEMBER_LISTING = { host: "a", kind: "list", keyPrefix: "member/" } as const;

testRace(
  "a coordinator's member list is older than the shard table",
  async (scenario) => {
    const { cluster } = scenario;
    const listing = await scenario.store.captureNextRequest(MEMBER_LISTING);
    void scenario.startNode("b");
    await scenario.sleep(100);
    listing.execute();
    scenario.store.blockRequests({ host: "a", kind: "put", keyPrefix: "member/" });
    await scenario.waitUntilOwner("b");
    await scenario.startNode("c");
    await scenario.sleep(500);
    const table = cluster.records.readTable();
    listing.respond();
    await scenario.sleep(500);
    expect(cluster.records.readTable()).toEqual(table);
  },
  { nodeNames: ["a"] },
);

testRace(
  "a stale member list omits a node that owns shards",
  async (scenario) => {
    const { cluster } = scenario;
    const replicaWithoutB = cluster.timing.store.getLaggingReplica(0);
    await scenario.startNode("b");
    await scenario.moveShard("b");
    const table = cluster.records.readTable();
    scenario.store.handleRequests(MEMBER_LISTING, (listing) => {
      listing.execute(replicaWithoutB);
      listing.respond();
    });
    await scenario.sleep(LEASE_MS / 2);
    expect(cluster.records.readTable()).toEqual(table);
  },
  { nodeNames: ["a"] },
);

testRace("a handoff starts while the owner cannot read the shard table", async (scenario) => {
  await scenario.moveShard("b");
  await scenario.list.getItems();
  const unblock = scenario.store.blockRequests({ host: "b", keyPrefix: "cluster/table" });
  const moving = scenario.moveShard("a");
  await scenario.sleep(2 * LEASE_MS);
  expect(scenario.readShard()).toHaveProperty("handoff.fencedAtVersion");
  unblock();
  await moving;
  expect(await scenario.list.add("one")).toBe(1);
});
