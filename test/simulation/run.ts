import { Command, InvalidArgumentError, Option } from "commander";
import type { Counters } from "../harness/simulated/simulator.ts";
import { runSeeds } from "./run-seeds.ts";
import { type SimulationOptions, WORKLOAD_FACTORIES } from "./simulate.ts";

function parseInteger(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Expected an integer from 0 to 999999999.");
  return Number(text);
}

function printCounters(counters: Counters): void {
  const keysByGroup = Map.groupBy([...counters.keys()].sort(), (key) => key.split("/")[0]);
  for (const [group, keys] of keysByGroup) {
    console.log(group);
    for (const key of keys)
      console.log(
        `${Math.round(counters.get(key)!).toLocaleString("en").padStart(14)}  ${key.split("/")[1]}`,
      );
  }
}

const options = new Command("simulate")
  .description("Runs a cluster under simulated faults. The same seed always produces the same run.")
  .option("--seeds <count>", "number of seeds to run", parseInteger, 1000)
  .option("--from <seed>", "first seed", parseInteger, 1)
  .option("--seed <seed>", "run only this seed", parseInteger)
  .addOption(
    new Option("--workload <name>", "run only this workload").choices(Object.keys(WORKLOAD_FACTORIES)),
  )
  .option("--trace", "print every call, write, fault and log line")
  .parse()
  .opts<{
    seeds: number;
    from: number;
    seed?: number;
    trace?: true;
    workload: SimulationOptions["workload"];
  }>();

const [firstSeed, seedCount] = options.seed === undefined ? [options.from, options.seeds] : [options.seed, 1];
const totals: Counters = new Map();
let failureCount = 0;
for await (const failure of runSeeds(firstSeed, seedCount, totals, {
  workload: options.workload,
  writeTrace: options.trace && console.log,
})) {
  console.log(`FAILED ${failure}`);
  failureCount++;
}

printCounters(totals);
const { user, system } = process.cpuUsage();
console.log(
  `${failureCount} of ${seedCount} seeds failed, in ${((user + system) / 1e6).toFixed(1)} s of CPU time`,
);
if (failureCount > 0) console.log("Replay a failure with --seed SEED --trace and the same --workload");
process.exitCode = failureCount > 0 ? 1 : 0;
