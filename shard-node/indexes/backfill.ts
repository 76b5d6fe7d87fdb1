/**
 * Applies a type's index definitions to its existing entities:
 *
 *   list a page of entities ──▶ visit each ──▶ store the progress ──▶ … ──▶ retry the failures ──▶ update the shard table
 *
 * Every node has had the same definitions since the backfill's id was assigned, so an entity that is created or changed
 * meanwhile maintains its own rows. The table update requires that id, so a stale or concurrent backfill does no harm.
 */
import { isDeepStrictEqual } from "node:util";
import {
  type BackfillProgress,
  backfillProgressCodec,
  createBackfillProgress,
  getBackfillKey,
  readBackfillProgress,
} from "../../cluster/backfill-progress.ts";
import type { ShardTableCache } from "../../cluster/shard-table-cache.ts";
import { getErrorMessage } from "../../core/errors.ts";
import type { Log, Timer } from "../../core/runtime.ts";
import { Semaphore } from "../../core/semaphore.ts";
import { BACKFILL_METHOD, type PendingWorkRow } from "../../hotspots/pending-work-report.ts";
import { recordBackfillResult, type TypeIndexes } from "../../placement/index-catalog.ts";
import type { TypePlacement } from "../../placement/type-catalog.ts";
import { readText } from "../../store/access/read-record.ts";
import { updateKey } from "../../store/access/update-key.ts";
import { listStoredEntities } from "../../store/records/list-entities.ts";
import { ABSENT, type Store } from "../../store/store.ts";
import { assertNotUnknown } from "../../store/write-result.ts";
import {
  backfillEntity,
  type RequestLimiter,
  type VisitFailure,
  type VisitServices,
} from "./backfill-entity.ts";

const MAX_ENTITIES_PER_SECOND = 2000;
const PAGE_SIZE = 500;
/** So that the rate follows the store. A whole page at once delays lease renewals on a store that syncs each write. */
const MAX_CONCURRENT_REQUESTS = 32;
/** Most visits only wait for a batch of index updates. Its delivery makes all of their entities write at once. */
const MAX_CONCURRENT_VISITS = 128;
const MAX_LISTED_FAILURES = 100;
const INITIAL_RETRY_DELAY_MS = 250;
const MAX_RETRY_DELAY_MS = 10_000;

export interface BackfillServices extends VisitServices {
  readonly log: Log;
  readonly leaseStore: Store;
  readonly tableCache: ShardTableCache;
}

export class Backfill {
  readonly backfillId: number;
  private readonly services: BackfillServices;
  private readonly cluster: string;
  private readonly type: string;
  private readonly indexNames: string[];
  private readonly isComposite: boolean;
  private readonly visitSemaphore = new Semaphore(MAX_CONCURRENT_VISITS);
  private readonly requestSemaphore = new Semaphore(MAX_CONCURRENT_REQUESTS);
  private progress: BackfillProgress | undefined;
  /** The monotonic time since which it has had failures. */
  private failingSince: number | undefined;
  private retryDelayMs = INITIAL_RETRY_DELAY_MS;
  private delayTimer: Timer | undefined;
  private isStopped = false;

  /** Starts the backfill. */
  constructor(
    services: BackfillServices,
    cluster: string,
    type: string,
    placement: TypePlacement,
    { backfillId, declaration }: TypeIndexes,
  ) {
    this.services = services;
    this.type = type;
    this.backfillId = backfillId!;
    this.cluster = cluster;
    this.indexNames = Object.keys(declaration!.signatures);
    this.isComposite = placement.id !== null;
    this.scheduleStep(0);
  }

  /** A backfill that keeps failing is reported as pending work, which raises a finding. */
  listPendingWork(): PendingWorkRow[] {
    const { type, progress, failingSince } = this;
    if (failingSince === undefined || !progress?.failures.length) return [];
    const oldestAgeMs = this.services.runtime.now() - failingSince;
    const { length: count, 0: failure } = progress.failures;
    const row = { type, method: BACKFILL_METHOD, kind: "index", count, oldestAgeMs } as const;
    return [{ ...row, deadLetterCount: 0, isMethodMissing: false, lastError: failure!.error }];
  }

  stop(): void {
    this.isStopped = true;
    this.delayTimer?.close();
  }

  /** See `BackfillVisit`. Each pass visits every entity again. */
  private get token(): string {
    return `${this.cluster}.${this.backfillId}.${this.progress!.pass}`;
  }

  private scheduleStep(delayMs: number): void {
    if (this.isStopped) return;
    this.delayTimer = this.services.runtime.setTimeout(delayMs, () => {
      this.runStep().then(
        (nextDelayMs) => this.scheduleStep(nextDelayMs),
        (error: unknown) => this.scheduleStep(this.recordFailure(getErrorMessage(error))),
      );
    });
  }

  /** Resolves to the delay before the next step. */
  private async runStep(): Promise<number> {
    const { runtime, leaseStore } = this.services;
    const startedAt = runtime.now();
    const previous = (this.progress ??= await readBackfillProgress(leaseStore, this.type, this.backfillId));
    const isRetry = previous.isListingComplete || previous.failures.some(({ isTransient }) => isTransient);
    let progress = isRetry ? await this.retryFailures(previous) : await this.visitNextPage(previous);
    if (this.isStopped) return 0;
    const visitCount = isRetry ? previous.failures.length : progress.entityCount - previous.entityCount;
    const { isListingComplete, failures, hasOmittedFailures } = progress;
    const isComplete = isListingComplete && failures.length === 0 && !hasOmittedFailures;
    const hasTransientFailures = failures.some(({ isTransient }) => isTransient);
    if (isListingComplete && failures.length === 0 && hasOmittedFailures)
      progress = createBackfillProgress(this.backfillId, progress.pass + 1);
    this.progress = progress;
    this.failingSince = failures.length > 0 ? (this.failingSince ?? startedAt) : undefined;

    if (isComplete) return this.complete(progress);
    if (!isDeepStrictEqual(progress, previous))
      await updateKey(runtime, leaseStore, getBackfillKey(this.type), backfillProgressCodec, () => progress);
    if (progress.isListingComplete && !hasTransientFailures) await this.updateTable(progress.blockedIndexes);
    if (progress.isListingComplete || hasTransientFailures) return this.recordFailure(failures[0]!.error);
    this.retryDelayMs = INITIAL_RETRY_DELAY_MS;
    return Math.max(0, startedAt + (1000 * visitCount) / MAX_ENTITIES_PER_SECOND - runtime.now());
  }

  private async visitNextPage(progress: BackfillProgress): Promise<BackfillProgress> {
    const { entities, cursor } = await listStoredEntities(
      this.services.store,
      this.type,
      PAGE_SIZE,
      progress.cursor,
    );
    const idTexts: string[] = [];
    const duplicates: VisitFailure[] = [];
    for (const { idText, backfillVisit: visit } of entities) {
      if (idText === undefined) continue;
      if (visit?.token !== this.token) idTexts.push(idText);
      else if (visit.duplicateIndexes) {
        // The progress may lack it, after a crash or if `failures` was full. Its retry names the other entity.
        const { duplicateIndexes } = visit;
        const error = `another ${this.type} has the same key in the unique index ${duplicateIndexes[0]}`;
        duplicates.push({ idText, error, isTransient: false, duplicateIndexes });
      }
    }
    const entityCount = progress.entityCount + idTexts.length;
    return this.addFailures({ ...progress, cursor, entityCount, isListingComplete: cursor === undefined }, [
      ...(await this.visitEntities(idTexts)),
      ...duplicates,
    ]);
  }

  private async retryFailures(progress: BackfillProgress): Promise<BackfillProgress> {
    const blockedIndexes = progress.hasOmittedFailures ? progress.blockedIndexes : [];
    const idTexts = progress.failures.map(({ idText }) => idText);
    return this.addFailures({ ...progress, failures: [], blockedIndexes }, await this.visitEntities(idTexts));
  }

  private async visitEntities(idTexts: string[]): Promise<VisitFailure[]> {
    const { services, type, token, isComposite: composite } = this;
    const runLimited: RequestLimiter = (sendRequest) =>
      this.requestSemaphore.run(() =>
        this.isStopped ? Promise.reject(new Error(`the backfill of ${type} has stopped`)) : sendRequest(),
      );
    const visitEntity = (id: string) => backfillEntity(services, { type, id, composite }, token, runLimited);
    const results = await Promise.all(idTexts.map((id) => this.visitSemaphore.run(() => visitEntity(id))));
    return results.filter((result) => result !== undefined);
  }

  private addFailures(progress: BackfillProgress, newFailures: VisitFailure[]): BackfillProgress {
    const failures = [...progress.failures];
    const blockedIndexes = new Set(progress.blockedIndexes);
    let { hasOmittedFailures } = progress;
    for (const { duplicateIndexes = this.indexNames, ...failure } of newFailures) {
      for (const index of failure.isTransient ? [] : duplicateIndexes) blockedIndexes.add(index);
      if (failures.some(({ idText }) => idText === failure.idText)) continue;
      // The listing pauses for transient failures, so they are limited to 1 page.
      if (failure.isTransient || failures.length < MAX_LISTED_FAILURES) failures.push(failure);
      else hasOmittedFailures = true;
    }
    return { ...progress, failures, hasOmittedFailures, blockedIndexes: [...blockedIndexes] };
  }

  /** The progress record is removed first, since it can hold ids and nothing would remove it later. */
  private async complete({ entityCount }: BackfillProgress): Promise<number> {
    const { leaseStore, log } = this.services;
    const { key, revision } = await readText(leaseStore, "get", getBackfillKey(this.type));
    if (revision !== ABSENT) assertNotUnknown(await leaseStore.remove(key, revision));
    await this.updateTable(undefined);
    log.info({ type: this.type, entityCount }, "an index backfill is complete");
    this.stop();
    return 0;
  }

  private updateTable(blockedIndexes: readonly string[] | undefined): Promise<void> {
    return this.services.tableCache.update((table) => {
      if (table.indexes?.[this.type]?.backfillId !== this.backfillId) return undefined;
      const indexes = recordBackfillResult(table.indexes, this.type, blockedIndexes);
      return isDeepStrictEqual(indexes, table.indexes) ? undefined : { ...table, indexes };
    });
  }

  /** Returns the delay before the retry. Failures are routine while shards move, so only lasting ones are logged. */
  private recordFailure(error: string): number {
    const delayMs = this.retryDelayMs;
    this.retryDelayMs = Math.min(MAX_RETRY_DELAY_MS, 2 * delayMs);
    if (delayMs === MAX_RETRY_DELAY_MS && !this.isStopped)
      this.services.log.warn({ type: this.type, error }, "an index backfill keeps failing; retrying");
    return delayMs;
  }
}
