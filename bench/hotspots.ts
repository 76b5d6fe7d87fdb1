/** Measures the detection and rebalancing of hot spots, on child processes. */
import { Command, Option } from "commander";
import { formatTable } from "../cli/table.ts";
import { formatTarget, type Measurement } from "./harness/report.ts";
import { measureMeteringCost } from "./hotspots/cost.ts";
import { measureDetectionTime, measureTopTenRecall } from "./hotspots/detection.ts";
import { measureMixedCosts } from "./hotspots/mixed-costs.ts";
import { measureRebalancing } from "./hotspots/rebalancing.ts";

const CASE_NAMES = ["rank", "top-ten", "cost", "shift", "mixed-costs"] as const;

const { only, keysFile, trials, seconds, steadySeconds, costKeys } = new Command("hotspots")
  .addOption(new Option("--only <cases...>", "the cases to run").choices(CASE_NAMES).default(CASE_NAMES))
  .option("--keys-file <path>", "a trace with 1 key per line, for top-ten")
  .option("--trials <count>", "trials of rank and of shift", Number, 3)
  .option("--seconds <count>", "duration of each profile, for cost", Number, 10)
  .option(
    "--steady-seconds <count>",
    "duration of the load after the first 30 s, for mixed-costs",
    Number,
    300,
  )
  .option(
    "--cost-keys <counts>",
    "numbers of distinct keys, for cost",
    (list) => list.split(",").map(Number),
    [100, 10_000],
  )
  .parse()
  .opts<{
    only: string[];
    keysFile?: string;
    trials: number;
    seconds: number;
    steadySeconds: number;
    costKeys: number[];
  }>();

const measurements: Measurement[] = [];
if (only.includes("rank")) measurements.push(await measureDetectionTime(trials));
if (only.includes("top-ten"))
  measurements.push(
    keysFile
      ? await measureTopTenRecall(keysFile)
      : { name: "true top 10 reported", value: "requires --keys-file" },
  );
if (only.includes("cost"))
  for (const keyCount of costKeys) measurements.push(await measureMeteringCost(keyCount, seconds));
if (only.includes("shift")) measurements.push(...(await measureRebalancing(trials)));
if (only.includes("mixed-costs")) measurements.push(...(await measureMixedCosts(steadySeconds)));

const rows = measurements.map(({ name, value, target }) => [name, value, target ? formatTarget(target) : ""]);
console.log(formatTable(["METRIC", "VALUE", "TARGET"], rows));
if (measurements.some(({ target }) => target && !target.isMet)) process.exitCode = 1;
