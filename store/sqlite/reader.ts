/** Reads the rows of one SQLite file on the calling thread. In WAL mode a read waits for no writer and sees every synced commit. */
import type { DatabaseSync, StatementSync } from "node:sqlite";
import { getErrorMessage } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import {
  ABSENT,
  ALL_KEYS,
  type DamagedRecord,
  DamagedRecordError,
  type ListedEntry,
  MAX_PAGE_LENGTH,
  type Page,
  type Revision,
  type StoredValue,
} from "../store.ts";
import { hashKey, openDatabase, SELECT_REVISION, selectValue } from "./database.ts";
import { isCorruptionError } from "./errors.ts";

/** A read finds the file busy only while another process recovers the WAL. */
const BUSY_TIMEOUT_MS = 100;
export const SNAPSHOT_PAGE_SIZE = 1000;
const MAX_PROBLEM_COUNT = 20;

/** A cursor is a key's bytes in hex, because a damaged key may not be valid UTF-8. */
const KEY_RANGE = "key >= CAST(unhex(?) AS TEXT) AND key < CAST(unhex(?) AS TEXT)";
/** A damaged row may have columns of any type. */
const STORED_COLUMNS = "CAST(revision AS REAL), coalesce(CAST(value AS TEXT), '')";

const SELECT_UNINDEXED_KEYS = `
  SELECT coalesce(CAST(key AS TEXT), '') FROM records AS scanned NOT INDEXED WHERE scanned.id IS NOT
    (SELECT id FROM records WHERE key = scanned.key) LIMIT ${MAX_PROBLEM_COUNT}`;

export type ReadResult = StoredValue | undefined | DamagedRecordError;
/** `hexKey` is undefined for a key from the journal, which is valid UTF-8. */
export type ListedRow = [hexKey: string | undefined, key: string, revision?: Revision, value?: string];

/** In upper case, as SQLite's `hex`. */
export const encodeHex = (text: string) => Buffer.from(text).toString("hex").toUpperCase();

/** "0" is the character after "/", and no UTF-8 text starts with the byte ff. */
const getRangeEnd = (prefix: string) => (prefix === ALL_KEYS ? "ffff" : encodeHex(`${prefix.slice(0, -1)}0`));

const iterateRows = <Row>(statement: StatementSync, ...parameters: (string | number)[]) =>
  statement.iterate(...parameters) as unknown as IteratorObject<Row>;

export class Reader implements Disposable {
  readonly database: DatabaseSync;
  private readonly selectByKey: StatementSync;
  private readonly selectRevision: StatementSync;
  private readonly selectByKeyOrHash: StatementSync;
  private readonly selectRange: StatementSync;
  private readonly selectKeyRange: StatementSync;

  constructor(path: string) {
    using resources = new DisposableStack();
    // Closing a writable connection would checkpoint and delete the WAL, even of a file that was just found damaged.
    const options = { busyTimeoutMs: BUSY_TIMEOUT_MS, readOnly: true };
    const database = (this.database = resources.use(openDatabase(path, options)));
    this.selectByKey = database.prepare(`SELECT ${STORED_COLUMNS} FROM records WHERE key = ?`);
    this.selectRevision = database.prepare(SELECT_REVISION);
    this.selectByKeyOrHash = database.prepare(`
      SELECT 1, key FROM records WHERE key = ?
      UNION ALL SELECT 0, coalesce(CAST(key AS TEXT), '') FROM records WHERE key_hash = ?`);
    const selectInRange = (columns: string) =>
      database.prepare(`SELECT ${columns} FROM records WHERE ${KEY_RANGE} ORDER BY key`);
    this.selectRange = selectInRange(`hex(key), key, ${STORED_COLUMNS}`);
    this.selectKeyRange = selectInRange("hex(key), key");
    resources.move();
  }

  getMany(keys: readonly string[]): ReadResult[] {
    return keys.map((key) => this.tryGetRow(key));
  }

  getRevision(key: string): Revision {
    return (this.selectRevision.get(key) as unknown as [Revision] | undefined)?.[0] ?? ABSENT;
  }

  list(prefix: string, limit: number, cursor?: string): Page {
    return this.listRows(prefix, limit, cursor);
  }

  /**
   * Needs a dedicated reader. It copies the rows to a temporary file first, because an open read transaction prevents
   * checkpoints, and the WAL would grow for as long as a slow consumer takes.
   */
  *readSnapshot(prefix: string): Generator<Page> {
    const { database } = this;
    if (!this.copyToSnapshotTable(prefix)) {
      this.beginSnapshot(prefix);
      return yield* iteratePages((cursor) => this.listRows(prefix, SNAPSHOT_PAGE_SIZE, cursor));
    }
    const statement = database.prepare(`
      SELECT CAST(rowid AS TEXT), coalesce(CAST(key AS TEXT), ''), ${STORED_COLUMNS} FROM snapshot WHERE rowid >= ?`);
    yield* iteratePages((cursor) =>
      this.collectPage(iterateRows(statement, Number(cursor ?? 0)), SNAPSHOT_PAGE_SIZE),
    );
  }

  checkIntegrity(): string[] {
    const problems: string[] = [];
    try {
      const statement = this.database.prepare(`PRAGMA integrity_check(${MAX_PROBLEM_COUNT})`);
      for (const [text] of iterateRows<[string]>(statement)) problems.push(...text.split("\n"));
      if (problems[0] === "ok") return [];
      // SQLite's own message has only a row number.
      for (const [key] of iterateRows<[string]>(this.database.prepare(SELECT_UNINDEXED_KEYS)))
        problems.push(`the row with key ${quote(key)} does not match the index`);
    } catch (error) {
      if (!isCorruptionError(error)) throw error;
      problems.push(getErrorMessage(error));
    }
    return problems.filter((problem) => !problem.startsWith("***"));
  }

  [Symbol.dispose](): void {
    this.database.close();
  }

  protected listRows(
    prefix: string,
    limit: number,
    cursor = encodeHex(prefix),
    transformRows = (rows: Iterable<ListedRow>) => rows,
  ): Page {
    const readPage = (statement: StatementSync) =>
      this.collectPage(transformRows(iterateRows(statement, cursor, getRangeEnd(prefix))), limit);
    try {
      return readPage(this.selectRange);
    } catch (error) {
      if (!isCorruptionError(error)) throw error;
      // The index alone still names each key, so only the records in the damaged page are affected.
      return readPage(this.selectKeyRange);
    }
  }

  /** Starts the read transaction of a snapshot. */
  protected beginSnapshot(_prefix: string): void {
    this.database.exec("BEGIN");
  }

  protected tryGetRow(key: string): ReadResult {
    try {
      for (;;) {
        const row = this.selectByKey.get(key) as unknown as [Revision, string] | undefined;
        if (row) return { value: row[1], revision: row[0] };
        if (this.confirmAbsent(key)) return undefined;
      }
    } catch (error) {
      if (error instanceof DamagedRecordError) return error;
      if (!isCorruptionError(error)) throw error;
      return new DamagedRecordError({
        key,
        revision: undefined,
        reason: `SQLite: ${getErrorMessage(error)}`,
      });
    }
  }

  /** Returns false if the table is damaged. The index then still names the records that the copy lacks. */
  private copyToSnapshotTable(prefix: string): boolean {
    const { database } = this;
    const range = [encodeHex(prefix), getRangeEnd(prefix)];
    const copySql = "CREATE TEMP TABLE snapshot AS SELECT * FROM records";
    this.beginSnapshot(prefix);
    try {
      // Without a condition this scans the table, and so includes rows that a damaged index omits.
      if (prefix === ALL_KEYS) database.exec(copySql);
      else database.prepare(`${copySql} WHERE ${KEY_RANGE}`).run(...range);
      const countMissingSql = `SELECT count(*) - (SELECT count(*) FROM snapshot) FROM records WHERE ${KEY_RANGE}`;
      if (selectValue(database, countMissingSql, ...range) > 0) return false;
      database.exec("COMMIT");
      return true;
    } catch (error) {
      if (!isCorruptionError(error)) throw error;
      return false;
    } finally {
      if (database.isTransaction) database.exec("ROLLBACK");
    }
  }

  /** Returns false if the key was created since the lookup, and throws if only its hash leads to a row. */
  private confirmAbsent(key: string): boolean {
    const hash = hashKey(key);
    const rows = this.selectByKeyOrHash.all(key, hash) as unknown as [isByKey: number, key: string][];
    if (rows[0]?.[0] === 1) return false;
    // Another key with the same hash is a collision, not damage.
    if (rows.every(([, rowKey]) => rowKey !== key && hashKey(rowKey) === hash)) return true;
    throw new DamagedRecordError({ key, revision: undefined, reason: "its key or index entry is corrupt" });
  }

  /** Reads the record separately for a row that has only a key. */
  private collectPage(rows: Iterable<ListedRow>, limit: number): Page {
    const entries: ListedEntry[] = [];
    const damaged: DamagedRecord[] = [];
    const page: Page = { entries };
    let totalLength = 0;
    for (const [cursor, key, revision, value] of rows) {
      if (entries.length + damaged.length === limit || totalLength >= MAX_PAGE_LENGTH)
        return { ...page, cursor: cursor ?? encodeHex(key) };
      const result = value === undefined ? this.tryGetRow(key) : { value, revision: revision! };
      if (result instanceof DamagedRecordError) {
        damaged.push(result.record);
        page.damaged = damaged;
      } else if (result) {
        entries.push({ key, value: result.value, revision: result.revision });
        totalLength += result.value.length;
      }
    }
    return page;
  }
}

function* iteratePages(readPage: (cursor: string | undefined) => Page): Generator<Page> {
  let nextCursor: string | undefined;
  do {
    const { cursor, ...page } = readPage(nextCursor);
    yield page;
    nextCursor = cursor;
  } while (nextCursor !== undefined);
}
