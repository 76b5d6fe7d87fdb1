/**
 * Every node runs a `Coordinator`, which polls the member records and evicts expired members. The oldest node (rank 0)
 * also reconciles the shard table with them (reconcile-table.ts, handoff.ts) and rebalances it (rebalancer.ts).
 *
 * Leadership only avoids conflicts. Every write is a compare-and-set, so 2 nodes that both have rank 0 are safe.
 */
import { getBackoffMs } from "../../core/jitter.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { createErrorLogger, type Log, type Runtime } from "../../core/runtime.ts";
import type { ShardTable } from "../../placement/shard-table.ts";
import { isWarmingUp } from "../../placement/slow-start.ts";
import type { Store } from "../../store/store.ts";
import { FailureDetector } from "../membership/failure-detector.ts";
import type { Lease } from "../membership/lease.ts";
import {
  getLiveNodes,
  getMemberKey,
  hasMemberRecord,
  listMembers,
  type LiveNodes,
  type Member,
} from "../membership/member-records.ts";
import { selectStandbyNodes } from "../membership/standby-nodes.ts";
import type { ShardTableCache } from "../shard-table-cache.ts";
import { completeHandoffs } from "./handoff.ts";
import { recordHistory } from "./history.ts";
import { Rebalancer } from "./rebalancer.ts";
import { reconcileTable, sortByJoinOrder } from "./reconcile-table.ts";
import { type TableUpdate, tryTableUpdate } from "./table-update.ts";

/** The leader and its standbys poll at the fast interval. */
const ROUND_INTERVAL_MS = { handoff: 20, fast: 150, slow: 1000 };
const INITIAL_CONFLICT_DELAY_MS = 5;
/** The time that a new node gets to load each batch of its shards. */
const WARM_UP_ROUND_MS = 1000;

const hasHandoff = (table: ShardTable) => table.shards.some((shard) => shard.handoff);

export class Coordinator {
  /** This node's index in join order. 0 is the leader. */
  rank = Infinity;
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly log: Log;
  private readonly tableCache: ShardTableCache;
  private readonly lease: Lease;
  private readonly failureDetector = new FailureDetector();
  private readonly roundTask: PeriodicTask;
  private readonly rebalancer: Rebalancer;
  private isStandby = false;
  private consecutiveConflictCount = 0;
  /** Reset by each warm-up round, and while a handoff is in progress or no node is warming up. */
  private warmUpRoundStartedAt = -Infinity;
  /** Rounds do not await history writes, because buffered calls wait for rounds. */
  private historyWrites: Promise<void> | undefined;

  constructor(runtime: Runtime, store: Store, log: Log, tableCache: ShardTableCache, lease: Lease) {
    this.runtime = runtime;
    this.store = store;
    this.log = log;
    this.tableCache = tableCache;
    this.lease = lease;
    this.roundTask = new PeriodicTask(
      runtime,
      () => this.getRoundIntervalMs(),
      () => this.runRound(),
      createErrorLogger(log, "debug", "a coordinator round failed"),
    );
    this.rebalancer = new Rebalancer({ runtime, store, log }, tableCache, {
      isLeader: () => this.rank === 0,
      onSample: () => this.runSoon(),
    });
  }

  runSoon(): void {
    this.roundTask.runSoon();
  }

  async stop(): Promise<void> {
    await Promise.all([this.roundTask.stop(), this.rebalancer.stop()]);
    await this.historyWrites;
  }

  private getRoundIntervalMs(): number {
    const { table } = this.tableCache;
    if (this.consecutiveConflictCount > 0)
      return getBackoffMs(
        this.runtime,
        this.consecutiveConflictCount,
        INITIAL_CONFLICT_DELAY_MS,
        ROUND_INTERVAL_MS.fast,
      );
    if (this.rank === 0 && table && hasHandoff(table)) return ROUND_INTERVAL_MS.handoff;
    const isInTable = table?.nodes.some((node) => node.incarnation === this.lease.incarnation);
    return this.rank === 0 || this.isStandby || !isInTable ? ROUND_INTERVAL_MS.fast : ROUND_INTERVAL_MS.slow;
  }

  private async runRound(): Promise<void> {
    // The table is captured before the members are read. In the other order, a node that joined in between and was
    // assigned shards by another leader would appear evicted, and its shards would be reassigned while it serves them.
    const { isSettled, update } = await tryTableUpdate(this.tableCache, async (table) => {
      const liveNodes = getLiveNodes(await this.evictExpiredMembers());
      const joinOrder = sortByJoinOrder(table, liveNodes);
      const rank = joinOrder.indexOf(this.lease.incarnation);
      this.isStandby = selectStandbyNodes(joinOrder, liveNodes).includes(this.lease.incarnation);
      this.rank = rank < 0 ? Infinity : rank;
      if (rank === 0)
        return (await this.areMissingNodesRemoved(table, liveNodes))
          ? this.planUpdate(table, liveNodes)
          : undefined;
      // If the leader fails during a handoff between 2 other nodes, buffered calls must not wait for its eviction.
      const nextTable = this.isStandby ? completeHandoffs(table, liveNodes) : undefined;
      return nextTable && { table: nextTable, steps: [], causes: [] };
    });
    this.consecutiveConflictCount = isSettled ? 0 : this.consecutiveConflictCount + 1;
    if (!isSettled || !update) return;
    const { runtime, store, log } = this;
    const historyWrite = recordHistory({ runtime, store, log }, update);
    this.historyWrites = Promise.all([this.historyWrites, historyWrite]).then(() => {});
  }

  private planUpdate(table: ShardTable, liveNodes: LiveNodes): TableUpdate | undefined {
    const { rebalancer, runtime, failureDetector, lease } = this;
    const now = runtime.now();
    if (!isWarmingUp(table) || hasHandoff(table)) this.warmUpRoundStartedAt = now;
    // Optional moves are deferred while a node is suspected: a handler that awaits it would delay a shard's release.
    const hasSuspectedNode = liveNodes
      .values()
      .some((node) => failureDetector.isSuspected(node, lease.getHealthyTimeMs()));
    const isWarmUpDue = !hasSuspectedNode && now - this.warmUpRoundStartedAt >= WARM_UP_ROUND_MS;
    if (isWarmUpDue) this.warmUpRoundStartedAt = now;
    const update = reconcileTable(
      table,
      liveNodes,
      runtime.wallNow(),
      () => rebalancer.getRingLoad(table),
      isWarmUpDue,
    );
    return update ?? (hasSuspectedNode || isWarmingUp(table) ? undefined : rebalancer.planUpdate(table));
  }

  /** Returns the remaining members. */
  private async evictExpiredMembers(): Promise<Member[]> {
    const members = await listMembers(this.store);
    const expiredMembers = this.failureDetector.observe(members, this.lease.getHealthyTimeMs());
    const evictedMembers = new Set(await Promise.all(expiredMembers.map((member) => this.tryEvict(member))));
    return members.filter((member) => !evictedMembers.has(member));
  }

  /** Returns `member` if it was evicted. The compare-and-set fails if it has renewed since it was read. */
  private async tryEvict(member: Member): Promise<Member | undefined> {
    const { incarnation, revision, role } = member;
    if (incarnation === this.lease.incarnation) return undefined;
    if ((await this.store.remove(getMemberKey(incarnation), revision)).outcome !== "accepted")
      return undefined;
    if (role !== "joining")
      this.log.warn({ [role]: member.name, incarnation }, `evicted a ${role} whose lease expired`);
    if (member.isDamaged)
      this.log.warn({ incarnation }, "evicted an expired member whose record was damaged");
    return member;
  }

  /** A node missing from `liveNodes` may still be a member: the listing may be stale, or its record may be damaged. */
  private async areMissingNodesRemoved(table: ShardTable, liveNodes: LiveNodes): Promise<boolean> {
    const missingNodes = table.nodes.filter((node) => !liveNodes.has(node.incarnation));
    const hasRecord = await Promise.all(
      missingNodes.map((node) => hasMemberRecord(this.store, "get", node.incarnation)),
    );
    return !hasRecord.includes(true);
  }
}
