/**
 * The shard table assigns each shard, a range of key hashes, to an incarnation of a node. Tables are immutable, and
 * every stored change increments `version`. cluster/coordinator/handoff.ts describes the states of a shard.
 */
import type { IndexCatalog } from "./index-catalog.ts";
import { findShardIndex, RING_SIZE } from "./ring.ts";
import type { TypeCatalog } from "./type-catalog.ts";

const INITIAL_SHARD_COUNT = 256;
export const INITIAL_SHARD_WIDTH = RING_SIZE / INITIAL_SHARD_COUNT;
export const MAX_SHARDS = 16_384;

export interface TableNode {
  /** Unique for each join, so that no assignment survives an eviction. */
  incarnation: string;
  name: string;
  address: string;
  /** The node's fair share is its weight divided by the sum of the active nodes' weights. */
  weight: number;
  /** "draining" while it shuts down, or after an operator has drained it. */
  state: "active" | "draining";
  /**
   * Another active node hosts a strict superset of its types and state versions. This node may be unable to read that
   * node's records, so it is assigned no shards.
   */
  outdated?: true;
  /** The coordinator's wall-clock time. Only heuristics depend on it. */
  joinedAt?: number;
  /** The number of completed slow-start rounds. Unset once the node has its full share. */
  warmUpRound?: number;
}

/** A move in progress. */
export interface Handoff {
  /** The target's incarnation. */
  to: string | null;
  /** The table version that started the handoff. A change of target does not reset it. */
  startedAtVersion: number;
  /** The table version that `to` must acknowledge before the shard is fenced or transferred. */
  offeredAtVersion: number;
  /** The table version that the owner must acknowledge before any node serves the shard again. */
  fencedAtVersion?: number;
}

export interface Shard {
  start: number;
  /** An incarnation. */
  owner: string | null;
  handoff?: Handoff;
  /** The node that an operator pinned it to. A name rather than an incarnation, so that the pin survives a restart. */
  pin?: string;
  /** An operator split it from the preceding shard, so the planner must not merge them. */
  isManualSplit?: true;
}

export interface ShardTable {
  /** Distinguishes this cluster from an earlier one at the same address, whose versions are not comparable. */
  cluster: string;
  version: number;
  types: TypeCatalog;
  /** In join order. */
  nodes: readonly TableNode[];
  shards: readonly Shard[];
  /** The nodes that an operator has drained. Names rather than incarnations, so that a drain survives a restart. */
  drained?: readonly string[];
  /** The hosts and zones whose nodes an operator has drained. */
  drainedHosts?: readonly string[];
  drainedZones?: readonly string[];
  /** An operator has paused automatic rebalancing. */
  paused?: boolean;
  indexes?: IndexCatalog | undefined;
}

export function createEmptyTable(cluster: string): ShardTable {
  const shards = Array.from({ length: INITIAL_SHARD_COUNT }, (_, index) => ({
    start: index * INITIAL_SHARD_WIDTH,
    owner: null,
  }));
  return { cluster, version: 0, types: {}, nodes: [], shards };
}

export function findShard(table: ShardTable, keyHash: number): Shard {
  return table.shards[findShardIndex(table.shards, keyHash)]!;
}

/** Returns the incarnation that may serve the shard now, or null if the shard is unowned or fenced. */
export function getServingOwner(shard: Shard): string | null {
  return shard.handoff?.fencedAtVersion === undefined ? shard.owner : null;
}

/** Returns the incarnation that will own the shard after any handoff in progress. */
export function getTargetOwner(shard: Shard): string | null {
  return shard.handoff ? shard.handoff.to : shard.owner;
}

/** Whether shards may be assigned to the node. */
export function isAssignable(node: TableNode): boolean {
  return node.state === "active" && !node.outdated;
}

/** Whether `table` should replace `cached`. A table of a different cluster always does. */
export function isNewerTable(table: ShardTable, cached: ShardTable | undefined): boolean {
  return cached === undefined || table.cluster !== cached.cluster || table.version > cached.version;
}
