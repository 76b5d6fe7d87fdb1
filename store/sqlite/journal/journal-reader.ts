/** Reads a file's rows together with its journal. journal-index.ts describes the protocol. */
import type { StatementSync } from "node:sqlite";
import { getErrorMessage } from "../../../core/errors.ts";
import {
  ABSENT,
  DamagedRecordError,
  MAX_PAGE_LENGTH,
  type Page,
  type Revision,
  type StoredValue,
} from "../../store.ts";
import { SELECT_LAST_REVISION, selectValue } from "../database.ts";
import { getJournalPath } from "../layout.ts";
import { type ListedRow, Reader, type ReadResult, SNAPSHOT_PAGE_SIZE } from "../reader.ts";
import { JournalIndex, type JournalItem } from "./journal-index.ts";
import { isJournaled } from "./journaled-keys.ts";
import { mergeRows, selectFirstKeys } from "./merge-listing.ts";
import type { ReadBytes } from "./ring-file.ts";

export class JournalReader extends Reader {
  private readonly index: JournalIndex;
  private readonly begin: StatementSync;
  private readonly rollback: StatementSync;
  /** After a failed sync, the next one can succeed without having written anything. */
  private syncFailure: Error | undefined;
  /** For a snapshot: the journal's values under its prefix, by sequence number. */
  private readonly snapshotValues = new Map<number, StoredValue | undefined>();

  constructor(path: string) {
    super(path);
    try {
      this.begin = this.database.prepare("BEGIN");
      // COMMIT would fail once a statement has found a damaged page.
      this.rollback = this.database.prepare("ROLLBACK");
      this.index = new JournalIndex(getJournalPath(path), this.database);
    } catch (error) {
      this.database.close();
      throw error;
    }
  }

  /** Throws if the journal has lost entries. */
  checkJournal(): void {
    this.index.clear();
    this.readConsistently(() => {});
    this.index.clear();
  }

  /** The keys share 1 check for new entries and 1 read transaction, which cost more than a lookup. */
  override getMany(keys: readonly string[]): ReadResult[] {
    if (!keys.some(isJournaled)) return super.getMany(keys);
    const { items } = this.index;
    let journalValues: (StoredValue | undefined)[] = [];
    return this.readConsistently(
      () => keys.map((key, index) => (items.has(key) ? journalValues[index] : this.tryGetRow(key))),
      () => (journalValues = keys.map((key) => items.get(key)).map((item) => item && this.readItem(item))),
    );
  }

  override getRevision(key: string): Revision {
    if (!isJournaled(key)) return super.getRevision(key);
    return this.readConsistently(() => this.index.items.get(key)?.revision ?? super.getRevision(key));
  }

  override list(prefix: string, limit: number, cursor?: string): Page {
    if (!isJournaled(prefix)) return super.list(prefix, limit, cursor);
    const { index } = this;
    const journalKeys = new Set<string>();
    const page = this.readConsistently(() => {
      // The order of keys is not that of the journal, so reading ahead would rarely help.
      const readItem = (item: JournalItem, key: string) => (journalKeys.add(key), this.readItem(item));
      const firstKeys = selectFirstKeys(index.items, index.getSortedKeys(prefix), cursor ?? "", limit + 1);
      return this.listRows(prefix, limit, cursor, (rows: Iterable<ListedRow>) =>
        mergeRows(rows, firstKeys, index.items, readItem),
      );
    });
    if (journalKeys.size === 0 || !index.readState()) return page;
    // Repeating the whole page might never finish under load, so only what may have been overwritten is read again.
    const staleKeys = [...journalKeys].filter((key) => !index.items.has(key));
    const resultsByKey = new Map(
      this.getMany(staleKeys).map((result, keyIndex) => [staleKeys[keyIndex], result]),
    );
    page.entries = page.entries.flatMap((entry) => {
      const result = resultsByKey.has(entry.key) ? resultsByKey.get(entry.key) : entry;
      if (!(result instanceof DamagedRecordError)) return result ? { ...result, key: entry.key } : [];
      (page.damaged ??= []).push(result.record);
      return [];
    });
    return page;
  }

  override *readSnapshot(prefix: string): Generator<Page> {
    const { items } = this.index;
    const isInRows = ({ key }: { key: string }) => !items.has(key);
    for (const page of super.readSnapshot(prefix)) {
      const damaged = page.damaged?.filter(isInRows) ?? [];
      const entries = page.entries.filter(isInRows);
      if (damaged.length > 0) yield { entries, damaged };
      else if (entries.length > 0) yield { entries };
    }
    let page: Page = { entries: [] };
    let totalLength = 0;
    for (const [key, { sequence }] of items) {
      const stored = this.snapshotValues.get(sequence);
      if (!stored) continue;
      page.entries.push({ key, ...stored });
      totalLength += stored.value.length;
      if (page.entries.length < SNAPSHOT_PAGE_SIZE && totalLength < MAX_PAGE_LENGTH) continue;
      yield page;
      [page, totalLength] = [{ entries: [] }, 0];
    }
    if (page.entries.length > 0) yield page;
  }

  override checkIntegrity(): string[] {
    const problems = super.checkIntegrity();
    try {
      this.checkJournal();
    } catch (error) {
      problems.push(getErrorMessage(error));
    }
    return problems;
  }

  override [Symbol.dispose](): void {
    this.index[Symbol.dispose]();
    super[Symbol.dispose]();
  }

  /** Every change to the rows raises their last revision. If there was none since the journal was read, both are of 1 instant. */
  protected override beginSnapshot(prefix: string): void {
    const { database, index, snapshotValues } = this;
    for (;;) {
      const lastRevision = selectValue(database, SELECT_LAST_REVISION);
      index.readState();
      index.readNewEntries();
      const readBytes = index.file.createBufferedReader();
      // Values are kept between attempts, so that each attempt is shorter.
      for (const [key, item] of index.items)
        if (key.startsWith(prefix) && !snapshotValues.has(item.sequence))
          snapshotValues.set(item.sequence, this.readItem(item, readBytes));
      this.begin.run();
      if (selectValue(database, SELECT_LAST_REVISION) === lastRevision) return index.assertNoLostEntries();
      this.rollback.run();
    }
  }

  /** Calls `readJournal` until the start has not advanced meanwhile, then `readRows` on the rows that go with that start. */
  private readConsistently<Result>(readRows: () => Result, readJournal?: () => unknown): Result {
    const { index } = this;
    for (;;) {
      index.readNewEntries();
      readJournal?.();
      this.begin.run();
      try {
        if (index.readState()) continue;
        index.assertNoLostEntries();
        return readRows();
      } finally {
        if (this.database.isTransaction) this.rollback.run();
      }
    }
  }

  /** Returns undefined for a removal. */
  private readItem(
    { sequence, revision, position, length }: JournalItem,
    readBytes?: ReadBytes,
  ): StoredValue | undefined {
    if (sequence > this.index.syncedSequence) this.syncJournal();
    if (revision === ABSENT) return undefined;
    const bytes = readBytes ? readBytes(position, length) : this.index.file.read(position, length);
    return { value: bytes.toString(), revision };
  }

  private syncJournal(): void {
    try {
      if (this.syncFailure) throw this.syncFailure;
      this.index.sync();
    } catch (error) {
      this.syncFailure = error as Error;
      this.index.clear();
      throw error;
    }
  }
}
