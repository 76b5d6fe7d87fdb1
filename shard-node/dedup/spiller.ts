/**
 * Moves inline dedup entries into pages. It builds the pages in the background while commands run. They then commit
 * atomically with the record that omits those entries, so each entry is always in one or the other.
 */
import { sumBy } from "../../core/collections/sum.ts";
import { isUnreadableError } from "../../core/errors.ts";
import { retryWithBackoff } from "../../core/retry.ts";
import { type DedupEntry, getRetentionMs } from "../../store/records/dedup-entry.ts";
import type { DedupGeneration } from "../../store/records/dedup-pages.ts";
import { NO_PAGE } from "../../store/records/page.ts";
import type { Activation } from "../activation/activation.ts";
import type { ActivationExtension } from "../activation/extension.ts";
import type { RateLimitedLog } from "../node/rate-limited-log.ts";
import { PageReader, type PageServices } from "../pages/page-reader.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import type { Committer } from "../persistence/committer.ts";
import { reportReadFailure } from "../persistence/read-failure.ts";
import { WRITE_BACKOFF } from "../persistence/write-retry.ts";
import type { DedupTable } from "./dedup-table.ts";
import { updateTrie } from "./trie-update.ts";

/** Every write of the record includes its inline entries, so they are kept near this size. */
export const SPILL_THRESHOLD_BYTES = 4 * 1024;
/** Less is not worth 2 pages and a write. */
const MIN_SPILL_BYTES = 1024;
/** A caller that was active this recently will probably call again, and its next watermark will prune its replies. */
const RECENT_CALLER_MS = 1000;
/** With more entries than this, those of recent callers are spilled too. */
const MAX_RECENT_ENTRIES = 256;

export type SpillerServices = PageServices & { readonly entityLog: RateLimitedLog };

/** The result is empty, or has entries of 1 retention. */
function selectEntries(dedupTable: DedupTable, wallNow: number): DedupEntry[] {
  if (dedupTable.sizeBytes <= SPILL_THRESHOLD_BYTES) return [];
  const includesRecent = dedupTable.isFull || dedupTable.entryCount > MAX_RECENT_ENTRIES;
  const entries = [...dedupTable.entries].filter(
    (entry) => includesRecent || entry.fingerprint !== "" || entry.updatedAt + RECENT_CALLER_MS < wallNow,
  );
  const groups = Map.groupBy(entries, ({ name }) => getRetentionMs(name)).values();
  return groups.find((group) => sumBy(group, (entry) => entry.sizeBytes) >= MIN_SPILL_BYTES) ?? [];
}

/** A generation is open for half its retention, so no entry is stored for more than 1.5 times as long as it is needed. */
function getOpenGeneration(
  generations: readonly DedupGeneration[],
  retentionMs: number,
  wallNow: number,
): DedupGeneration {
  const newest = generations.find((generation) => generation.retentionMs === retentionMs);
  if (newest && wallNow < newest.closesAt) return newest;
  return { root: NO_PAGE, retentionMs, closesAt: wallNow + retentionMs / 2, expiresAt: 0 };
}

export class DedupSpiller implements ActivationExtension {
  isBusy = false;
  private readonly services: SpillerServices;
  private readonly activation: Activation;

  constructor(services: SpillerServices, activation: Activation) {
    this.services = services;
    this.activation = activation;
  }

  /** Otherwise it waits for a commit, so that an activation that only reads does not write. */
  onLoaded(): void {
    if (this.activation.committer?.record.dedupTable.isFull) this.onCommitted();
  }

  onCommitted(): void {
    const { committer } = this.activation;
    if (this.isBusy || !committer || committer.record.purgePhase) return;
    // That write's commit calls this again.
    if (committer.record.pageSet?.unwrittenPages.size) return;
    if (selectEntries(committer.record.dedupTable, this.services.runtime.wallNow()).length > 0)
      void this.runSpill(committer);
  }

  private async runSpill(committer: Committer): Promise<void> {
    this.isBusy = true;
    // Commands wait while the table is full, so there may be no further commit to start it again.
    await retryWithBackoff(this.services.runtime, WRITE_BACKOFF, () => this.spillEntries(committer));
    this.isBusy = false;
    this.onCommitted();
    this.activation.advance();
  }

  /** Rejects after a transient read failure. */
  private async spillEntries(committer: Committer): Promise<void> {
    const { record } = committer;
    const isCurrent = () => this.activation.committer === committer && !record.purgePhase;
    const entries = selectEntries(record.dedupTable, this.services.runtime.wallNow());
    if (!isCurrent() || entries.length === 0) return;
    const { generations } = record.dedupTable;
    const changes = await this.buildChanges(committer, entries);
    // An expiry or a purge may have replaced the generations meanwhile.
    await record.pageSet!.runWhenWritten(() => {
      if (isCurrent() && record.dedupTable.generations === generations) committer.commit(changes);
    });
  }

  private async buildChanges({ record }: Committer, entries: DedupEntry[]): Promise<ChangeSet> {
    const { services } = this;
    const { entity } = this.activation;
    const { generations } = record.dedupTable;
    const old = getOpenGeneration(generations, getRetentionMs(entries[0]!.name), services.runtime.wallNow());
    const replaceGeneration = (fields: Partial<DedupGeneration>) => [
      { ...old, ...fields },
      ...generations.filter((generation) => generation !== old),
    ];
    const spilledVersions = new Map(entries.map((entry) => [entry, entry.entryVersion]));
    const encodedEntries = new Map(entries.map((entry) => [entry.name, entry.toSegmentJson()]));
    const expiresAt = Math.max(old.expiresAt, ...entries.map((entry) => entry.expiresAt));
    const pageSet = record.getOrCreatePageSet(services.runtime);
    using reader = new PageReader(services, entity, pageSet, pageSet.version);
    try {
      const update = await updateTrie(reader, () => pageSet.allocateId(), old.root, encodedEntries);
      return {
        pages: update,
        dedup: {
          generations: replaceGeneration({ root: update.root, expiresAt }),
          spilledVersions: update.hasAddedEntries ? spilledVersions : undefined,
        },
      };
    } catch (error) {
      if (!isUnreadableError(error)) throw error;
      reportReadFailure(services.entityLog, entity, error);
      // A new generation needs none of the damaged one's pages.
      return { dedup: { generations: replaceGeneration({ closesAt: 0 }) } };
    }
  }
}
