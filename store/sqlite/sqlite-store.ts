import { ShardlingError } from "../../core/errors.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { systemRuntime } from "../../core/runtime.ts";
import { Semaphore } from "../../core/semaphore.ts";
import { quote } from "../../core/text.ts";
import { isLeaseKey } from "../records/keys.ts";
import { putIndividually } from "../put-group.ts";
import {
  ALL_KEYS,
  type CommitResult,
  type GroupResult,
  type Operation,
  type Page,
  type PutGroup,
  type Revision,
  type Store,
  type StoredValue,
  type WriteResult,
} from "../store.ts";
import { createUnknownResult } from "../write-result.ts";
import type { DatabaseFile } from "./database-file.ts";
import { checkFreeSpace } from "./errors.ts";
import { isJournaled } from "./journal/journaled-keys.ts";
import { MAX_GROUP_LENGTH, REMOVE } from "./write-batch.ts";

const WATCH_INTERVAL_MS = 25;
/** A listing scans the journal's keys, which can take 2 ms. Without a limit, a burst of them would outlast a lease. */
const MAX_LISTINGS_PER_TURN = 8;

export class SqliteStore implements Store {
  readonly supportsLiveSnapshot = true;
  readonly listingsMayLag = false;
  private readonly records: DatabaseFile;
  private readonly leases: DatabaseFile;
  private readonly watchers = new Set<PeriodicTask>();
  private readonly listingSemaphore = new Semaphore(MAX_LISTINGS_PER_TURN);
  private closing: Promise<unknown> | undefined;

  constructor(records: DatabaseFile, leases: DatabaseFile) {
    this.records = records;
    this.leases = leases;
  }

  get(key: string): Promise<StoredValue | undefined> {
    return this.getFile(key).get(key);
  }

  peek(key: string): Promise<StoredValue | undefined> {
    return this.get(key);
  }

  put(key: string, value: string, expected: Revision): Promise<WriteResult> {
    return this.getFile(key).writer.write(key, value, expected);
  }

  putGroup(group: PutGroup): Promise<GroupResult> {
    const { keys, values } = group;
    let totalLength = 0;
    for (let index = 0; index < keys.length; index++)
      totalLength += keys[index]!.length + values[index]!.length;
    if (totalLength > MAX_GROUP_LENGTH || keys.some(isLeaseKey)) return putIndividually(this, group);
    return this.records.writer.putGroup(group, totalLength);
  }

  remove(key: string, expected: Revision): Promise<WriteResult> {
    return this.getFile(key).writer.write(key, REMOVE, expected);
  }

  async commit(operations: readonly Operation[]): Promise<CommitResult> {
    const firstKey = operations[0]!.key;
    const file = this.getFile(firstKey);
    const usesJournal = isJournaled(firstKey);
    const other = operations.find(
      ({ key }) => isJournaled(key) !== usesJournal || this.getFile(key) !== file,
    );
    if (!other) return file.writer.commit(operations);
    return createUnknownResult(
      new ShardlingError(
        "invalid_input",
        `one commit cannot include both ${quote(firstKey)} and ${quote(other.key)}: leases, other cluster records and entity data are stored separately`,
      ),
    );
  }

  /** Writes can succeed on a full disk for a while, in space that the WAL file already has. */
  checkFreeSpace(): void {
    checkFreeSpace(this.records.path);
  }

  async *readSnapshot(prefix: string): AsyncGenerator<Page> {
    for (const file of this.getFiles(prefix)) yield* file.readSnapshot(prefix);
  }

  async checkIntegrity(): Promise<string[]> {
    return this.getFiles(ALL_KEYS).flatMap((file) =>
      file.read((reader) => reader.checkIntegrity()).map((problem) => `${file.path}: ${problem}`),
    );
  }

  /** A cursor is the index of a file, followed by that file's cursor. */
  async list(prefix: string, limit: number, cursor = "0"): Promise<Page> {
    if (!this.listingSemaphore.tryAcquire(1)) await this.listingSemaphore.acquire(() => 1);
    systemRuntime.setImmediate(() => this.listingSemaphore.release(1));
    const files = this.getFiles(prefix);
    const fileIndex = Number(cursor[0]);
    const page = files[fileIndex]!.read((reader) => reader.list(prefix, limit, cursor.slice(1) || undefined));
    if (page.cursor !== undefined) return { ...page, cursor: `${fileIndex}${page.cursor}` };
    return fileIndex + 1 < files.length ? { ...page, cursor: `${fileIndex + 1}` } : page;
  }

  watch(key: string, onChange: () => void): () => void {
    if (this.closing) return () => {};
    let lastRevision = this.tryGetRevision(key);
    const watcher = new PeriodicTask(systemRuntime, WATCH_INTERVAL_MS, () => {
      const previousRevision = lastRevision;
      lastRevision = this.tryGetRevision(key);
      if (lastRevision !== previousRevision) onChange();
    });
    this.watchers.add(watcher);
    return () => {
      this.watchers.delete(watcher);
      void watcher.stop();
    };
  }

  async close(): Promise<void> {
    await (this.closing ??= Promise.all([
      ...this.watchers.values().map((watcher) => watcher.stop()),
      this.records.close(),
      this.leases.close(),
    ]));
  }

  private getFile(key: string): DatabaseFile {
    return isLeaseKey(key) ? this.leases : this.records;
  }

  private getFiles(prefix: string): DatabaseFile[] {
    return prefix === ALL_KEYS ? [this.records, this.leases] : [this.getFile(prefix)];
  }

  private tryGetRevision(key: string): Revision | undefined {
    try {
      return this.getFile(key).read((reader) => reader.getRevision(key));
    } catch {
      return undefined;
    }
  }
}
