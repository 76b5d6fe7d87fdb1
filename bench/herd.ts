/** Measures each mitigation of thundering herds against a baseline without it. */
import { randomInt } from "node:crypto";
import { Command, Option } from "commander";
import { formatTarget } from "./harness/report.ts";
import { measureDetector } from "./herd/detector.ts";
import { measureCacheExpiry } from "./herd/expiry.ts";
import { measureFloodIsolation } from "./herd/flood.ts";
import { measureHotReads } from "./herd/hot-reads.ts";
import { measureRateLimit } from "./herd/limit.ts";
import { measureOutageRecovery } from "./herd/outage.ts";
import { measureOverload } from "./herd/overload.ts";
import { measureTimerJitter } from "./herd/timers.ts";

const TRACE_COUNT = 200;
const CASES = {
  expiry: measureCacheExpiry,
  "hot-reads": measureHotReads,
  timers: measureTimerJitter,
  outage: measureOutageRecovery,
  overload: measureOverload,
  flood: () => measureFloodIsolation(floodRounds),
  limit: measureRateLimit,
  detector: async () => measureDetector(seed, TRACE_COUNT),
};
const CASE_NAMES = Object.keys(CASES);

const { only, seed, floodRounds } = new Command("herd")
  .addOption(new Option("--only <cases...>", "the cases to run").choices(CASE_NAMES).default(CASE_NAMES))
  // The detector was tuned on the seeds below 1,000.
  .option("--seed <number>", "the seed of the detector's first trace", Number, randomInt(1000, 1_000_000))
  .option("--flood-rounds <count>", "rounds of 12.5 s for each of the 3 floods", Number, 15)
  .parse()
  .opts<{ only: (keyof typeof CASES)[]; seed: number; floodRounds: number }>();

for (const caseName of only) {
  for (const { name, mitigated, baseline, target } of await CASES[caseName]()) {
    console.log(`${name}\n  with     ${mitigated}\n  without  ${baseline}`);
    if (!target) continue;
    console.log(`  target   ${formatTarget(target)}`);
    if (!target.isMet) process.exitCode = 1;
  }
}
