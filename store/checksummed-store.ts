/** Wraps every adapter. It validates arguments, so adapters need not, and adds and verifies checksums. */
import { decodeEnvelope, describeInvalidEnvelope, encodeEnvelope } from "./checksum.ts";
import { convertFormat1Value } from "./format-1/convert-value.ts";
import { putIndividually } from "./put-group.ts";
import {
  type CommitOptions,
  type CommitResult,
  type DamagedRecord,
  DamagedRecordError,
  type GroupResult,
  type ListedEntry,
  type Operation,
  type Page,
  type PutGroup,
  type Revision,
  type Store,
  type StoredValue,
  type WriteResult,
} from "./store.ts";
import { checkKey, checkListing, checkOperations, checkPrefix, checkValue } from "./validation.ts";
import { createUnknownResult } from "./write-result.ts";

function decodeStoredValue(key: string, { value: text, revision }: StoredValue): StoredValue | DamagedRecord {
  const value = decodeEnvelope(key, text);
  if (value !== undefined) return { value, revision };
  const converted = convertFormat1Value(key, text);
  if (converted !== undefined) return { value: converted, revision, isFormat1: true };
  return { key, revision, reason: describeInvalidEnvelope(key, text) };
}

function decodeOrThrow(key: string, stored: StoredValue | undefined): StoredValue | undefined {
  const decoded = stored && decodeStoredValue(key, stored);
  if (decoded && "reason" in decoded) throw new DamagedRecordError(decoded);
  return decoded;
}

function decodePage(page: Page): Page {
  const entries: ListedEntry[] = [];
  const damaged = [...(page.damaged ?? [])];
  for (const entry of page.entries) {
    const decoded = decodeStoredValue(entry.key, entry);
    if ("reason" in decoded) damaged.push(decoded);
    else entries.push({ key: entry.key, ...decoded });
  }
  return { ...page, entries, ...(damaged.length > 0 && { damaged }) };
}

function encodeOperation(operation: Operation): Operation {
  if (operation.kind !== "put") return operation;
  return { ...operation, value: encodeEnvelope(operation.key, operation.value) };
}

export class ChecksummedStore implements Store {
  readonly supportsLiveSnapshot: boolean;
  readonly listingsMayLag: boolean;
  /** Reads and writes envelopes as they are stored. */
  readonly adapter: Store;

  constructor(adapter: Store) {
    this.adapter = adapter;
    this.supportsLiveSnapshot = adapter.supportsLiveSnapshot;
    this.listingsMayLag = adapter.listingsMayLag;
  }

  async get(key: string): Promise<StoredValue | undefined> {
    checkKey(key);
    return decodeOrThrow(key, await this.adapter.get(key));
  }

  async peek(key: string): Promise<StoredValue | undefined> {
    checkKey(key);
    return decodeOrThrow(key, await this.adapter.peek(key));
  }

  put(key: string, value: string, expected: Revision): Promise<WriteResult> {
    try {
      checkKey(key);
      checkValue(value);
    } catch (error) {
      return Promise.resolve(createUnknownResult(error));
    }
    return this.adapter.put(key, encodeEnvelope(key, value), expected);
  }

  putGroup(group: PutGroup): Promise<GroupResult> {
    const { keys, values, expected } = group;
    try {
      for (const key of keys) checkKey(key);
      for (const value of values) checkValue(value);
    } catch {
      // So that only the invalid puts fail.
      return putIndividually(this, group);
    }
    return this.adapter.putGroup({ keys, values, expected, needsEnvelopes: true });
  }

  async remove(key: string, expected: Revision): Promise<WriteResult> {
    try {
      checkKey(key);
    } catch (error) {
      return createUnknownResult(error);
    }
    return this.adapter.remove(key, expected);
  }

  async commit(operations: readonly Operation[], options?: CommitOptions): Promise<CommitResult> {
    try {
      checkOperations(operations);
    } catch (error) {
      return createUnknownResult(error);
    }
    return this.adapter.commit(operations.map(encodeOperation), options);
  }

  async *readSnapshot(prefix: string): AsyncGenerator<Page> {
    checkPrefix(prefix);
    for await (const page of this.adapter.readSnapshot(prefix)) yield decodePage(page);
  }

  checkIntegrity(): Promise<string[]> {
    return this.adapter.checkIntegrity();
  }

  checkAtomicCommits(): void {
    this.adapter.checkAtomicCommits?.();
  }

  checkFreeSpace(): void {
    this.adapter.checkFreeSpace?.();
  }

  async list(prefix: string, limit: number, cursor?: string): Promise<Page> {
    checkListing(prefix, limit);
    return decodePage(await this.adapter.list(prefix, limit, cursor));
  }

  watch(key: string, onChange: () => void): () => void {
    checkKey(key);
    return this.adapter.watch(key, onChange);
  }

  close(): Promise<void> {
    return this.adapter.close();
  }
}
