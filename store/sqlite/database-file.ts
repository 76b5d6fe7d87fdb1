import { accessSync, closeSync, constants, existsSync, statSync } from "node:fs";
import { ShardlingError } from "../../core/errors.ts";
import { syncPath } from "../../core/file-sync.ts";
import type { Log } from "../../core/runtime.ts";
import { FailureLog } from "../failure-log.ts";
import { DamagedRecordError, type Page, type StoredValue } from "../store.ts";
import { createStoreClosedError } from "../validation.ts";
import { PAGE_BYTES, SCHEMA_VERSION, SELECT_LAST_REVISION, selectValue } from "./database.ts";
import { createDamagedFileError, translateError } from "./errors.ts";
import { getHighWaterMarkPath, openHighWaterMark, readHighWaterMark } from "./high-water-mark.ts";
import { JournalReader } from "./journal/journal-reader.ts";
import { getJournalPath } from "./layout.ts";
import { Reader, type ReadResult } from "./reader.ts";
import { Writer } from "./writer.ts";

/** Up to this size, checking every page takes under 1 s. */
const MAX_QUICK_CHECK_BYTES = 32 * 1024 * 1024;

const getFileBytes = (path: string) => statSync(path, { throwIfNoEntry: false })?.size;

/** SQLite would initialize a missing or empty file, and delete its WAL. */
function assertFileExists(path: string): void {
  const fileBytes = getFileBytes(path);
  if (fileBytes === undefined) throw createDamagedFileError(path, "it is missing");
  if (fileBytes < PAGE_BYTES) throw createDamagedFileError(path, `it is truncated to ${fileBytes} bytes`);
  accessSync(path, constants.W_OK);
}

/** Pages past the end of the file are valid only if they are in the WAL. SQLite reads the others as zeros. */
function assertNotTruncated({ database }: Reader, path: string): void {
  database.exec("BEGIN");
  const databaseBytes = selectValue(database, "PRAGMA page_count") * PAGE_BYTES;
  const missingBytes = databaseBytes - getFileBytes(path)!;
  const failsQuickCheck = () =>
    databaseBytes <= MAX_QUICK_CHECK_BYTES && selectValue<string>(database, "PRAGMA quick_check(1)") !== "ok";
  if (missingBytes > (getFileBytes(`${path}-wal`) ?? 0) || (missingBytes > 0 && failsQuickCheck()))
    throw createDamagedFileError(
      path,
      `it is truncated to ${databaseBytes - missingBytes} of ${databaseBytes} bytes`,
    );
  database.exec("COMMIT");
}

function assertNoLostCommits({ database }: Reader, path: string): void {
  using resources = new DisposableStack();
  const descriptor = resources.adopt(openHighWaterMark(path), closeSync);
  // In this order, because both only increase.
  const highWaterMark = readHighWaterMark(descriptor);
  const lastRevision = selectValue(database, SELECT_LAST_REVISION);
  if (lastRevision >= highWaterMark) return;
  throw createDamagedFileError(
    path,
    `it ends at revision ${lastRevision} but revision ${highWaterMark} was committed, so ${path}-wal is damaged or ` +
      `missing; restore a backup, or delete ${getHighWaterMarkPath(path)} to accept the loss`,
  );
}

const openReader = (path: string, hasJournal: boolean) =>
  hasJournal ? new JournalReader(path) : new Reader(path);

function openCheckedReader(path: string, hasJournal: boolean): Reader {
  assertFileExists(path);
  if (hasJournal && !existsSync(getJournalPath(path)))
    throw createDamagedFileError(getJournalPath(path), "it is missing");
  using resources = new DisposableStack();
  const reader = resources.use(openReader(path, hasJournal));
  const version = selectValue(reader.database, "PRAGMA user_version");
  if (version !== SCHEMA_VERSION) {
    throw new ShardlingError(
      "unreadable",
      `${path} is in format ${version} and this release reads format ${SCHEMA_VERSION}; upgrade Shardling`,
    );
  }
  assertNotTruncated(reader, path);
  assertNoLostCommits(reader, path);
  // Recovery can expose a commit whose writer was killed before its sync. SQLite holds no lock on the WAL, so closing
  // this descriptor releases none; never open the database file itself this way.
  syncPath(`${path}-wal`);
  if (reader instanceof JournalReader) reader.checkJournal();
  resources.move();
  return reader;
}

interface PendingGets {
  keys: string[];
  results: Promise<ReadResult[]>;
}

/** One connection to one SQLite file. Its errors name the file and the cause. */
export class DatabaseFile {
  readonly writer: Writer;
  readonly path: string;
  private readonly hasJournal: boolean;
  private readonly failureLog: FailureLog;
  private reader: Reader | undefined;
  private pendingGets: PendingGets | undefined;

  /** Throws if the file is missing, truncated or read-only, or has lost commits. */
  constructor(path: string, log: Log, { hasJournal = false } = {}) {
    this.path = path;
    this.hasJournal = hasJournal;
    this.failureLog = new FailureLog(log, "the embedded store");
    this.writer = new Writer(path, this.failureLog);
    try {
      this.reader = openCheckedReader(path, hasJournal);
    } catch (error) {
      throw translateError(path, error);
    }
  }

  read<Result>(query: (reader: Reader) => Result): Result {
    if (!this.reader) throw createStoreClosedError();
    try {
      return query(this.reader);
    } catch (thrown) {
      const error = translateError(this.path, thrown);
      if (error !== thrown) this.failureLog.recordFailure(error);
      throw error;
    }
  }

  /** The gets of 1 synchronous run are read together. */
  async get(key: string): Promise<StoredValue | undefined> {
    const { keys, results } = (this.pendingGets ??= this.scheduleGets());
    const index = keys.push(key) - 1;
    const result = (await results)[index];
    if (result instanceof DamagedRecordError) throw result;
    return result;
  }

  *readSnapshot(prefix: string): Generator<Page> {
    using reader = this.read(() => openReader(this.path, this.hasJournal));
    try {
      yield* reader.readSnapshot(prefix);
    } catch (error) {
      throw translateError(this.path, error);
    }
  }

  /** Must be called at most once. */
  async close(): Promise<void> {
    this.reader![Symbol.dispose]();
    this.reader = undefined;
    await this.writer.close();
  }

  private scheduleGets(): PendingGets {
    const keys: string[] = [];
    const results = Promise.resolve().then(() => {
      this.pendingGets = undefined;
      return this.read((reader) => reader.getMany(keys));
    });
    return { keys, results };
  }
}
