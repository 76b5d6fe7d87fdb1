/**
 * The handoff protocol, which moves a shard from its owner to a target node so that they never serve it at once.
 *
 * Nodes exchange no messages for it. They read the shard table, and acknowledge through `ackedTableVersion` in their
 * member record: "I have seen this version, and deactivated every entity that it does not let me serve".
 *
 * 1. Offer. A "move" step sets `shard.handoff` (placement/steps.ts). The owner continues to serve.
 * 2. Accept. The target acknowledges `offeredAtVersion`, which shows that it is alive.
 * 3. Fence. The coordinator sets `fencedAtVersion` (`advanceHandoff`). No node serves the shard now, and callers
 *    buffer its calls (rpc/routing/shard-dispatcher.ts).
 * 4. Release. The owner gives running commands 1 s to end, deactivates the shard's entities, and then acknowledges
 *    `fencedAtVersion` (shard-node/node/shard-ownership.ts).
 * 5. Assign. The coordinator makes the target the owner and clears `handoff` (`advanceHandoff`). Callers send their
 *    buffered calls to it, and it loads each entity from the store.
 *
 *   stable ──1──▶ offered ──2, 3──▶ fenced ──4──▶ released ──5──▶ stable
 *                    ▲                               │
 *                    └───────────────────────────────┘  the target failed or changed, and no new one has accepted
 *
 *   any state ──the owner is evicted or leaves──▶ orphaned ──▶ stable, owned by the target or unowned
 *
 * Safety: a shard leaves its owner only when it is released or orphaned. The owner of an orphaned shard has no valid
 * lease (membership/lease.ts). Availability: step 2 precedes step 3, so a handoff to a dead node delays no call.
 */
import {
  type Handoff,
  isAssignable,
  type Shard,
  type ShardTable,
  type TableNode,
} from "../../placement/shard-table.ts";
import type { LiveNodes } from "../membership/member-records.ts";

/** Not stored: `getShardState` derives it from the shard and the member records. */
type ShardState =
  /** No handoff is in progress. The shard may be unowned. */
  | { kind: "stable" }
  | { kind: "offered" | "fenced" | "released"; handoff: Handoff }
  /** The owner has no member record. */
  | { kind: "orphaned" };

/** Incarnations of the nodes that may be assigned shards. Never contains null. */
type AssignableNodes = ReadonlySet<string | null>;

export function getAssignableNodes(nodes: readonly TableNode[]): Set<string> {
  return new Set(nodes.filter(isAssignable).map((node) => node.incarnation));
}

function hasAcked(liveNodes: LiveNodes, incarnation: string | null, tableVersion: number): boolean {
  const node = incarnation === null ? undefined : liveNodes.get(incarnation);
  return node !== undefined && node.ackedTableVersion >= tableVersion;
}

function isAccepted(handoff: Handoff, liveNodes: LiveNodes, assignableNodes: AssignableNodes): boolean {
  return assignableNodes.has(handoff.to) && hasAcked(liveNodes, handoff.to, handoff.offeredAtVersion);
}

function getShardState({ owner, handoff }: Shard, liveNodes: LiveNodes): ShardState {
  if (owner !== null && !liveNodes.has(owner)) return { kind: "orphaned" };
  if (!handoff) return { kind: "stable" };
  if (handoff.fencedAtVersion === undefined) return { kind: "offered", handoff };
  return { kind: hasAcked(liveNodes, owner, handoff.fencedAtVersion) ? "released" : "fenced", handoff };
}

function assignShard(shard: Shard, owner: string | null): Shard {
  const { handoff: _, ...stableShard } = shard;
  return { ...stableShard, owner };
}

function unfenceShard(shard: Shard, handoff: Handoff): Shard {
  const { fencedAtVersion: _, ...offeredHandoff } = handoff;
  return { ...shard, handoff: offeredHandoff };
}

/**
 * Applies at most 1 transition, and returns `shard` itself if there is none. `tableVersion` is the version being
 * written. The caller must have confirmed that an owner missing from `liveNodes` has no member record.
 */
export function advanceHandoff(
  shard: Shard,
  tableVersion: number,
  liveNodes: LiveNodes,
  assignableNodes: AssignableNodes,
): Shard {
  const state = getShardState(shard, liveNodes);
  // A target that is no longer assignable becomes null, and the planner then chooses another.
  const target = shard.handoff && assignableNodes.has(shard.handoff.to) ? shard.handoff.to : null;
  if (state.kind === "stable") return shard;
  if (state.kind === "orphaned") return assignShard(shard, target);

  const handoff = { ...state.handoff, to: target };
  // No node has to accept if the last node is stopping, or if the handoff was redirected back to the owner.
  const canProceed =
    assignableNodes.size === 0 || target === shard.owner || isAccepted(handoff, liveNodes, assignableNodes);
  const waitingShard = target === state.handoff.to ? shard : { ...shard, handoff };
  switch (state.kind) {
    case "offered":
      return canProceed ? { ...shard, handoff: { ...handoff, fencedAtVersion: tableVersion } } : waitingShard;
    case "fenced":
      return waitingShard;
    case "released":
      return canProceed ? assignShard(shard, target) : unfenceShard(shard, handoff);
  }
}

/** Applies only step 5, which buffered calls are waiting for. Returns undefined if no shard is ready for it. */
export function completeHandoffs(table: ShardTable, liveNodes: LiveNodes): ShardTable | undefined {
  const assignableNodes = getAssignableNodes(table.nodes);
  const shards = table.shards.map((shard) => {
    const state = getShardState(shard, liveNodes);
    const isReady = state.kind === "released" && isAccepted(state.handoff, liveNodes, assignableNodes);
    return isReady ? assignShard(shard, state.handoff.to) : shard;
  });
  return shards.some((shard, index) => shard !== table.shards[index]) ? { ...table, shards } : undefined;
}
