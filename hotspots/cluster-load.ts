/** Aggregates the members' load reports. The field names of `ClusterLoad` and its rows are public JSON. */
import { sumBy } from "../core/collections/sum.ts";
import { computeCost, computeReportCost, type CostModel } from "./cost-model.ts";
import { roundMetric } from "./format.ts";
import {
  type EntityMetrics,
  type EntityReport,
  IDLE_METRICS,
  isSlowEntity,
  type KeyMetrics,
  type LoadMetrics,
  type LoadReport,
  MIN_LOCK_QUEUE,
} from "./load-report.ts";
import { COST_CATEGORIES, WorkBreakdown } from "./work.ts";

interface MemberReport {
  name: string;
  /** Undefined if the member is idle. */
  report: LoadReport | undefined;
}

interface Cost {
  /** Event-loop time; 1,000 is a whole node. */
  costMsPerSecond: number;
}

export interface ShardLayout extends Cost {
  shard: string;
  start: number;
  end: number;
  node: string | null;
  callsPerSecond: number;
}

/** The members with their reports, and the shards with their owners. */
export interface ClusterLayout {
  /** `share` is the node's fair share, from 0 to 1. */
  nodes: (MemberReport & { share: number })[];
  routers: MemberReport[];
  shards: ShardLayout[];
  findShard: (keyHash: number) => ShardLayout;
  costModel: CostModel;
}

interface CallRate {
  callsPerSecond: number;
}

interface CallShare {
  /** The fraction of the cluster's calls. */
  share: number;
}

type ShardLocation = Pick<ShardLayout, "shard" | "node">;

export interface EntityRow extends EntityMetrics, CallShare, ShardLocation, Cost {
  storedBytesPerSecond: number;
  /** The parts of its cost, largest first: its methods, and `COST_CATEGORIES`. */
  methods: ({ method: string } & Cost)[];
}

export interface KeyRow extends KeyMetrics, CallShare, ShardLocation {}

export interface ShardRow extends LoadMetrics, CallShare, ShardLocation, Cost {
  ringShare: number;
}

export interface ProcessRow extends LoadMetrics {
  name: string;
  sustainedPerSecond: number;
}

export interface NodeRow extends ProcessRow, CallShare, Cost {
  /** The lowest cost of any interval in the window. */
  sustainedCostMsPerSecond: number;
  /** The fraction of the cluster's cost. */
  costShare: number;
  /** The node's fair share, by weight. */
  dueShare: number;
}

/** Each list is sorted with the most loaded row first. */
export interface ClusterLoad extends Cost {
  seconds: number;
  callsPerSecond: number;
  errorPerSecond: number;
  activeEntities: number;
  /** The highest ratio of a node's share of the cost to its fair share; 1 is even. */
  imbalance: number;
  entities: EntityRow[];
  keys: KeyRow[];
  shards: ShardRow[];
  nodes: NodeRow[];
  routers: ProcessRow[];
}

const compareByCallRate = (a: CallRate, b: CallRate) => b.callsPerSecond - a.callsPerSecond;
const compareByCost = (a: Cost & CallRate, b: Cost & CallRate) =>
  b.costMsPerSecond - a.costMsPerSecond || compareByCallRate(a, b);
const getEntityKey = ({ type, id }: EntityMetrics) => JSON.stringify([type, id]);
const getRangeKey = ({ start, end }: { start: number; end: number }) => `${start}-${end}`;
const getFairShareRatio = (node: NodeRow) => (node.dueShare > 0 ? node.costShare / node.dueShare : 0);
/** Counts only queues behind a slow handler or a lock, which rank an entity above its cost. */
function getQueueLength(entity: EntityRow): number {
  const { queued, lockQueue = 0 } = entity;
  return Math.max(isSlowEntity(entity) ? queued : 0, lockQueue >= MIN_LOCK_QUEUE ? lockQueue : 0);
}

/**
 * A row is in several reports if it moved during the window, or if transactions waited for it on other nodes. Its rates
 * and lock queues are summed; other fields come from the busiest report.
 */
function mergeDuplicateRows<
  Row extends CallRate & { shedPerSecond?: number; lockQueue?: number | undefined },
>(rows: Row[], getKey: (row: Row) => unknown): Map<unknown, Row> {
  const rowsByKey = new Map<unknown, Row>();
  for (const row of rows.sort(compareByCallRate)) {
    const merged = rowsByKey.get(getKey(row));
    if (!merged) rowsByKey.set(getKey(row), { ...row });
    else {
      merged.callsPerSecond = roundMetric(merged.callsPerSecond + row.callsPerSecond);
      if (row.shedPerSecond)
        merged.shedPerSecond = roundMetric((merged.shedPerSecond ?? 0) + row.shedPerSecond);
      if (row.lockQueue) merged.lockQueue = roundMetric((merged.lockQueue ?? 0) + row.lockQueue);
    }
  }
  return rowsByKey;
}

function pickLoadMetrics(metrics: LoadMetrics = IDLE_METRICS): LoadMetrics {
  const { callsPerSecond, shedPerSecond, waitP50Ms, waitP99Ms, busy, storeWaitMs, mailbox } = metrics;
  return { callsPerSecond, shedPerSecond, waitP50Ms, waitP99Ms, busy, storeWaitMs, mailbox };
}

function createProcessRow({ name, report }: MemberReport): ProcessRow {
  return { name, ...pickLoadMetrics(report), sustainedPerSecond: report?.sustainedPerSecond ?? 0 };
}

/** `reports` are those of 1 entity, from each node that it was on during the window. */
function computeEntityCost(model: CostModel, reports: readonly EntityReport[]) {
  const cost = new WorkBreakdown();
  for (const { callsPerSecond, work } of reports) {
    if (callsPerSecond > 0) cost.add(COST_CATEGORIES.calls, computeCost(model, callsPerSecond));
    if (model.includesWork) for (const [method, workMs] of work?.methods ?? []) cost.add(method, workMs);
  }
  return {
    costMsPerSecond: roundMetric(cost.totalMs),
    storedBytesPerSecond: roundMetric(sumBy(reports, ({ work }) => work?.storedBytesPerSecond ?? 0)),
    methods: cost
      .listLargest(Infinity)
      .map(([method, costMs]) => ({ method, costMsPerSecond: roundMetric(costMs) })),
  };
}

export function computeClusterLoad(layout: ClusterLayout): ClusterLoad {
  const { costModel } = layout;
  const reports = layout.nodes.flatMap(({ report }) => report ?? []);
  const totalRate = sumBy(reports, (report) => report.callsPerSecond);
  const totalCost = sumBy(reports, (report) => computeReportCost(costModel, report));
  const getShare = ({ callsPerSecond }: CallRate) => roundMetric(callsPerSecond / (totalRate || 1));
  const addShareAndLocation = <Row extends CallRate & { point: number }>(row: Row) => {
    const { shard, node } = layout.findShard(row.point);
    return { ...row, share: getShare(row), shard, node };
  };
  const entityReports = reports.flatMap((report) => report.entities);
  const reportsByEntity = Map.groupBy(entityReports, getEntityKey);
  const entities = Array.from(mergeDuplicateRows(entityReports, getEntityKey).values(), (merged) => {
    const { work: _, ...metrics } = merged;
    return {
      ...addShareAndLocation(metrics),
      ...computeEntityCost(costModel, reportsByEntity.get(getEntityKey(metrics))!),
    };
  });
  const keys = mergeDuplicateRows(
    reports.flatMap((report) => report.keys),
    (key) => key.point,
  );
  const metricsByRange = mergeDuplicateRows(
    reports.flatMap((report) => report.shards),
    getRangeKey,
  );
  const shards = layout.shards.flatMap(({ shard, node, start, end, callsPerSecond, costMsPerSecond }) => {
    const metrics = metricsByRange.get(getRangeKey({ start, end }));
    if (!metrics) return [];
    const row = { shard, node, ...pickLoadMetrics(metrics), callsPerSecond: roundMetric(callsPerSecond) };
    return {
      ...row,
      costMsPerSecond: roundMetric(costMsPerSecond),
      share: getShare(row),
      ringShare: (end - start) / 2 ** 32,
    };
  });
  const nodes = layout.nodes.map((node) => {
    const row = createProcessRow(node);
    const cost = computeReportCost(costModel, node.report);
    return {
      ...row,
      costMsPerSecond: roundMetric(cost),
      sustainedCostMsPerSecond: roundMetric(
        computeCost(costModel, row.sustainedPerSecond, node.report?.work?.sustainedMsPerSecond),
      ),
      share: getShare(row),
      costShare: roundMetric(cost / (totalCost || 1)),
      dueShare: roundMetric(node.share),
    };
  });
  return {
    seconds: Math.max(0, ...reports.map((report) => report.seconds)),
    callsPerSecond: roundMetric(totalRate),
    costMsPerSecond: roundMetric(totalCost),
    errorPerSecond: Math.max(0, ...reports.map((report) => report.errorPerSecond)),
    activeEntities: sumBy(reports, (report) => report.activeEntities),
    imbalance: roundMetric(Math.max(1, ...nodes.map(getFairShareRatio))),
    entities: entities.sort((a, b) => getQueueLength(b) - getQueueLength(a) || compareByCost(a, b)),
    keys: [...keys.values()].map(addShareAndLocation).sort(compareByCallRate),
    shards: shards.sort(compareByCost),
    nodes: nodes.sort((a, b) => getFairShareRatio(b) - getFairShareRatio(a) || compareByCost(a, b)),
    routers: layout.routers
      .map(createProcessRow)
      .sort((a, b) => b.waitP50Ms * b.busy - a.waitP50Ms * a.busy || compareByCallRate(a, b)),
  };
}
