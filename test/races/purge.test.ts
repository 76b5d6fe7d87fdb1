import { expect } from "vitest";
import { ALL_KEYS } from "../../store/store.ts";
import { completeRequest } from "../harness/simulated/simulated-store.ts";
import { captureOutcome, type RaceScenario, testRace } from "./race-scenario.ts";

const SECRET = "ada@example.com";
const RECORD_WRITE = { host: "a", kind: "put", keyPrefix: "entity/" } as const;

/** The scenario's entity has the id "x". Load reports expire by themselves. */
function findTraces({ cluster }: RaceScenario): string[] {
  const { entries } = cluster.database.list(ALL_KEYS, Infinity);
  return entries
    .filter(({ key, value }) => !key.startsWith("report/") && /list\/x|ada@/.test(key + value))
    .map(({ key }) => key);
}

const waitUntilErased = (scenario: RaceScenario) =>
  scenario.simulator.waitWhile(() => findTraces(scenario).join() || false, 20_000, 50);

const purgeList = ({ cluster }: RaceScenario) =>
  cluster.runAdminOperation("purge", { type: "list", id: "x" });

/** Returns node a's write that creates the record. Node b has since created the entity and purged it. */
async function overtakeFirstWrite(scenario: RaceScenario, removeNodeA: () => Promise<unknown>) {
  const firstWrite = scenario.store.captureNextRequest(RECORD_WRITE);
  const call = captureOutcome(scenario.list.add(SECRET, { idempotencyKey: SECRET }));
  const request = await firstWrite;
  await removeNodeA();
  expect(await call).toEqual({ reply: 1 });
  expect(await purgeList(scenario)).toMatchObject({ status: "purged" });
  return request;
}

for (const [step, filter] of Object.entries({
  "stores an erased dedup entry": { kind: "put", keyPrefix: "ledger/list/%p" },
  "removes a page of dedup entries": { kind: "remove", keyPrefix: "child/" },
  "flags the type": { kind: "put", keyPrefix: "purged/list" },
  "writes the marker": { kind: "put", keyPrefix: "purged/list/" },
  "removes the record": { kind: "remove", keyPrefix: "entity/" },
  "removes the index entry": { kind: "remove", keyPrefix: "wake/" },
} as const)) {
  testRace(`an owner crashes as its purge ${step}`, async (scenario) => {
    const addItem = (index: number) =>
      scenario.list.add(SECRET, { idempotencyKey: `${SECRET}${"-".repeat(200)}${index}` });
    for (let index = 0; index < 20; index++) await addItem(index);
    const request = scenario.store.captureNextRequest({ host: "a", ...filter });
    void purgeList(scenario);
    const interrupted = await request;
    scenario.crashNode("a");
    await waitUntilErased(scenario);
    for (const index of [0, 19])
      expect(await captureOutcome(addItem(index))).toMatchObject({ code: "purged" });
    expect(findTraces(scenario)).toEqual([]);

    await scenario.list.add("new");
    completeRequest(interrupted);
    await scenario.sleep(50);
    expect(scenario.readStoredList().items).toEqual(["new"]);
  });
}

testRace("an evicted owner's first write commits after a purge", async (scenario) => {
  let resume = () => {};
  const request = await overtakeFirstWrite(scenario, async () => {
    resume = scenario.getNode("a").process.pause();
    await scenario.waitUntilOwner("b");
    scenario.getStream("router", "a")?.reset("connection reset");
  });
  completeRequest(request);
  expect(findTraces(scenario)).toEqual(["entity/list/x"]);
  resume();
  await waitUntilErased(scenario);
});

testRace(
  "an evicted owner's second write follows a first one that commits after a purge",
  async (scenario) => {
    const staleList = await scenario.connectStaleClient();
    await scenario.evictNodeA();
    await purgeList(scenario);
    for (const item of [SECRET, "second"]) await captureOutcome(staleList.add(item, { timeoutMs: 200 }));
    expect(scenario.readStoredList().items).toEqual([SECRET, "second"]);
    expect(await scenario.list.add("new")).toBe(1);
  },
);

testRace("a dead owner's first write commits after a purge", async (scenario) => {
  const request = await overtakeFirstWrite(scenario, async () => scenario.crashNode("a"));
  completeRequest(request);
  await scenario.startNode("c");
  await scenario.moveShard("c");
  expect(await scenario.list.getItems()).toEqual([]);
  await waitUntilErased(scenario);
});

testRace("a dead owner's first write commits between a purge and the next command", async (scenario) => {
  completeRequest(await overtakeFirstWrite(scenario, async () => scenario.crashNode("a")));
  expect(await scenario.list.add("new")).toBe(1);
  expect(scenario.readStoredList().items).toEqual(["new"]);
});
