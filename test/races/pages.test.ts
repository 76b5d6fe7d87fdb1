import { expect } from "vitest";
import { defineEntity, defineSortedMap } from "../../entity/index.ts";
import { completeRequest } from "../harness/simulated/simulated-store.ts";
import { sleepResource } from "../harness/simulated/sleep-resource.ts";
import { type RaceScenario, testRace } from "./race-scenario.ts";

/** Each value is large enough to cause a flush, which replaces the only page. */
const shelf = defineEntity({
  name: "shelf",
  initial: () => null,
  collections: { values: defineSortedMap<string>() },
  commands: {
    put: (ctx, letter: string) => ctx.collections.values.set(letter, letter.repeat(2100)),
    purge: (ctx) => ctx.delete({ purge: true }),
  },
  queries: {
    async listKeys(ctx, sleepMs: number) {
      await ctx.use(sleepResource)(sleepMs);
      return (await ctx.collections.values.getRange()).map(([key]) => key);
    },
    getSize: (ctx) => ctx.collections.values.size,
  },
});
const RECORD_WRITE = { host: "a", kind: "put", keyPrefix: "entity/" } as const;
const options = { otherEntities: [shelf] };

async function createShelfWithPage({ cluster, simulator }: RaceScenario) {
  const reference = cluster.client.entity(shelf, "s");
  await reference.put("a");
  await simulator.sleep(100);
  expect(cluster.records.listKeys("child/")).toHaveLength(1);
  return reference;
}

testRace(
  "the flush of an evicted owner commits after the new owner has read the record",
  async (scenario) => {
    const reference = await createShelfWithPage(scenario);
    const reply = reference.put("b");
    completeRequest(await scenario.store.captureNextRequest(RECORD_WRITE));
    const flush = await scenario.store.captureNextRequest(RECORD_WRITE);
    await reply;
    await scenario.evictNodeA();
    // The new owner's own flush would fence off the late one.
    scenario.store.blockRequests({ host: "b", kind: "get", keyPrefix: "child/" });
    expect(await reference.getSize()).toBe(2);
    const oldPageKey = scenario.cluster.records.listKeys("child/")[0];
    completeRequest(flush);
    await scenario.sleep(100);
    expect(scenario.cluster.records.listKeys("child/")).toEqual([oldPageKey, expect.any(String)]);
  },
  options,
);

testRace(
  "a flush replaces the page that a slow query is about to read",
  async (scenario) => {
    const reference = await createShelfWithPage(scenario);
    const keys = reference.listKeys(500);
    await scenario.sleep(50);
    await reference.put("b");
    expect(await keys).toEqual(["a"]);
    await scenario.sleep(100);
    expect(scenario.cluster.records.listKeys("child/")).toHaveLength(1);
  },
  options,
);

testRace(
  "the next owner removes the page that a slow query on the previous owner is about to read",
  async (scenario) => {
    await createShelfWithPage(scenario);
    // Node b has not cached the page.
    await scenario.moveShard("b");
    const reference = scenario.cluster.client.entity(shelf, "s");
    const keys = reference.listKeys(2000);
    await scenario.sleep(100);
    await scenario.moveShard("a");
    await reference.put("b");
    expect(await keys).toEqual(["a", "b"]);
  },
  options,
);

testRace(
  "an evicted owner creates a purged entity again while the new owner resumes the purge",
  async (scenario) => {
    const { store, cluster } = scenario;
    const reference = await createShelfWithPage(scenario);
    const listing = store.captureNextRequest({ host: "a", kind: "list", keyPrefix: "child/" });
    await reference.purge();
    completeRequest(await listing);
    const lastWriteOfErasure = await store.captureNextRequest(RECORD_WRITE);
    const reply = reference.put("b");
    await scenario.sleep(20);
    const unblockListing = store.blockRequests({ host: "b", kind: "list", keyPrefix: "child/" });
    await scenario.evictNodeA();
    await scenario.sleep(200);
    completeRequest(lastWriteOfErasure);
    await scenario.sleep(100);
    unblockListing();
    await reply;
    await scenario.sleep(200);
    expect(await cluster.records.auditPages()).toEqual({ missingKeys: [], leakedKeys: [] });
    expect(await reference.listKeys(0)).toEqual(["b"]);
  },
  options,
);
