import { formatRatio, formatTarget, printHeader, printRow } from "../../harness/report.ts";
import { computeMedian } from "../../harness/statistics.ts";
import type { WorkloadResult } from "../../harness/trial-process.ts";
import { formatWorkloadCells } from "../../harness/workload-cells.ts";
import { WORKFLOW_SETUPS, WORKFLOW_WORKLOADS, type WorkflowSetup } from "./setups.ts";

const PEER_SETUPS = WORKFLOW_SETUPS.filter((setup) => setup.isPeer);

export function printWorkflowResults(results: Map<WorkflowSetup, WorkloadResult[]>): void {
  printHeader("Workload", "Setup", "Runs/s", "p50 ms", "p99 ms", "Ratio", "Target");
  for (const [index, { stepCount, concurrency, minRatio }] of WORKFLOW_WORKLOADS.entries()) {
    const getSpeed = (setup: WorkflowSetup) => {
      const runs = results.get(setup)?.[index]!.runs ?? [];
      return computeMedian(runs.map((run) => (concurrency === 1 ? 1 / run.p50Ms : run.callsPerSecond)));
    };
    // NaN if a peer has no result, since it might have been the best.
    const bestPeerSpeed = Math.max(...PEER_SETUPS.map(getSpeed));
    for (const [setup, workloadResults] of results) {
      const ratio = !setup.isPeer && getSpeed(setup) / bestPeerSpeed;
      printRow(
        `${stepCount} steps, ${concurrency} in flight`,
        ...formatWorkloadCells(setup.name, workloadResults[index]!),
        ratio ? formatRatio(ratio) : "",
        ratio ? formatTarget({ text: `${minRatio} ×`, isMet: ratio >= minRatio }) : "",
      );
    }
  }
}
