import { formatMedianAndRange, formatValue } from "./report.ts";
import { computeMedian } from "./statistics.ts";
import type { WorkloadResult } from "./trial-process.ts";

/** Returns the table cells for the setup, its rate, its p50 and its p99. */
export const formatWorkloadCells = (setupName: string, { runs, configuration }: WorkloadResult) => [
  configuration ? `${setupName}, ${configuration}` : setupName,
  formatMedianAndRange(runs.map((run) => run.callsPerSecond)),
  formatValue(computeMedian(runs.map((run) => run.p50Ms))),
  formatValue(computeMedian(runs.map((run) => run.p99Ms))),
];
