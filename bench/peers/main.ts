/** Measures Shardling and its peers, 1 setup at a time. See README.md. */
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { DEFAULT_CONCURRENCY } from "../harness/load.ts";
import { printHardware } from "../harness/report.ts";
import type { TrialOptions, WorkloadResult } from "../harness/trial-process.ts";
import { printTransferResults } from "../transfers/results.ts";
import { formatTransferLabel, TRANSFER_SETUPS, type TransferSetup } from "../transfers/setups.ts";
import { renderChart } from "./chart.ts";
import { printResults, type SetupResult } from "./results.ts";
import { formatSetupLabel, type Setup, SETUPS } from "./setups.ts";
import { printTargets } from "./targets.ts";
import type { TrialResult } from "./trial.ts";
import { printWorkflowResults } from "./workflows/results.ts";
import { formatWorkflowLabel, WORKFLOW_SETUPS, type WorkflowSetup } from "./workflows/setups.ts";

/** Runs the command that follows it in a new network namespace. */
const UNSHARE_PREFIX = [
  "unshare",
  "--net",
  "--map-root-user",
  "sh",
  "-c",
  'ip link set lo up && exec "$@"',
  "sh",
];

/** rivetkit sometimes drops its connections under load. */
const MAX_PEER_ATTEMPTS = 3;

function parsePositiveInteger(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a positive integer.");
}

const program: Command = new Command("bench:peers")
  .option("--runs <count>", "measured runs of each workload", parsePositiveInteger, 3)
  .option("--seconds <count>", "duration of each run", parsePositiveInteger, 2)
  .option("--only <regex>", "run the setups whose name matches, case-insensitively", "")
  .option("--chart <file>", "also write an SVG chart")
  .parse();
const flags = program.opts<{ runs: number; seconds: number; only: string; chart?: string }>();
const { runs: runCount, seconds } = flags;

interface Trial {
  label: string;
  /** Relative to this file. */
  scriptPath: string;
  /** Set if it needs this package's dependencies. */
  isPeer: boolean;
  needsNetworkIsolation?: boolean | undefined;
}

const allLabels: string[] = [];

/** Returns the trial of each setup that `--only` selects. */
function selectTrials<Key>(setups: Key[], createTrial: (setup: Key) => Trial): Map<Key, Trial> {
  const entries = setups.map((setup) => [setup, createTrial(setup)] as const);
  allLabels.push(...entries.map(([, { label }]) => label));
  return new Map(entries.filter(([, { label }]) => new RegExp(flags.only, "i").test(label)));
}

const counterTrials = selectTrials(SETUPS, (setup) => ({
  label: formatSetupLabel(setup),
  scriptPath: "trial.ts",
  isPeer: setup.kind !== "shardling",
  needsNetworkIsolation: setup.needsNetworkIsolation,
}));
const transferTrials = selectTrials(TRANSFER_SETUPS, (setup) => ({
  label: formatTransferLabel(setup),
  scriptPath: "../transfers/trial.ts",
  isPeer: false,
}));
const workflowTrials = selectTrials(WORKFLOW_SETUPS, (setup) => ({
  label: formatWorkflowLabel(setup),
  scriptPath: "workflows/trial.ts",
  isPeer: setup.isPeer,
  needsNetworkIsolation: setup.needsNetworkIsolation,
}));

const trials = [...counterTrials.values(), ...transferTrials.values(), ...workflowTrials.values()];
if (trials.length === 0) program.error(`--only "${flags.only}" matches none of:\n${allLabels.join("\n")}`);
if (trials.some((trial) => trial.isPeer) && !existsSync(join(import.meta.dirname, "node_modules")))
  program.error("The peers are not installed: run `npm ci --prefix bench/peers`.");
const isolatedTrial = trials.find((trial) => trial.needsNetworkIsolation);
if (
  isolatedTrial &&
  spawnSync(UNSHARE_PREFIX[0]!, [...UNSHARE_PREFIX.slice(1), "true"], { stdio: "inherit" }).status !== 0
)
  program.error(
    `"${isolatedTrial.label}" requires Linux's unshare and ip. To exclude it: --only '^(?!.*Restate)'`,
  );

const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => interruption.abort());

/** Resolves with undefined if the attempt fails. */
async function runAttempt<Result>({
  label,
  scriptPath,
  needsNetworkIsolation,
}: Trial): Promise<Result | undefined> {
  const directory = mkdtempSync(join(tmpdir(), "shardling-peers-"));
  const options: TrialOptions = { label, directory, runCount, seconds };
  const [command, ...args] = [
    ...(needsNetworkIsolation ? UNSHARE_PREFIX : []),
    process.execPath,
    "--disable-warning=ExperimentalWarning",
    join(import.meta.dirname, scriptPath),
    JSON.stringify(options),
  ];
  const child = spawn(command!, args, {
    env: { ...process.env, NODE_ENV: "production" },
    stdio: ["ignore", 2, 2, "ipc"],
  });
  interruption.signal.onabort = () => child.kill();
  let result: Result | undefined;
  child.on("message", (message) => (result = message as Result));
  const [exitCode] = await once(child, "close");
  rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
  return exitCode === 0 ? result : undefined;
}

const failures: string[] = [];

async function runTrial<Result>(trial: Trial): Promise<Result | undefined> {
  const { label, isPeer } = trial;
  const maxAttempts = isPeer ? MAX_PEER_ATTEMPTS : 1;
  for (let attempt = 1; attempt <= maxAttempts; attempt++) {
    console.error(`${process.uptime().toFixed(0).padStart(4)} s  ${label}`);
    const result = await runAttempt<Result>(trial);
    if (interruption.signal.aborted) program.error("Interrupted.");
    if (result) return result;
    failures.push(`${label}: attempt ${attempt} of ${maxAttempts} failed, with no result.`);
  }
  process.exitCode = 1;
  return undefined;
}

/** A setup whose attempts all fail has no result. */
async function runTrials<Key, Result>(trialsBySetup: Map<Key, Trial>): Promise<Map<Key, Result>> {
  const resultsBySetup = new Map<Key, Result>();
  for (const [setup, trial] of trialsBySetup) {
    const result = await runTrial<Result>(trial);
    if (result) resultsBySetup.set(setup, result);
  }
  return resultsBySetup;
}

const counterResults: Map<Setup, TrialResult> = await runTrials(counterTrials);
const results: SetupResult[] = [...counterResults].map(([setup, result]) => ({ setup, ...result }));
const transferResults: Map<TransferSetup, WorkloadResult[]> = await runTrials(transferTrials);
const workflowResults: Map<WorkflowSetup, WorkloadResult[]> = await runTrials(workflowTrials);

printHardware(`${DEFAULT_CONCURRENCY} calls in flight`);
if (results.length > 0) {
  console.log(
    `Medians and ranges of ${runCount} runs of ${seconds} s (${seconds / 2} s for p50). Every counter equals its number of calls.`,
  );
  printResults(results);
  printTargets(results);
  if (flags.chart) writeFileSync(flags.chart, renderChart(results));
}
if (transferResults.size > 0) {
  console.log(
    `\nTransfers: medians and ranges of ${runCount} runs of ${seconds} s. The total and every balance are exact.`,
  );
  printTransferResults(transferResults);
}
if (workflowResults.size > 0) {
  console.log(`\nWorkflows: medians and ranges of ${runCount} runs of ${seconds} s. Every result is exact.`);
  printWorkflowResults(workflowResults);
}
for (const failure of failures) console.log(`\n${failure}`);
