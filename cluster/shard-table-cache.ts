import { iterateAttempts } from "../core/retry.ts";
import { createErrorLogger, type Log, type Runtime } from "../core/runtime.ts";
import { createEmptyTable, isNewerTable, type ShardTable } from "../placement/shard-table.ts";
import type { TableSource } from "../rpc/routing/shard-dispatcher.ts";
import { DamageLog } from "../store/access/damage-log.ts";
import { decodeResult, type ReadResult, readText, unwrapResult } from "../store/access/read-record.ts";
import { WatchedKey } from "../store/access/watched-key.ts";
import { ABSENT, type Revision, type Store } from "../store/store.ts";
import { tableCodec } from "../placement/shard-table-codec.ts";
import { decodeTable, encodeTable, TABLE_KEY } from "./shard-table-record.ts";

const CONFLICT_BACKOFF = { initialDelayMs: 5, maxDelayMs: 1000 };

/** Returns the new table, or undefined to skip the write. `table.version` is already incremented. */
export type TableUpdater = (table: ShardTable) => ShardTable | undefined | Promise<ShardTable | undefined>;

/**
 * This process's copy of the shard table. It may be stale, its version never decreases, and it stays in use while the
 * stored table is damaged.
 */
export class ShardTableCache implements TableSource {
  table: ShardTable | undefined;
  /** The store revision of `table`. */
  private revision: Revision = ABSENT;
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly log: Log;
  private readonly damageLog: DamageLog;
  private readonly watchedKey: WatchedKey;
  private readonly listeners = new Set<(table: ShardTable) => void>();

  constructor(runtime: Runtime, store: Store, log: Log) {
    this.runtime = runtime;
    this.store = store;
    this.log = log;
    this.damageLog = new DamageLog(
      runtime,
      log,
      "the shard table is damaged; the last version read stays in use, and no shard can move until the record is restored",
    );
    this.watchedKey = new WatchedKey({
      runtime,
      store,
      key: TABLE_KEY,
      poll: () => this.poll(),
      onError: createErrorLogger(log, "debug", "could not read the shard table"),
    });
  }

  /** Returns a function that removes the listener. */
  onChange(listener: (table: ShardTable) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Polls the store now. The read may be stale or fail; the promise resolves in either case. */
  refresh(): Promise<void> {
    return this.watchedKey.refresh();
  }

  /** A linearizable read. Rejects if the store is unavailable or the table is damaged. */
  async readLatest(): Promise<ShardTable | undefined> {
    const result = await this.readIfChanged("get");
    this.setTable(unwrapResult(result), result.revision);
    return this.table;
  }

  /**
   * 1 compare-and-set against the revision that was cached before `updater` ran. Returns false, after reading the
   * latest table, if the write conflicted or its outcome is unknown.
   */
  async tryUpdate(updater: TableUpdater): Promise<boolean> {
    const { table = createEmptyTable(this.runtime.createUniqueId()), revision } = this;
    const nextTable = await updater({ ...table, version: table.version + 1 });
    if (!nextTable) return true;
    const value = encodeTable(nextTable);
    // Decoded first, so that a table that no process could read is never stored.
    const decodedTable = decodeTable(value);
    const result = await this.store.put(TABLE_KEY, value, revision);
    if (result.outcome === "accepted") this.setTable(decodedTable, result.revision);
    else await this.readLatest();
    return result.outcome === "accepted";
  }

  /** Retries until a write is accepted. `updater` must be idempotent: a write with an unknown outcome may have committed. */
  async update(updater: TableUpdater): Promise<void> {
    await this.readLatest();
    for await (const _ of iterateAttempts(this.runtime, CONFLICT_BACKOFF))
      if (await this.tryUpdate(updater)) return;
  }

  close(): Promise<void> {
    this.listeners.clear();
    return this.watchedKey.close();
  }

  private async poll(): Promise<void> {
    const { value, revision, damage } = await this.readIfChanged("peek");
    if (!damage) this.setTable(value, revision);
    else if (this.table && revision === this.revision) await this.restoreStoredTable();
  }

  /** Skips decoding, and returns no value, if the stored table is at the cached revision. */
  private async readIfChanged(method: "get" | "peek"): Promise<ReadResult<ShardTable>> {
    const { value, ...result } = await readText(this.store, method, TABLE_KEY);
    if (result.revision === this.revision && !result.damage) return result;
    const decoded = decodeResult(tableCodec, { ...result, value });
    if (decoded.damage) this.damageLog.recordDamage(decoded.damage);
    return decoded;
  }

  /**
   * Revisions never repeat, so a damaged record at the cached revision held the cached table, and the compare-and-set
   * fails if a newer version exists. At any other revision a node may have acted on a newer version, so it is unsafe.
   */
  private async restoreStoredTable(): Promise<void> {
    if (!(await this.tryUpdate((table) => table))) return;
    this.log.info(
      { tableVersion: this.table?.version },
      "restored the damaged shard table from this process's copy",
    );
  }

  /** Ignores a `table` that is not newer than the cached one. */
  private setTable(table: ShardTable | undefined, revision: Revision): void {
    if (!table || !isNewerTable(table, this.table)) return;
    this.table = table;
    this.revision = revision;
    for (const listener of this.listeners) listener(table);
  }
}
