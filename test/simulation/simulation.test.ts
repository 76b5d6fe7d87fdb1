import { expect, test } from "vitest";
import type { Counters } from "../harness/simulated/simulator.ts";
import { FAULTS } from "./faults/index.ts";
import { PLANNED_CHANGES } from "./planned-changes.ts";
import { runSeeds } from "./run-seeds.ts";
import { simulateSeed } from "./simulate.ts";

const MIN_SEED_COUNT = 40;
const MAX_SEED_COUNT = 300;

const REQUIRED_COUNTERS = [
  ...Object.keys(FAULTS).map((name) => `faults/${name}`),
  ...Object.keys(PLANNED_CHANGES).map((name) => `changes/${name}`),
  "calls/timeout, applied unknown",
  "calls/unavailable, applied no",
  "changes/by the rebalancer",
  "checks/collections that equal their model",
  "checks/command order",
  "checks/evictions of a running node",
  "checks/handler runs with a single owner",
  "checks/index entries that cover pending work",
  "checks/index keys that equal the states",
  "checks/nodes dropped from the table",
  "checks/operations in a strictly serializable history",
  "checks/stored totals after a transaction",
  "checks/steps that started without a record",
  "checks/stores without a leaked page",
  "checks/unique keys with 1 holder",
  "coverage/dedup entries spilled",
  "checks/list entries in order",
  "coverage/events redelivered",
  "coverage/index entries removed",
  "coverage/purged records removed",
  "coverage/retries with an idempotency key",
  "coverage/sends refunded",
  "coverage/tasks completed",
  "coverage/timers fired",
  "coverage/transactions sent",
  "coverage/values watched",
  "coverage/workflow runs cancelled",
  "coverage/workflow runs completed",
  "coverage/workflow runs failed",
  "evictions/node",
];

// Any change to the runtime changes what each seed covers, so the test adds seeds until the coverage is complete.
test(`at least ${MIN_SEED_COUNT} seeds violate no invariant, and together cover every fault, change and check`, async () => {
  const totals: Counters = new Map();
  const getMissingCounters = () => REQUIRED_COUNTERS.filter((name) => !totals.get(name));
  for (let seed = 1; seed <= MAX_SEED_COUNT; seed++) {
    for await (const failure of runSeeds(seed, 1, totals)) expect.fail(failure);
    if (seed >= MIN_SEED_COUNT && getMissingCounters().length === 0) break;
  }
  expect(getMissingCounters()).toEqual([]);
}, 180_000);

/** An error's id is a hash of stack frames, which can include those of the real event loop. */
const ERROR_ID_PATTERN = /error ?id\W+\w*/gi;

test("a seed produces the same run regardless of earlier runs and of tracing", async () => {
  const simulateWithTrace = async (seed: number) => {
    const lines: string[] = [];
    return {
      ...(await simulateSeed(seed, {
        writeTrace: (line) => lines.push(line.replaceAll(ERROR_ID_PATTERN, "")),
      })),
      trace: lines,
    };
  };
  const firstRuns = new Map<number, Awaited<ReturnType<typeof simulateWithTrace>>>();
  for (const seed of [1, 2, 3]) firstRuns.set(seed, await simulateWithTrace(seed));
  expect(new Set(firstRuns.values().map(({ trace }) => trace.join())).size).toBe(firstRuns.size);
  for (const [seed, firstRun] of [...firstRuns].reverse()) {
    const secondRun = await simulateWithTrace(seed);
    const differenceIndex = firstRun.trace.findIndex((line, index) => line !== secondRun.trace[index]);
    expect(secondRun.trace[differenceIndex]).toBe(firstRun.trace[differenceIndex]);
    expect(secondRun).toEqual(firstRun);
    expect((await simulateSeed(seed)).counters).toEqual(firstRun.counters);
  }
});
