/** Builds each kind of load finding, with its `cause` and `remedy` sentences. The field names are public JSON. */
import { encodeId, type EntityId, formatEntityLabel } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import type { EntityRow, KeyRow, NodeRow, ProcessRow, ShardRow } from "./cluster-load.ts";
import { formatInteger, formatWholePercent } from "./format.ts";

export type Finding = { cause: string; remedy: string } & (
  | {
      kind: "hot-entity";
      type: string;
      id: EntityId;
      node: string | null;
      traffic: "read-heavy" | "write-heavy";
    }
  | { kind: "slow-entity" | "contended-entity"; type: string; id: EntityId; node: string | null }
  | { kind: "skewed-shard-key"; shardKey: string; node: string | null }
  | { kind: "hot-shard"; shard: string; node: string | null }
  | { kind: "overloaded-node"; node: string }
  | { kind: "saturated-router"; router: string }
);

const formatLabel = ({ type, id }: EntityRow) => formatEntityLabel(type, encodeId(id));
const describeCallRate = ({ callsPerSecond, share }: { callsPerSecond: number; share: number }) =>
  `receives ${formatInteger(callsPerSecond)} calls per second (${formatWholePercent(share)} of the cluster's)`;
const describeShedding = ({ shedPerSecond }: { shedPerSecond: number }) =>
  shedPerSecond >= 1 ? `; ${formatInteger(shedPerSecond)} calls per second are shed` : "";
const describeRebalancing = (isPaused: boolean) =>
  isPaused ? "Automatic rebalancing is paused." : "Automatic rebalancing will balance the nodes.";

export function createSlowEntityFinding(entity: EntityRow): Finding {
  const { type, id, node, runMs, queued, waitP99Ms } = entity;
  return {
    kind: "slow-entity",
    type,
    id,
    node,
    cause:
      `${formatLabel(entity)} takes ${formatInteger(runMs)} ms per call, so its queue length is ` +
      `${formatInteger(queued)} and calls wait up to ${formatInteger(waitP99Ms)} ms${describeShedding(entity)}`,
    remedy:
      "Its commands run sequentially, so moving it will not help. Move the slow work out of the handler, or split the entity.",
  };
}

export function createContendedEntityFinding(entity: EntityRow): Finding {
  const { type, id, node, lockQueue = 0 } = entity;
  return {
    kind: "contended-entity",
    type,
    id,
    node,
    cause:
      `${formatLabel(entity)} is locked by transactions, and ${formatInteger(lockQueue)} calls wait for its lock ` +
      `on average${describeShedding(entity)}`,
    remedy:
      "Keep slow work out of the transactions that use it. If they only add to it, reach it with `ctx.send` instead, or split the entity.",
  };
}

export function createHotEntityFinding(entity: EntityRow, isIsolated: boolean): Finding {
  const { type, id, node, reads } = entity;
  const isReadHeavy = reads >= 0.5;
  const callMix = isReadHeavy
    ? `${formatWholePercent(reads)} are queries`
    : `${formatWholePercent(1 - reads)} are commands`;
  const writeRemedy = isIsolated
    ? "It is already isolated in its own shard. If it needs more than 1 node, split the aggregate into several entities."
    : "Give it its own shard with `shardling isolate`, or split the aggregate into several entities.";
  return {
    kind: "hot-entity",
    type,
    id,
    node,
    traffic: isReadHeavy ? "read-heavy" : "write-heavy",
    cause: `${formatLabel(entity)} ${describeCallRate(entity)}, of which ${callMix}${describeShedding(entity)}`,
    remedy: isReadHeavy
      ? "Declare `cache: { ttlMs }` on its queries, so that most reads are served from a cache."
      : writeRemedy,
  };
}

export function createSkewedKeyFinding(key: KeyRow): Finding {
  const { shardKey, node, entities } = key;
  return {
    kind: "skewed-shard-key",
    shardKey,
    node,
    cause: `shard key ${quote(shardKey)} ${describeCallRate(key)} for at least ${formatInteger(entities)} entities, which must be on the same node`,
    remedy:
      "No move can separate them. Define the type under a new name with a higher-cardinality shardKey; `shardling keys` compares candidates.",
  };
}

export function createHotShardFinding(row: ShardRow, isPaused: boolean): Finding {
  const { shard, node } = row;
  return {
    kind: "hot-shard",
    shard,
    node,
    cause: `shard ${shard} ${describeCallRate(row)}, spread over many keys`,
    remedy: `Split it with \`shardling split ${shard}\` and move one half. ${describeRebalancing(isPaused)}`,
  };
}

export function createOverloadedNodeFinding(
  node: NodeRow,
  isImbalanced: boolean,
  isPaused: boolean,
): Finding {
  const symptom = isImbalanced
    ? `${describeCallRate(node)} and has ${formatWholePercent(node.costShare)} of the cost, but its fair share is ${formatWholePercent(node.dueShare)}`
    : `is busy ${formatWholePercent(node.busy)} of the time, and calls are queued for ${formatInteger(node.waitP50Ms)} ms (p50)`;
  return {
    kind: "overloaded-node",
    node: node.name,
    cause: `node ${node.name} ${symptom}${describeShedding(node)}`,
    remedy: isImbalanced
      ? `Run \`shardling rebalance\`, and unpin the shards that do not need this node. ${describeRebalancing(isPaused)}`
      : "Add nodes, or lower this node's --weight.",
  };
}

export function createSaturatedRouterFinding({ name, busy, waitP50Ms, callsPerSecond }: ProcessRow): Finding {
  return {
    kind: "saturated-router",
    router: name,
    cause:
      `router ${name} is busy ${formatWholePercent(busy)} of the time at ${formatInteger(callsPerSecond)} calls ` +
      `per second, and its event loop delay is ${formatInteger(waitP50Ms)} ms (p50)`,
    remedy: "Start more routers and list them all in `connect`, or connect with `direct: true`.",
  };
}
