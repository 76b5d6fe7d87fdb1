/** The schema of a SQLite file, and the settings of every connection to it. */
import { randomInt } from "node:crypto";
import { closeSync, openSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { crc32 } from "node:zlib";
import { encodeJournalState } from "./journal/journal-state.ts";
import { getJournalLockPath, getJournalPath } from "./layout.ts";

export const SCHEMA_VERSION = 2;
/** A batch rewrites about one page per record, so a smaller page than the default 4,096 bytes means less to sync. */
export const PAGE_BYTES = 2048;
/** Opening waits while another process recovers the WAL or, as the last user, checkpoints it. */
const OPEN_TIMEOUT_MS = 15_000;

/** `key_hash` is a second path to each row, so that a damaged key or index entry is not reported as an absent key. */
const SCHEMA = `
  PRAGMA page_size = ${PAGE_BYTES};
  PRAGMA auto_vacuum = FULL;
  PRAGMA user_version = ${SCHEMA_VERSION};
  CREATE TABLE records (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    key_hash INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    value TEXT NOT NULL
  );
  CREATE INDEX records_by_key_hash ON records (key_hash);
  CREATE TABLE revision_counter (last_revision INTEGER NOT NULL);
  INSERT INTO revision_counter VALUES (0);
  PRAGMA journal_mode = WAL`;

export const INSERT_RECORD = "INSERT INTO records (key, key_hash, revision, value) VALUES (?, ?, ?, ?)";
export const SELECT_REVISION = "SELECT revision, id FROM records WHERE key = ?";
export const SELECT_LAST_REVISION = "SELECT last_revision FROM revision_counter";
export const UPDATE_LAST_REVISION = "UPDATE revision_counter SET last_revision = ?";

export const hashKey = (key: string) => crc32(key) | 0;

/** Rows are arrays. `busyTimeoutMs` applies once the file is open; SQLite blocks the thread while it waits. */
export function openDatabase(path: string, { busyTimeoutMs = 0, readOnly = false } = {}): DatabaseSync {
  const database = new DatabaseSync(path, { timeout: OPEN_TIMEOUT_MS, returnArrays: true, readOnly });
  try {
    database.exec("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cell_size_check = ON");
    database.exec(`PRAGMA busy_timeout = ${busyTimeoutMs}`);
    return database;
  } catch (error) {
    database.close();
    throw error;
  }
}

const createEmptyFile = (path: string) => closeSync(openSync(path, "wx", 0o600));

export function createDatabase(path: string): void {
  createEmptyFile(path);
  using database = new DatabaseSync(path);
  database.exec(SCHEMA);
}

/** Its revisions start above `lastRevision`. */
export function createJournal(databasePath: string, lastRevision = 0): void {
  createEmptyFile(getJournalPath(databasePath));
  createEmptyFile(getJournalLockPath(databasePath));
  using database = openDatabase(databasePath);
  const start = { sequence: lastRevision, position: 0, checksum: randomInt(2 ** 32) };
  database.exec("BEGIN; CREATE TABLE journal_state (state TEXT NOT NULL)");
  database
    .prepare("INSERT INTO journal_state VALUES (?)")
    .run(encodeJournalState({ start, requiredSequence: 0 }));
  database.exec("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)");
}

/** Returns the first column of the first row. */
export function selectValue<Value = number>(
  database: DatabaseSync,
  sql: string,
  ...parameters: string[]
): Value {
  return (database.prepare(sql).get(...parameters) as unknown as [Value])[0];
}
