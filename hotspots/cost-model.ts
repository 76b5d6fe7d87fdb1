/**
 * Converts calls and work (work.ts) to cost, in milliseconds of event-loop time:
 *
 *   cost = work + calls × callCostMs
 *
 * `callCostMs` is the nodes' busy time that is not work, divided by their calls. It depends on the machine and on how
 * many calls share a frame, so it is measured. It is the same for all nodes, so a move does not change a key's cost.
 */
import { sumBy } from "../core/collections/sum.ts";
import type { LoadReport } from "./load-report.ts";

/** About the busy time of a node without calls, which no move changes. */
const BACKGROUND_MS_PER_SECOND = 20;
/** Virtual time has no busy time, and a node that shares its process has that of other code. */
const CALL_COST_RANGE_MS = { min: 0.005, max: 2 };
/** A node is idle below both of these. */
const IDLE_CALLS_PER_SECOND = 50;
const IDLE_COST_MS_PER_SECOND = 100;

export interface CostModel {
  readonly callCostMs: number;
  /** False only for `CALL_COUNT_MODEL`. */
  readonly includesWork: boolean;
  /** The cost per second below which a node is idle. */
  readonly idleCost: number;
}

/** Its costs are call rates. */
export const CALL_COUNT_MODEL: CostModel = {
  callCostMs: 1,
  includesWork: false,
  idleCost: IDLE_CALLS_PER_SECOND,
};

export function computeCost({ callCostMs, includesWork }: CostModel, callCount: number, workMs = 0): number {
  return callCount * callCostMs + (includesWork ? workMs : 0);
}

export function computeReportCost(model: CostModel, report: LoadReport | undefined): number {
  return report ? computeCost(model, report.callsPerSecond, report.work?.msPerSecond) : 0;
}

/** A router's report has no range loads. */
export const isNodeReport = ({ rangeLoads }: LoadReport) => rangeLoads.length > 0;

export function createCostModel(reports: readonly LoadReport[]): CostModel {
  const nodeReports = reports.filter(isNodeReport);
  const callsPerSecond = Math.max(
    1,
    sumBy(nodeReports, (report) => report.callsPerSecond),
  );
  const busyMs = sumBy(nodeReports, (report) => Math.max(0, 1000 * report.busy - BACKGROUND_MS_PER_SECOND));
  const { min, max } = CALL_COST_RANGE_MS;
  const workMs = sumBy(nodeReports, (report) => report.work?.msPerSecond ?? 0);
  const callCostMs = Math.min(max, Math.max(min, (busyMs - workMs) / callsPerSecond));
  const meanCostMs = callCostMs + workMs / callsPerSecond;
  return {
    callCostMs,
    includesWork: true,
    idleCost: Math.min(IDLE_COST_MS_PER_SECOND, IDLE_CALLS_PER_SECOND * meanCostMs),
  };
}
