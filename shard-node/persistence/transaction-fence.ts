/**
 * Keeps a transaction's delayed commit from changing a record that a new owner has already read. That owner would serve
 * the old state, while the other participants show the new one.
 *
 * Every commit checks the revision of 1 key, which its coordinator read before each participant confirmed its lease. A
 * node that has gained a shard removes the key before it reads a record. So the commit precedes that read, or conflicts.
 */
import { findShard, getServingOwner, type Shard, type ShardTable } from "../../placement/shard-table.ts";
import { readText } from "../../store/access/read-record.ts";
import { ABSENT, type Operation, type Revision, type Store } from "../../store/store.ts";
import { assertNotUnknown } from "../../store/write-result.ts";

export const TRANSACTION_FENCE_KEY = "state/transaction-fence";

export class TransactionFence {
  private readonly store: Store;
  private readonly incarnationId: string;
  private table: ShardTable | undefined;
  /** "required" until a removal has started, and undefined once it has completed. */
  private removal: Promise<void> | "required" | undefined;
  private knownRevision: Revision = ABSENT;

  constructor(store: Store, incarnationId: string) {
    this.store = store;
    this.incarnationId = incarnationId;
  }

  applyTable(table: ShardTable): void {
    const previous = this.table;
    this.table = table;
    const isServed = (source: ShardTable | undefined, { start }: Shard) =>
      source !== undefined && getServingOwner(findShard(source, start)) === this.incarnationId;
    const isGained = (shard: Shard) => isServed(table, shard) && !isServed(previous, shard);
    if (table.shards.some(isGained) || previous?.shards.some(isGained)) this.requireRemoval();
  }

  /** For a record that was unloaded, here or on another node, while a transaction's write of it may be in flight. */
  requireRemoval(): void {
    this.removal = "required";
  }

  /** Call it before reading a record. Returns a promise if the read must wait, which rejects if the store fails. */
  fenceEarlierCommits(): Promise<void> | undefined {
    if (this.removal !== "required") return this.removal;
    const removal: Promise<void> = this.removeKey().then(
      () => {
        if (this.removal === removal) this.removal = undefined;
      },
      (error: unknown) => {
        this.requireRemoval();
        throw error;
      },
    );
    return (this.removal = removal);
  }

  /** Returns the operation that a commit must include. Call it before any participant prepares its write. */
  async getCheck(): Promise<Operation> {
    let revision = this.knownRevision;
    while (revision === ABSENT) {
      ({ revision } = await readText(this.store, "get", TRANSACTION_FENCE_KEY));
      if (revision !== ABSENT) break;
      const result = await this.store.put(TRANSACTION_FENCE_KEY, "{}", ABSENT);
      assertNotUnknown(result);
      if (result.outcome === "accepted") ({ revision } = result);
    }
    this.knownRevision = revision;
    return { kind: "check", key: TRANSACTION_FENCE_KEY, expected: revision };
  }

  /** After a commit has failed, possibly because another node removed the key. */
  forgetRevision(): void {
    this.knownRevision = ABSENT;
  }

  /** A conflict means that another node has removed it since the read, which has the same effect. */
  private async removeKey(): Promise<void> {
    const { revision } = await readText(this.store, "get", TRANSACTION_FENCE_KEY);
    if (revision !== ABSENT) assertNotUnknown(await this.store.remove(TRANSACTION_FENCE_KEY, revision));
    this.forgetRevision();
  }
}
