/** Diagnoses the cluster's load. Each cause is reported once, at the narrowest scope that explains it. */
import { sumBy } from "../core/collections/sum.ts";
import type { ClusterLoad, EntityRow, KeyRow, NodeRow, ProcessRow, ShardRow } from "./cluster-load.ts";
import {
  createContendedEntityFinding,
  createHotEntityFinding,
  createHotShardFinding,
  createOverloadedNodeFinding,
  createSaturatedRouterFinding,
  createSkewedKeyFinding,
  createSlowEntityFinding,
  type Finding,
} from "./finding-text.ts";
import { isSlowEntity, MIN_LOCK_QUEUE } from "./load-report.ts";

/** Nothing is hot below this many calls per second. */
const MIN_HOT_RATE = 50;
/** With fewer active entities than this, an uneven distribution is expected. */
const MIN_ACTIVE_ENTITIES = 20;
/** An outlier has this many times the rate of the mean entity or key, or of the mean range of the same width. */
const OUTLIER_RATIO = 5;
/** These 3 are fractions of the mean node's call rate. */
const HOT_ENTITY_SHARE = 0.1;
const HOT_KEY_OR_SHARD_SHARE = 0.25;
const DOMINANT_SHARE = 1.2;
/** Transactions also queue, less, on the entities that are locked together with a contended one. */
const MIN_SHARE_OF_LONGEST_LOCK_QUEUE = 0.25;
const MIN_ENTITIES_PER_SKEWED_KEY = 8;
/** An imbalanced node has this many times its fair share. */
const IMBALANCE_RATIO = 1.5;
const SATURATION = { busy: 0.9, nodeWaitMs: 50, routerWaitMs: 20, shedShare: 0.01 };

export interface PlacementState {
  isPaused: boolean;
  /** Whether the shard that contains `keyHash` contains no other hash. */
  isIsolated: (keyHash: number) => boolean;
  /** Both are in ms per second. See `CostModel` for `idleCost`. */
  getHeaviestKeyCost: (nodeName: string) => number;
  idleCost: number;
}

const sumRates = (rows: readonly { callsPerSecond: number }[]) => sumBy(rows, (row) => row.callsPerSecond);
const isHotRate = (rate: number, ...thresholds: number[]) => rate >= Math.max(MIN_HOT_RATE, ...thresholds);
const isShedding = (shedPerSecond: number, callsPerSecond: number) =>
  shedPerSecond >= 1 && shedPerSecond > SATURATION.shedShare * callsPerSecond;
const isSaturatedRouter = ({ busy, waitP50Ms, callsPerSecond }: ProcessRow) =>
  busy >= SATURATION.busy && waitP50Ms >= SATURATION.routerWaitMs && isHotRate(callsPerSecond);

/** Returns the findings that delay or shed calls first. */
export function diagnoseLoad(load: ClusterLoad, placement: PlacementState): Finding[] {
  const { isPaused, isIsolated, getHeaviestKeyCost, idleCost } = placement;
  const { callsPerSecond: totalRate, activeEntities, entities, keys, shards, nodes, routers } = load;
  const meanNodeRate = totalRate / Math.max(1, nodes.filter((node) => node.dueShare > 0).length);
  const hasManyEntities = activeEntities >= MIN_ACTIVE_ENTITIES;
  const isDominant = (rate: number) =>
    isHotRate(rate, DOMINANT_SHARE * Math.min(meanNodeRate, totalRate / 2));

  const isHotEntity = ({ callsPerSecond: rate, overlap, shedPerSecond }: EntityRow) => {
    const isOutlier =
      hasManyEntities &&
      isHotRate(rate, HOT_ENTITY_SHARE * meanNodeRate, (OUTLIER_RATIO * totalRate) / activeEntities);
    return isOutlier || (isDominant(rate) && overlap >= 0.5) || isShedding(shedPerSecond, rate);
  };
  const slowEntities = entities.filter(isSlowEntity);
  const otherEntities = entities.filter((entity) => !isSlowEntity(entity));
  const longestLockQueue = Math.max(0, ...entities.map(({ lockQueue = 0 }) => lockQueue));
  const isContendedEntity = ({ lockQueue = 0 }: EntityRow) =>
    lockQueue >= Math.max(MIN_LOCK_QUEUE, MIN_SHARE_OF_LONGEST_LOCK_QUEUE * longestLockQueue);
  const contendedEntities = otherEntities.filter(isContendedEntity);
  const hotEntities = otherEntities.filter((entity) => !isContendedEntity(entity) && isHotEntity(entity));
  const reportedEntities = [...slowEntities, ...contendedEntities, ...hotEntities];

  const isSkewedKey = (key: KeyRow) => {
    const unreportedRate =
      key.callsPerSecond - sumRates(reportedEntities.filter((entity) => entity.point === key.point));
    const otherKeys = keys.filter((other) => other !== key);
    const isOutlier =
      otherKeys.length > 0 &&
      isHotRate(
        unreportedRate,
        HOT_KEY_OR_SHARD_SHARE * meanNodeRate,
        (OUTLIER_RATIO * sumRates(otherKeys)) / otherKeys.length,
      );
    return key.entities >= MIN_ENTITIES_PER_SKEWED_KEY && (isOutlier || isDominant(unreportedRate));
  };

  const isHotShard = ({ shard, callsPerSecond: rate, ringShare }: ShardRow) => {
    const heaviestKeyRate = keys.find((key) => key.shard === shard)?.callsPerSecond ?? 0;
    return (
      isHotRate(rate, HOT_KEY_OR_SHARD_SHARE * meanNodeRate, OUTLIER_RATIO * ringShare * totalRate) &&
      heaviestKeyRate <= rate / 4
    );
  };

  const diagnoseNode = (node: NodeRow) => {
    const fairCost = node.dueShare * load.costMsPerSecond;
    // No move can reduce a node's cost below that of its heaviest key.
    const reachableCost = Math.max(fairCost, getHeaviestKeyCost(node.name));
    const isImbalanced =
      hasManyEntities &&
      fairCost > 0 &&
      node.sustainedCostMsPerSecond >= IMBALANCE_RATIO * reachableCost + idleCost;
    const nodeEntities = reportedEntities.filter((entity) => entity.node === node.name);
    const isQueueing = node.busy >= SATURATION.busy && node.waitP50Ms >= SATURATION.nodeWaitMs;
    const isExplainedByEntities = sumRates(nodeEntities) >= node.callsPerSecond / 2;
    const unreportedShedRate = node.shedPerSecond - sumBy(nodeEntities, (entity) => entity.shedPerSecond);
    const isSaturated =
      (isQueueing && !isExplainedByEntities) || isShedding(unreportedShedRate, node.callsPerSecond);
    return isImbalanced || isSaturated ? createOverloadedNodeFinding(node, isImbalanced, isPaused) : [];
  };

  return [
    ...slowEntities.map(createSlowEntityFinding),
    ...contendedEntities.map(createContendedEntityFinding),
    ...hotEntities.map((entity) => createHotEntityFinding(entity, isIsolated(entity.point))),
    ...keys.filter(isSkewedKey).map(createSkewedKeyFinding),
    ...shards.filter(isHotShard).map((shard) => createHotShardFinding(shard, isPaused)),
    ...nodes.flatMap(diagnoseNode),
    ...routers.filter(isSaturatedRouter).map(createSaturatedRouterFinding),
  ];
}
