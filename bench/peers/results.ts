import { formatInteger, formatMedianAndRange, printHeader, printRow } from "../harness/report.ts";
import { computeMedian } from "../harness/statistics.ts";
import { DEFAULT_KEY_COUNT, formatSetupLabel, type Setup, type Workload } from "./setups.ts";
import type { TrialResult } from "./trial.ts";

export interface SetupResult extends TrialResult {
  setup: Setup;
}

/** Returns each run's p50 latency in ms for "sequential", and its calls per second for the other workloads. */
const getValues = ({ runs }: SetupResult, workload: Workload) =>
  runs[workload]?.map((run) => (workload === "sequential" ? run.p50Ms : run.callsPerSecond));

export const getMedianValue = (result: SetupResult, workload: Workload) =>
  computeMedian(getValues(result, workload)!);

export function printResults(results: SetupResult[]): void {
  printHeader("Setup", "Keys", "Calls/s", "Calls/s, 1 key", "p50 ms, 1 in flight", "KB per entity");
  for (const result of results.toSorted((a, b) => b.setup.state.localeCompare(a.setup.state))) {
    const valuesByColumn = (["uniform", "hotKey", "sequential"] as const).map((workload) =>
      getValues(result, workload),
    );
    printRow(
      formatSetupLabel(result.setup),
      formatInteger(result.setup.keyCount ?? DEFAULT_KEY_COUNT),
      ...valuesByColumn.map((values) => (values ? formatMedianAndRange(values) : "")),
      result.bytesPerEntity === undefined ? "" : formatInteger(result.bytesPerEntity / 1000),
    );
  }
}
