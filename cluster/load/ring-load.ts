/** Converts the nodes' load reports to the planner's input. */
import { sumBy } from "../../core/collections/sum.ts";
import {
  CALL_COUNT_MODEL,
  computeCost,
  type CostModel,
  createCostModel,
  isNodeReport,
} from "../../hotspots/cost-model.ts";
import type { KeyWork, LoadReport } from "../../hotspots/load-report.ts";
import { type LoadProfile, type MeasuredRange, projectProfile } from "../../placement/load-profile.ts";
import type { RingLoad } from "../../placement/load.ts";
import type { ShardTable } from "../../placement/shard-table.ts";

const getWidth = ({ start, end }: MeasuredRange) => end - start;

/** For Poisson arrivals, the variance of a sum of costs is the sum of their squares. */
function listRangeCosts(model: CostModel, { rangeLoads, work, seconds }: LoadReport): MeasuredRange[] {
  return rangeLoads.map(([start, end, callCount], index) => {
    const [workMs = 0, squaredWorkMs = 0] = (model.includesWork && work?.ranges[index]) || [];
    // A call's work is recorded in several parts, whose squares sum to less than the square of their sum.
    const squaredMs = Math.max(squaredWorkMs, callCount > 0 ? workMs ** 2 / callCount : 0);
    const variance = (model.callCostMs * (callCount * model.callCostMs + 2 * workMs) + squaredMs) / seconds;
    return { start, end, load: computeCost(model, callCount, workMs), variance };
  });
}

/** Subtracts each reported key from the ranges that contain it, narrowest first. The rest is assumed to be uniform. */
function separateKeys(model: CostModel, report: LoadReport): Pick<LoadProfile, "ranges" | "keys"> {
  const ranges = listRangeCosts(model, report).sort((a, b) => getWidth(a) - getWidth(b));
  const keyWorks =
    (model.includesWork && report.work?.keys) ||
    report.keys.map((key): KeyWork => [key.point, key.callsPerSecond, 0]);
  const keys = keyWorks.map(([keyHash, callCount, workMs]) => {
    const key = {
      start: keyHash,
      end: keyHash + 1,
      load: computeCost(model, callCount, workMs),
      variance: 0,
    };
    let remainingLoad = key.load;
    for (const range of ranges) {
      if (keyHash < range.start || keyHash >= range.end || range.load === 0) continue;
      const subtractedLoad = Math.min(remainingLoad, range.load);
      const subtractedVariance = range.variance * (subtractedLoad / range.load);
      range.load -= subtractedLoad;
      range.variance -= subtractedVariance;
      key.variance += subtractedVariance;
      remainingLoad -= subtractedLoad;
    }
    return key;
  });
  return { ranges, keys };
}

/** Its loads are costs per second. It ignores the reports of routers. */
export function createLoadProfile(
  reports: readonly LoadReport[],
  model = createCostModel(reports),
): LoadProfile {
  const nodeReports = reports.filter(isNodeReport);
  const parts = nodeReports.map((report) => separateKeys(model, report));
  return {
    ranges: parts.flatMap((part) => part.ranges),
    keys: parts.flatMap((part) => part.keys),
    idleLoad: model.idleCost,
    callsPerSecond: sumBy(nodeReports, (report) => report.callsPerSecond),
    windowMs: 1000 * Math.max(0, ...nodeReports.map((report) => report.seconds)),
  };
}

export function computeRingCost(
  { shards }: ShardTable,
  reports: readonly LoadReport[],
  model?: CostModel,
): RingLoad {
  return projectProfile(shards, createLoadProfile(reports, model));
}

export function computeRingCallRate({ shards }: ShardTable, reports: readonly LoadReport[]): RingLoad {
  return projectProfile(shards, createLoadProfile(reports, CALL_COUNT_MODEL));
}
