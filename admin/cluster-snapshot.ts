/** Reads the cluster's table, load and health for `status`, `shards`, `hotspots` and the metrics, so that they agree. */
import { readBursts } from "../cluster/load/burst-store.ts";
import { readReports } from "../cluster/load/report-store.ts";
import { computeRingCallRate, computeRingCost } from "../cluster/load/ring-load.ts";
import type { Member } from "../cluster/membership/member-records.ts";
import { sumBy } from "../core/collections/sum.ts";
import { diagnoseBursts } from "../hotspots/burst-findings.ts";
import type { MethodBursts } from "../hotspots/burst-log.ts";
import { type ClusterLoad, computeClusterLoad, type ShardLayout } from "../hotspots/cluster-load.ts";
import { type CostModel, createCostModel } from "../hotspots/cost-model.ts";
import { diagnoseLoad } from "../hotspots/findings.ts";
import { type ClusterFinding, computeHealth, type Health } from "../hotspots/health.ts";
import type { LoadReport, WindowName } from "../hotspots/load-report.ts";
import { computeDesiredNodeCount } from "../placement/desired-nodes.ts";
import { findShardIndex, formatShardName, getShardEnd } from "../placement/ring.ts";
import type { ShardTable, TableNode } from "../placement/shard-table.ts";
import { TRANSACTION_TYPE } from "../rpc/transaction-target.ts";
import { type AdminContext, createNodeNameResolver } from "./context.ts";

const MAX_FINDINGS = 100;

interface LoadRecords {
  /** The members that are not down. */
  liveMembers: Member[];
  /** The reports of `liveMembers`, by incarnation. Empty while the cluster store is down. */
  reports: Map<string, LoadReport>;
}

export interface ClusterSnapshot extends LoadRecords {
  /** Undefined until the first node has joined. While the cluster store is down, it is the last version read. */
  table: ShardTable | undefined;
  /** Undefined if `table` is. */
  load: ClusterLoad | undefined;
  /** Undefined if `table` is. */
  costModel: CostModel | undefined;
  /** Empty if `table` is undefined. */
  shards: ShardLayout[];
  health: Health;
  /** Null unless the cluster serves calls: an outage lowers the measured cost, and must not remove nodes. */
  desiredNodes: number | null;
}

interface LoadAnalysis {
  load: ClusterLoad;
  costModel: CostModel;
  shards: ShardLayout[];
  findings: ClusterFinding[];
  desiredNodes: number;
}

function analyzeLoad(
  table: ShardTable,
  { liveMembers, reports }: LoadRecords,
  bursts: MethodBursts[],
  wallNow: number,
): LoadAnalysis {
  const getActiveWeight = (node: TableNode) => (node.state === "active" ? node.weight : 0);
  const totalWeight = sumBy(table.nodes, getActiveWeight);
  const nodes = table.nodes.map((node) => ({
    name: node.name,
    share: getActiveWeight(node) / (totalWeight || 1),
    report: reports.get(node.incarnation),
  }));
  const nodeReports = nodes.flatMap(({ report }) => report ?? []);
  const callRates = computeRingCallRate(table, nodeReports);
  const costModel = createCostModel(nodeReports);
  const costs = computeRingCost(table, nodeReports, costModel);
  const getNodeName = createNodeNameResolver(table);
  const shards = table.shards.map(({ start, owner }, index): ShardLayout => ({
    shard: formatShardName(start),
    start,
    end: getShardEnd(table.shards, index),
    node: getNodeName(owner),
    callsPerSecond: callRates.shardLoads[index]!,
    costMsPerSecond: costs.shardLoads[index]!,
  }));
  const findShard = (keyHash: number) => shards[findShardIndex(shards, keyHash)]!;
  const routers = liveMembers
    .filter((member) => member.role === "router")
    .map(({ name, incarnation }) => ({ name, report: reports.get(incarnation) }));

  const load = computeClusterLoad({ nodes, routers, shards, findShard, costModel });
  const keysByNode = Map.groupBy(costs.hotKeys, ({ keyHash }) => findShard(keyHash).node);
  // Transactions pass through these system entities in batches, and only their participants can be the bottleneck.
  const entities = load.entities.filter(({ type }) => type !== TRANSACTION_TYPE);
  const findings = diagnoseLoad(
    { ...load, entities },
    {
      isPaused: table.paused === true,
      isIsolated: (keyHash) => findShard(keyHash).end - findShard(keyHash).start === 1,
      getHeaviestKeyCost: (nodeName) =>
        Math.max(0, ...(keysByNode.get(nodeName) ?? []).map((key) => key.load)),
      idleCost: costModel.idleCost,
    },
  );
  const lastJoinedAt = Math.max(0, ...table.nodes.map((node) => node.joinedAt ?? 0));
  return {
    load,
    costModel,
    shards,
    findings: [...findings, ...diagnoseBursts(bursts, wallNow, lastJoinedAt)],
    desiredNodes: computeDesiredNodeCount(table.shards, costs),
  };
}

/** Resolves within about 2 s even if the cluster store is down. */
export async function readClusterSnapshot(
  { runtime, store, healthMonitor }: AdminContext,
  window: WindowName = "recent",
): Promise<ClusterSnapshot> {
  const { table, liveMembers, evidence, result } = await healthMonitor.observe(() =>
    Promise.all([readReports(store, window), readBursts(store)]),
  );
  // A store that accepts only reads has the reports from before its outage.
  const [allReports = [], bursts = []] = (evidence.clusterStoreFailure === undefined && result) || [];
  const liveIncarnations = new Set(liveMembers.map((member) => member.incarnation));
  const reports = new Map([...allReports].filter(([incarnation]) => liveIncarnations.has(incarnation)));
  const analysis = table && analyzeLoad(table, { liveMembers, reports }, bursts, runtime.wallNow());
  const health = computeHealth(evidence, analysis?.findings);
  const isServing = health.state !== "down" && health.state !== "unknown";
  return {
    table,
    liveMembers,
    reports,
    load: analysis?.load,
    costModel: analysis?.costModel,
    shards: analysis?.shards ?? [],
    desiredNodes: analysis && isServing ? analysis.desiredNodes : null,
    health: { ...health, findings: health.findings.slice(0, MAX_FINDINGS) },
  };
}
