import type { Lease } from "../../cluster/membership/lease.ts";
import type { ShardTable } from "../../placement/shard-table.ts";

/** Follows the membership of this node and of the others, for a feature that outlives an incarnation. */
export interface MembershipObserver {
  /** Called for each incarnation of this node, before it is assigned any shard. */
  onJoined(lease: Lease, nodeName: string): void;
  /** Called for each new table. The node serves by it only after the result has resolved. It never rejects. */
  inspectTable(table: ShardTable): Promise<unknown> | undefined;
}

export const noMembershipObserver: MembershipObserver = { onJoined() {}, inspectTable: () => undefined };
