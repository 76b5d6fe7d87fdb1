/**
 * A node's part in a handoff (cluster/coordinator/handoff.ts has the whole protocol).
 *
 * An incarnation serves a key hash only while its table names it as the serving owner of that shard. When a table fences
 * shards, the incarnation deactivates their entities, and acknowledges that table's version only once all are gone.
 * The acknowledgement is the `ackedTableVersion` in its next lease renewal.
 */
import { findShard, getServingOwner, type Shard, type ShardTable } from "../../placement/shard-table.ts";
import type { Activation } from "../activation/activation.ts";

type OwnedActivation = Pick<Activation, "entity" | "deactivateForHandoff">;

/** The activations that one table fenced and that are still deactivating. */
interface DeactivatingGroup {
  /** The last table version by which they could be served. */
  readonly servedAtVersion: number;
  readonly activations: Set<OwnedActivation>;
}

export class ShardOwnership {
  ackedTableVersion = 0;
  /** The table by which it serves. Only `applyTable` and `close` set it. */
  table: ShardTable | undefined;
  private readonly incarnationId: string;
  private readonly activations: { values(): Iterable<OwnedActivation> };
  private readonly renewLease: () => void;
  /** Oldest first, so that a later group never delays the acknowledgement of an earlier one. */
  private deactivatingGroups: DeactivatingGroup[] = [];
  /** The last version that was acknowledged at once, because a handoff waited for it. Others wait for a routine renewal. */
  private lastEagerAckVersion = 0;

  constructor(incarnationId: string, activations: ShardOwnership["activations"], renewLease: () => void) {
    this.incarnationId = incarnationId;
    this.activations = activations;
    this.renewLease = renewLease;
  }

  get tableVersion(): number {
    return this.table?.version ?? 0;
  }

  isServing(keyHash: number): boolean {
    return this.table !== undefined && getServingOwner(findShard(this.table, keyHash)) === this.incarnationId;
  }

  /** Returns true if `table` fences any shard of this incarnation. */
  applyTable(table: ShardTable): boolean {
    const servedAtVersion = this.tableVersion;
    this.table = table;
    // A shard is never reassigned without being fenced first, except after an eviction, when the lease has expired.
    const hasFencedShards = table.shards.some((shard) => this.isFencedAfter(servedAtVersion, shard));
    if (hasFencedShards) {
      const fenced = [...this.activations.values()].filter(({ entity }) => !this.isServing(entity.keyHash));
      if (fenced.length > 0) this.deactivatingGroups.push({ servedAtVersion, activations: new Set(fenced) });
      for (const activation of fenced) activation.deactivateForHandoff();
    }
    this.acknowledgeTable();
    return hasFencedShards;
  }

  onDeactivated(activation: OwnedActivation): void {
    let hasGroupEnded = false;
    for (const { activations } of this.deactivatingGroups)
      if (activations.delete(activation) && activations.size === 0) hasGroupEnded = true;
    if (!hasGroupEnded) return;
    this.deactivatingGroups = this.deactivatingGroups.filter(({ activations }) => activations.size > 0);
    this.acknowledgeTable();
  }

  /** Serves and acknowledges nothing more. */
  close(): void {
    this.table = undefined;
  }

  private acknowledgeTable(): void {
    const { table, lastEagerAckVersion } = this;
    if (!table) return;
    this.ackedTableVersion = this.deactivatingGroups[0]?.servedAtVersion ?? table.version;
    const awaitsAck = (shard: Shard) =>
      this.isFencedAfter(lastEagerAckVersion, shard) || this.isOfferedAfter(lastEagerAckVersion, shard);
    if (this.ackedTableVersion <= lastEagerAckVersion || !table.shards.some(awaitsAck)) return;
    this.lastEagerAckVersion = this.ackedTableVersion;
    this.renewLease();
  }

  private isFencedAfter(version: number, { owner, handoff }: Shard): boolean {
    return owner === this.incarnationId && (handoff?.fencedAtVersion ?? 0) > version;
  }

  private isOfferedAfter(version: number, { handoff }: Shard): boolean {
    return handoff?.to === this.incarnationId && handoff.offeredAtVersion > version;
  }
}
