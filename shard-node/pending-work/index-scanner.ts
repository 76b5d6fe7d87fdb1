import { getErrorMessage } from "../../core/errors.ts";
import { applyJitter } from "../../core/jitter.ts";
import { retryWithBackoff } from "../../core/retry.ts";
import { type Log, type Runtime, type Timer, yieldToEventLoop } from "../../core/runtime.ts";
import { findShardIndex, getShardEnd } from "../../placement/ring.ts";
import { getServingOwner, type ShardTable } from "../../placement/shard-table.ts";
import { getEntityKeyHash, type TypeCatalog } from "../../placement/type-catalog.ts";
import { decodeEntityRecord } from "../../store/records/entity-record.ts";
import { PENDING_WORK_INDEX_PREFIX, RECORD_PREFIX } from "../../store/records/keys.ts";
import {
  decodeIndexEntry,
  getIndexBucket,
  getIndexBucketPrefix,
  type IndexEntry,
  NEVER,
} from "../../store/records/pending-work-index.ts";
import { decodeKeySegment, type Page, type Store } from "../../store/store.ts";
import { HORIZON_MS } from "./wakeup-queue.ts";

/** For more buckets than this, 1 listing of the whole index is cheaper. */
const MAX_BUCKET_LISTINGS = 64;
const PAGE_SIZE = 1000;
/** A listing that may lag behind the previous owner's last writes is repeated once after this delay. */
const RESCAN_DELAY_MS = 10_000;
const MIN_FULL_SCAN_DELAY_MS = 5000;
const FAILURES_BEFORE_WARNING = 5;

/** Returns the index buckets with key hashes that `incarnation` serves in `table` and did not in `previousTable`. */
function findGainedBuckets(
  previousTable: ShardTable | undefined,
  table: ShardTable,
  incarnationId: string,
): Set<number> {
  const buckets = new Set<number>();
  for (const [index, shard] of table.shards.entries()) {
    if (getServingOwner(shard) !== incarnationId) continue;
    const lastHash = getShardEnd(table.shards, index) - 1;
    const previousShards = previousTable?.shards.slice(
      findShardIndex(previousTable.shards, shard.start),
      findShardIndex(previousTable.shards, lastHash) + 1,
    );
    if (previousShards?.every((previous) => getServingOwner(previous) === incarnationId)) continue;
    for (let bucket = getIndexBucket(shard.start); bucket <= getIndexBucket(lastHash); bucket++)
      buckets.add(bucket);
  }
  return buckets;
}

/** Lists the pending-work index for the shards that a node gains, and again for wakeups that it deferred to the index. */
export class PendingWorkIndexScanner {
  private readonly services: { runtime: Runtime; store: Store; log: Log };
  private readonly incarnationId: string;
  private readonly onEntry: (entry: IndexEntry) => void;
  private readonly abortController = new AbortController();
  private readonly rescanTimers = new Set<Timer>();
  private fullScanTimer: Timer | undefined;
  private fullScanDueAt = NEVER;
  private isFullScanRunning = false;
  private table: ShardTable | undefined;

  /** `onEntry` also gets entries of shards that `incarnation` does not serve. */
  constructor(
    services: PendingWorkIndexScanner["services"],
    incarnationId: string,
    onEntry: (entry: IndexEntry) => void,
  ) {
    this.services = services;
    this.incarnationId = incarnationId;
    this.onEntry = (entry) => {
      if (!this.isStopped) onEntry(entry);
    };
  }

  private get isStopped(): boolean {
    return this.abortController.signal.aborted;
  }

  applyTable(table: ShardTable): void {
    void this.scanBuckets(findGainedBuckets(this.table, table, this.incarnationId), table.types);
    this.table = table;
  }

  /** For a wakeup at `wakeupDueAt`. It starts within `HORIZON_MS / 2`, which leaves the other half for the listing. */
  scheduleFullScan(wakeupDueAt: number): void {
    if (this.isStopped) return;
    const { runtime } = this.services;
    const wallNow = runtime.wallNow();
    // Half of the remaining time is left for the listing.
    const maxDelayMs = Math.max(MIN_FULL_SCAN_DELAY_MS, Math.min(HORIZON_MS, wakeupDueAt - wallNow) / 2);
    if (this.fullScanDueAt <= wallNow + maxDelayMs) return;
    this.fullScanTimer?.close();
    this.fullScanDueAt = wallNow + Math.ceil(applyJitter(runtime, maxDelayMs));
    this.runFullScanIfDue();
  }

  stop(): void {
    this.abortController.abort();
    this.fullScanTimer?.close();
    for (const timer of this.rescanTimers) timer.close();
  }

  /** At most 1 full scan runs at a time. */
  private runFullScanIfDue(): void {
    const { services, table } = this;
    if (this.isFullScanRunning || this.fullScanDueAt === NEVER || this.isStopped) return;
    const remainingMs = this.fullScanDueAt - services.runtime.wallNow();
    // More time remains than at the start if the wall clock has been set back, and the horizon with it.
    if (remainingMs > 0 && remainingMs <= HORIZON_MS / 2) {
      this.fullScanTimer = services.runtime.setWallClockTimeout(this.fullScanDueAt, () =>
        this.runFullScanIfDue(),
      );
      return;
    }
    this.fullScanDueAt = NEVER;
    if (!table) return;
    this.isFullScanRunning = true;
    void this.scanBuckets(findGainedBuckets(undefined, table, this.incarnationId), table.types).then(() => {
      this.isFullScanRunning = false;
      this.runFullScanIfDue();
    });
  }

  private async scanBuckets(buckets: Set<number>, types: TypeCatalog): Promise<void> {
    if (buckets.size === 0) return;
    const { runtime, store } = this.services;
    const prefixes =
      buckets.size > MAX_BUCKET_LISTINGS
        ? [PENDING_WORK_INDEX_PREFIX]
        : [...buckets].map(getIndexBucketPrefix);
    await this.scanPrefixes(prefixes, types);
    if (this.isStopped || !store.listingsMayLag) return;
    const timer = runtime.setTimeout(applyJitter(runtime, RESCAN_DELAY_MS), () => {
      this.rescanTimers.delete(timer);
      void this.scanPrefixes(prefixes, types);
    });
    this.rescanTimers.add(timer);
  }

  private async scanPrefixes(prefixes: string[], types: TypeCatalog): Promise<void> {
    for (const prefix of prefixes) {
      for (
        let page = await this.listPage(prefix, undefined);
        page;
        page = await this.listPage(prefix, page.cursor)
      ) {
        for (const { key, value } of page.entries) {
          const entry = decodeIndexEntry(value);
          if (entry) this.onEntry(entry);
          else await this.recoverDamagedEntry(key, types);
        }
        for (const { key } of page.damaged ?? []) await this.recoverDamagedEntry(key, types);
        if (page.cursor === undefined) break;
        // The embedded store replies without I/O, and a long listing must not delay lease renewals.
        await yieldToEventLoop(this.services.runtime);
      }
    }
  }

  /** Retries until it succeeds. Resolves to undefined once the scanner is stopped. */
  private async listPage(prefix: string, cursor: string | undefined): Promise<Page | undefined> {
    if (this.isStopped) return undefined;
    const { runtime, store, log } = this.services;
    const shouldRetry = (error: unknown, attempt: number) => {
      if (attempt + 1 === FAILURES_BEFORE_WARNING)
        log.warn(
          { error: getErrorMessage(error) },
          "cannot list the pending-work index, so timers may be late",
        );
      return true;
    };
    const policy = {
      initialDelayMs: 100,
      maxDelayMs: 2000,
      signal: this.abortController.signal,
      shouldRetry,
    };
    return retryWithBackoff(runtime, policy, () => store.list(prefix, PAGE_SIZE, cursor)).catch(
      () => undefined,
    );
  }

  /** The key still names the entity. Waking it reads the due time from its record, and rewrites the entry. */
  private async recoverDamagedEntry(key: string, types: TypeCatalog): Promise<void> {
    const { store, log } = this.services;
    try {
      const [, , type = "", idSegment = ""] = key.split("/");
      const recordKey = `${RECORD_PREFIX}${type}/${idSegment}`;
      const idText =
        decodeKeySegment(idSegment) ??
        decodeEntityRecord((await store.get(recordKey))?.value ?? "", recordKey).idText!;
      this.onEntry({
        type,
        idText,
        keyHash: getEntityKeyHash(types, type, idText),
        dueAt: 0,
        hasDeadLetters: true,
      });
    } catch (error) {
      log.error(
        { key, error: getErrorMessage(error) },
        "a pending-work index entry is damaged; its entity's timers and sends wait for its next call",
      );
    }
  }
}
