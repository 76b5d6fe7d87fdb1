/** Holds the write lock of one SQLite file, and writes its rows. Every method blocks its thread. */
import { closeSync } from "node:fs";
import type { DatabaseSync, StatementSync } from "node:sqlite";
import { encodeEnvelope } from "../checksum.ts";
import { ABSENT, type Revision } from "../store.ts";
import {
  hashKey,
  openDatabase,
  PAGE_BYTES,
  SELECT_LAST_REVISION,
  SELECT_REVISION,
  UPDATE_LAST_REVISION,
} from "./database.ts";
import { openHighWaterMark, writeHighWaterMark } from "./high-water-mark.ts";
import { acquireWriteLock, createLinkCheck, pollUntil } from "./write-lock.ts";
import type { WriteTarget } from "./write-target.ts";

const CHECKPOINT_TIMEOUT_MS = 100;
const CHECKPOINT_FRAME_COUNT = (8 * 1024 * 1024) / PAGE_BYTES;
const MAX_IDLE_WAL_BYTES = 16 * 1024 * 1024;
const CACHE_KIB = 32 * 1024;

const getRow = (statement: StatementSync, ...parameters: string[]) =>
  statement.get(...parameters) as unknown as number[] | undefined;

const STATEMENTS = {
  begin: "BEGIN IMMEDIATE",
  beginRead: "BEGIN",
  commit: "COMMIT",
  rollback: "ROLLBACK",
  selectLastRevision: SELECT_LAST_REVISION,
  updateLastRevision: UPDATE_LAST_REVISION,
  selectRevision: SELECT_REVISION,
  upsert: `
    INSERT INTO records (key, key_hash, revision, value) VALUES (?, ?, ?, CAST(? AS TEXT))
    ON CONFLICT (key) DO UPDATE SET revision = excluded.revision, value = excluded.value`,
  updateById: "UPDATE records SET revision = ?, value = CAST(? AS TEXT) WHERE id = ? AND +key = ?",
  remove: "DELETE FROM records WHERE key = ?",
  getWalSize: "PRAGMA wal_checkpoint(NOOP)",
  checkpoint: "PRAGMA wal_checkpoint(RESTART)",
  truncateWal: "PRAGMA wal_checkpoint(TRUNCATE)",
};

export class WriteConnection implements WriteTarget {
  readonly path: string;
  readonly database: DatabaseSync;
  private readonly statements: Record<keyof typeof STATEMENTS, StatementSync>;
  private readonly highWaterMarkDescriptor: number;
  /** For each file that a commit depends on. */
  private readonly linkChecks: (() => void)[] = [];
  /** Undefined until the transaction changes something. */
  private lastRevision: Revision | undefined;
  /** The WAL's frame count after the last checkpoint, if a reader kept that from completing. */
  private pinnedFrameCount = 0;
  private hasNewFrames = false;

  constructor(path: string) {
    using resources = new DisposableStack();
    this.path = path;
    const database = (this.database = resources.use(openDatabase(path)));
    database.exec(`
      PRAGMA wal_autocheckpoint = 0;
      PRAGMA secure_delete = ON;
      PRAGMA journal_size_limit = ${MAX_IDLE_WAL_BYTES};
      PRAGMA cache_size = -${CACHE_KIB}`);
    const prepared = Object.entries(STATEMENTS).map(([name, sql]) => [name, database.prepare(sql)]);
    this.statements = Object.fromEntries(prepared) as typeof this.statements;
    for (const file of [path, `${path}-wal`]) this.requireFile(file);
    this.highWaterMarkDescriptor = openHighWaterMark(path);
    resources.move();
  }

  /** Makes every later transaction fail if the file is deleted or replaced. */
  requireFile(path: string): void {
    this.linkChecks.push(createLinkCheck(path));
  }

  /** Runs `apply` in one synced transaction. If it throws, the transaction may or may not be durable. */
  runTransaction<Result>(apply: () => Result): Result {
    const { database, statements } = this;
    acquireWriteLock(statements.begin);
    try {
      const result = apply();
      const { lastRevision } = this;
      if (lastRevision !== undefined) statements.updateLastRevision.run(lastRevision);
      this.assertFilesLinked();
      statements.commit.run();
      if (lastRevision !== undefined) {
        this.hasNewFrames = true;
        writeHighWaterMark(this.highWaterMarkDescriptor, lastRevision);
      }
      return result;
    } finally {
      this.lastRevision = undefined;
      if (database.isTransaction) statements.rollback.run();
    }
  }

  /** Runs `read` on 1 snapshot of the rows, without the write lock. */
  runReadTransaction<Result>(read: () => Result): Result {
    this.statements.beginRead.run();
    try {
      const result = read();
      this.assertFilesLinked();
      return result;
    } finally {
      if (this.database.isTransaction) this.statements.rollback.run();
    }
  }

  getRevision(key: string): Revision {
    return this.findRow(key)?.[0] ?? ABSENT;
  }

  findRow(key: string): [revision: Revision, rowId: number] | undefined {
    return getRow(this.statements.selectRevision, key) as [Revision, number] | undefined;
  }

  write(key: string, value: string | undefined): Revision {
    const revision = this.raiseLastRevision();
    this.storeRow(key, value, revision);
    return value === undefined ? ABSENT : revision;
  }

  writePayload(key: string, payload: string): Revision {
    return this.write(key, encodeEnvelope(key, payload));
  }

  /**
   * `value` is text or its UTF-8 bytes, or undefined to remove the row. `rowIdHint` saves a lookup in the index if it is
   * right. The caller also calls `raiseLastRevision`.
   */
  storeRow(
    key: string,
    value: string | Uint8Array | undefined,
    revision: Revision,
    rowIdHint?: number,
  ): void {
    const { remove, updateById, upsert } = this.statements;
    if (value === undefined) remove.run(key);
    else if (!rowIdHint || updateById.run(revision, value, rowIdHint, key).changes === 0)
      upsert.run(key, hashKey(key), revision, value);
  }

  /** Every transaction that changes the file takes a revision, so that the high-water mark covers it and a snapshot notices it. */
  raiseLastRevision(): Revision {
    return (this.lastRevision = (this.lastRevision ?? getRow(this.statements.selectLastRevision)![0]!) + 1);
  }

  checkpointIfDue(): void {
    if (!this.hasNewFrames) return;
    this.hasNewFrames = false;
    const frameCount = this.getFrameCount();
    if (frameCount < this.pinnedFrameCount) this.pinnedFrameCount = 0;
    if (frameCount >= this.pinnedFrameCount + CHECKPOINT_FRAME_COUNT) this.checkpoint();
  }

  /**
   * SQLite's automatic checkpoint does not exclude writers, so with several processes it never reaches the end of the
   * WAL, which then grows without limit. A RESTART checkpoint takes the write lock.
   */
  checkpoint(): void {
    const frameCount = this.getFrameCount();
    const tryCheckpoint = () => {
      const [isBusy] = getRow(this.statements.checkpoint)!;
      return !isBusy || this.getFrameCount() < frameCount;
    };
    this.pinnedFrameCount = pollUntil(tryCheckpoint, CHECKPOINT_TIMEOUT_MS) ? 0 : frameCount;
  }

  /** Leaves every commit in the database file. The last connection to close may be read-only, and cannot do that. */
  emptyWal(): boolean {
    return pollUntil(() => getRow(this.statements.truncateWal)![0] === 0, CHECKPOINT_TIMEOUT_MS);
  }

  close(): void {
    closeSync(this.highWaterMarkDescriptor);
    this.database.close();
  }

  private assertFilesLinked(): void {
    for (const assertLinked of this.linkChecks) assertLinked();
  }

  private getFrameCount(): number {
    return getRow(this.statements.getWalSize)![1]!;
  }
}
