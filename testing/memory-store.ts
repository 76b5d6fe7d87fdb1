import type { Runtime } from "../core/runtime.ts";
import {
  checkKey,
  checkListing,
  checkOperations,
  checkValue,
  createStoreClosedError,
} from "../store/validation.ts";
import { putIndividually } from "../store/put-group.ts";
import {
  ABSENT,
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
} from "../store/store.ts";
import { createWriteResult, createUnknownResult } from "../store/write-result.ts";

const getFirstSegment = (key: string) => key.slice(0, key.indexOf("/") + 1);

/** The database that any number of `MemoryStore` connections share. Each operation is applied synchronously. */
export class MemoryDatabase {
  /** Partitioned by the first key segment, so that listing the members does not scan the entities. */
  private readonly partitions = new Map<string, Map<string, StoredValue>>();
  private readonly watchers = new Set<(key: string) => void>();
  private lastRevision = ABSENT;

  read(key: string): StoredValue | undefined {
    return this.partitions.get(getFirstSegment(key))?.get(key);
  }

  /** Removes the key if `value` is undefined. */
  write(key: string, value: string | undefined, expectedRevision: Revision): WriteResult {
    if ((this.read(key)?.revision ?? ABSENT) !== expectedRevision)
      return createWriteResult(false, expectedRevision);
    const partition = this.partitions.getOrInsertComputed(getFirstSegment(key), () => new Map());
    if (value === undefined) partition.delete(key);
    else partition.set(key, { value, revision: ++this.lastRevision });
    for (const watcher of this.watchers) watcher(key);
    return createWriteResult(true, value === undefined ? ABSENT : this.lastRevision);
  }

  commit(operations: readonly Operation[]): CommitResult {
    if (operations.some(({ key, expected }) => (this.read(key)?.revision ?? ABSENT) !== expected))
      return { outcome: "conflict" };
    const revisions = operations.map((operation) => {
      const { kind, key, expected } = operation;
      if (kind !== "check") this.write(key, kind === "put" ? operation.value : undefined, expected);
      return this.read(key)?.revision ?? ABSENT;
    });
    return { outcome: "accepted", revisions };
  }

  list(prefix: string, limit: number, cursor = ""): Page {
    const partitions =
      prefix === ALL_KEYS ? this.partitions.values() : [this.partitions.get(getFirstSegment(prefix))];
    const keys: string[] = [];
    for (const partition of partitions)
      for (const key of partition?.keys() ?? []) if (key.startsWith(prefix) && key > cursor) keys.push(key);
    const entries = keys
      .sort()
      .slice(0, limit)
      .map((key) => ({ key, ...this.read(key)! }));
    return keys.length > limit ? { entries, cursor: keys[limit - 1]! } : { entries };
  }

  /** Returns a function that removes `watcher`. */
  onWrite(watcher: (key: string) => void): () => void {
    this.watchers.add(watcher);
    return () => this.watchers.delete(watcher);
  }
}

/** 1 connection to a `MemoryDatabase`. */
export class MemoryStore implements Store {
  readonly supportsLiveSnapshot = true;
  readonly listingsMayLag = false;
  private isClosed = false;
  private readonly runtime: Pick<Runtime, "setImmediate">;
  private readonly database: MemoryDatabase;

  constructor(runtime: Pick<Runtime, "setImmediate">, database: MemoryDatabase) {
    this.runtime = runtime;
    this.database = database;
  }

  async get(key: string): Promise<StoredValue | undefined> {
    this.checkOpen();
    checkKey(key);
    return this.database.read(key);
  }

  peek(key: string): Promise<StoredValue | undefined> {
    return this.get(key);
  }

  async put(key: string, value: string | undefined, expectedRevision: Revision): Promise<WriteResult> {
    try {
      this.checkOpen();
      checkKey(key);
      checkValue(value ?? "");
    } catch (error) {
      return createUnknownResult(error);
    }
    // Asynchronous like a real store, so that a loop of writes cannot starve I/O.
    await new Promise<void>((resolve) => this.runtime.setImmediate(resolve));
    return this.database.write(key, value, expectedRevision);
  }

  putGroup(group: PutGroup): Promise<GroupResult> {
    return putIndividually(this, group);
  }

  remove(key: string, expectedRevision: Revision): Promise<WriteResult> {
    return this.put(key, undefined, expectedRevision);
  }

  async commit(operations: readonly Operation[]): Promise<CommitResult> {
    try {
      this.checkOpen();
      checkOperations(operations);
    } catch (error) {
      return createUnknownResult(error);
    }
    await new Promise<void>((resolve) => this.runtime.setImmediate(resolve));
    return this.database.commit(operations);
  }

  async *readSnapshot(prefix: string): AsyncGenerator<Page> {
    yield await this.list(prefix, Number.MAX_SAFE_INTEGER);
  }

  async checkIntegrity(): Promise<string[]> {
    return [];
  }

  async list(prefix: string, limit: number, cursor?: string): Promise<Page> {
    this.checkOpen();
    checkListing(prefix, limit);
    return this.database.list(prefix, limit, cursor);
  }

  watch(key: string, onChange: () => void): () => void {
    return this.database.onWrite((writtenKey) => writtenKey === key && !this.isClosed && onChange());
  }

  async close(): Promise<void> {
    this.isClosed = true;
  }

  private checkOpen(): void {
    if (this.isClosed) throw createStoreClosedError();
  }
}
