import { formatRatio, formatTarget, printHeader, printRow } from "../harness/report.ts";
import { computeMedian } from "../harness/statistics.ts";
import type { WorkloadResult } from "../harness/trial-process.ts";
import { formatWorkloadCells } from "../harness/workload-cells.ts";
import { POSTGRES_SETUP, TRANSFER_WORKLOADS, type TransferSetup } from "./setups.ts";

const getRates = ({ runs }: WorkloadResult) => runs.map((run) => run.callsPerSecond);

export function printTransferResults(results: Map<TransferSetup, WorkloadResult[]>): void {
  printHeader("Accounts", "Setup", "Transfers/s", "p50 ms", "p99 ms", "Ratio", "Target");
  for (const [index, workload] of TRANSFER_WORKLOADS.entries()) {
    const baseline = results.get(POSTGRES_SETUP)?.[index];
    for (const [{ name, minRatios }, trialResult] of results) {
      const result = trialResult[index]!;
      const ratio =
        minRatios && baseline && computeMedian(getRates(result)) / computeMedian(getRates(baseline));
      const minRatio = minRatios?.[index];
      printRow(
        workload === "hot pair" ? "2 hot" : `Zipf ${workload}`,
        ...formatWorkloadCells(name, result),
        ratio ? formatRatio(ratio) : "",
        ratio && minRatio ? formatTarget({ text: `${minRatio} ×`, isMet: ratio >= minRatio }) : "",
      );
    }
  }
}
