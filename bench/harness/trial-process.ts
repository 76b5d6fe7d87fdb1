/** The parts that every trial of `bench:peers` shares. A trial is a child process that measures 1 setup. */
import assert from "node:assert/strict";
import type { RunResult } from "./closed-loop.ts";
import { applyFastestConfiguration, type Configuration } from "./configurations.ts";

export interface TrialOptions {
  label: string;
  directory: string;
  runCount: number;
  seconds: number;
}

export interface WorkloadResult {
  runs: RunResult[];
  configuration: string | undefined;
}

/** On 2 saturated cores, V8 takes about this long to optimize a server. It applies to every system's first workload. */
const INITIAL_WARM_UP_SECONDS = 10;
const MIN_WARM_UP_SECONDS = 2;
const MAX_WARM_UP_SECONDS = 14;
/** The warm-up continues while each second's rate is at least this multiple of the previous one. */
const MIN_WARM_UP_SPEEDUP = 1.05;
const STEP_TIMEOUT_SECONDS = 120;

/** Returns the options from the parent process. The trial fails unless each step refreshes `watchdog`. */
export function beginTrial<Result extends object>() {
  // The "exit" listeners stop the servers, and a signal's default action would skip them.
  for (const event of ["SIGINT", "SIGTERM", "disconnect"]) process.on(event, () => process.exit(1));
  const options = JSON.parse(process.argv[2]!) as TrialOptions;
  const timeoutSeconds = STEP_TIMEOUT_SECONDS + options.seconds;
  const watchdog = setTimeout(
    () => assert.fail(`${options.label}: a step took over ${timeoutSeconds} s`),
    timeoutSeconds * 1000,
  );
  return { ...options, watchdog, endTrial: (result: Result) => process.send!(result, () => process.exit(0)) };
}

let hasWarmedUp = false;

export async function warmUp(runWorkload: (seconds: number) => Promise<RunResult>): Promise<void> {
  const minSeconds = hasWarmedUp ? MIN_WARM_UP_SECONDS : INITIAL_WARM_UP_SECONDS;
  hasWarmedUp = true;
  for (let second = 1, previousRate = 0; second <= MAX_WARM_UP_SECONDS; second++) {
    const { callsPerSecond } = await runWorkload(1);
    if (second >= minSeconds && callsPerSecond < previousRate * MIN_WARM_UP_SPEEDUP) return;
    previousRate = callsPerSecond;
  }
}

/** Selects the fastest of `configurations`, warms up, and makes `runCount` measured runs. */
export async function measureWorkload(
  runWorkload: (seconds: number) => Promise<RunResult>,
  { runCount, seconds }: TrialOptions,
  configurations: Configuration[] | undefined,
): Promise<WorkloadResult> {
  const configuration = await applyFastestConfiguration(runWorkload, configurations);
  await warmUp(runWorkload);
  const runs: RunResult[] = [];
  while (runs.length < runCount) runs.push(await runWorkload(seconds));
  return { runs, configuration };
}
