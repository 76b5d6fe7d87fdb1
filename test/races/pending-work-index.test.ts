import { expect } from "vitest";
import { captureOutcome, LEASE_MS, type RaceScenario, testRace } from "./race-scenario.ts";

const INDEX_WRITE = { host: "a", kind: "put", keyPrefix: "wake/" } as const;
const RECORD_WRITE = { host: "a", kind: "put", keyPrefix: "entity/" } as const;
/** After this long, a new owner has completed its last scan of the index. */
const SCAN_DURATION_MS = 15_000;

/** A timer in the stored record must fire even though no call activates the entity. */
async function expectNoPendingTimer(scenario: RaceScenario, timeoutMs: number): Promise<void> {
  await scenario.sleep(timeoutMs);
  expect(scenario.readStoredList().timerCount).toBe(0);
}

/** The call times out early, so it is not re-sent to the next owner. */
function scheduleWithoutRetry(scenario: RaceScenario, afterMs: number): void {
  void captureOutcome(scenario.list.scheduleOnce(afterMs, { timeoutMs: 100 }));
}

/** Node b schedules a timer and crashes. Node c can find the timer only through the index. */
async function expectTimerSurvivesCrash(scenario: RaceScenario, interleave: () => void): Promise<void> {
  await scenario.list.scheduleOnce(40_000);
  interleave();
  await scenario.sleep(100);
  scenario.crashNode("b");
  void scenario.startNode("c");
  await expectNoPendingTimer(scenario, 41_000);
  expect(scenario.readStoredList().items).toEqual(["tick"]);
}

testRace("an owner crashes while its index write is in flight", async (scenario) => {
  scheduleWithoutRetry(scenario, 1000);
  await scenario.store.captureNextRequest(INDEX_WRITE);
  await scenario.sleep(200);
  scenario.crashNode("a");
  await expectNoPendingTimer(scenario, SCAN_DURATION_MS);
});

testRace("an index write commits after the next owner has scanned the index", async (scenario) => {
  scheduleWithoutRetry(scenario, 20_000);
  const indexWrite = await scenario.store.captureNextRequest(INDEX_WRITE);
  await scenario.evictNodeA();
  await scenario.sleep(SCAN_DURATION_MS);
  indexWrite.execute();
  indexWrite.respond();
  await scenario.sleep(100);
  scenario.crashNode("a");
  await expectNoPendingTimer(scenario, 5000);
});

testRace("a write with a timer commits after the next owner has found no pending work", async (scenario) => {
  scheduleWithoutRetry(scenario, 1000);
  const write = await scenario.store.captureNextRequest(RECORD_WRITE);
  scenario.crashNode("a");
  await scenario.sleep(SCAN_DURATION_MS);
  write.execute();
  await expectNoPendingTimer(scenario, 5000);
});

testRace(
  "the previous owner's removal of an index entry executes after a new timer needs the entry",
  async (scenario) => {
    await scenario.list.scheduleOnce(30_000);
    await scenario.list.cancelTimer();
    const removal = await scenario.store.captureNextRequest({ ...INDEX_WRITE, kind: "remove" });
    scenario.crashNode("a");
    await expectTimerSurvivesCrash(scenario, () => removal.execute());
  },
);

testRace(
  "the previous owner resumes index compaction after a new timer needs the entry",
  async (scenario) => {
    await scenario.list.scheduleOnce(30_000);
    await scenario.list.cancelTimer();
    const rewrite = await scenario.store.captureNextRequest(RECORD_WRITE);
    rewrite.execute();
    await scenario.evictNodeA();
    // Otherwise node a would reload the record and write the entry again, which would hide an incorrect removal.
    void scenario.store.captureNextRequest({ ...INDEX_WRITE, kind: "remove" }).then((removal) => {
      removal.execute();
      scenario.crashNode("a");
    });
    await expectTimerSurvivesCrash(scenario, () => rewrite.respond());
  },
);

testRace(
  "an entity is passivated while an expired lease delays the completion of its repeating timer",
  async (scenario) => {
    await scenario.sleep(SCAN_DURATION_MS);
    await scenario.list.scheduleRepeating(2 * LEASE_MS);
    const unblock = scenario.store.blockRequests({ host: "a", connection: "lease" });
    await scenario.sleep(3.5 * LEASE_MS);
    unblock();
    await scenario.sleep(10 * LEASE_MS);
    expect(scenario.readStoredList().items.length).toBeGreaterThanOrEqual(5);
  },
  { idleMs: 1, nodeNames: ["a"] },
);

testRace(
  "a query loads the entity between the new owner's index scan and a delayed write with a timer",
  async (scenario) => {
    await scenario.list.cancelTimer();
    scheduleWithoutRetry(scenario, 30_000);
    const write = await scenario.store.captureNextRequest(RECORD_WRITE);
    scenario.crashNode("a");
    await scenario.sleep(SCAN_DURATION_MS);
    await scenario.list.getItems();
    write.execute();
    await expectNoPendingTimer(scenario, 30_000);
  },
);

testRace(
  "the next owner's first listing of the index lags behind the entry",
  async (scenario) => {
    const { store } = scenario.cluster.timing;
    store.listingsMayLag = true;
    await scenario.startNode("b");
    const replicaWithoutEntry = store.getLaggingReplica(0);
    await scenario.list.scheduleOnce(5000);
    const stopLagging = scenario.store.handleRequests(
      { host: "b", kind: "list", keyPrefix: "wake/" },
      (listing) => {
        listing.execute(replicaWithoutEntry);
        listing.respond();
      },
    );
    await scenario.moveShard("b");
    await scenario.sleep(1000);
    stopLagging();
    await expectNoPendingTimer(scenario, SCAN_DURATION_MS);
    expect(scenario.readStoredList().items).toEqual(["tick"]);
  },
  { nodeNames: ["a"] },
);
