/**
 * Migrates a format 1 directory from LMDB to SQLite. Usage: lmdb-migration-process CLUSTER_DIRECTORY
 *
 * 1. Lock out other migrations, and fail if a 0.1 process has the directory open.
 * 2. Fence out 0.1: replace `opening`, which it opens before `data`, with a directory.
 * 3. Copy every record into a staging directory, and sync it. A crash up to here repeats the copy.
 * 4. Rename `data` to `data.format-1`, then the staging directory to `data`. A crash between them resumes here.
 * 5. Delete the format 1 files. The directory `data` now fences out 0.1.
 */
import { existsSync, mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { open, type RootDatabase } from "lmdb";
import { ShardlingError } from "../../core/errors.ts";
import { syncPath } from "../../core/file-sync.ts";
import { isBusyError, translateError } from "../sqlite/errors.ts";
import { getDataPath, getRetiredDataPath } from "../sqlite/layout.ts";
import { copyLmdbRecords, LMDB_OPTIONS } from "./copy-lmdb.ts";
import type { MigrationMessage } from "./migrate-lmdb.ts";

const MAX_LOCK_TIMEOUT_MS = 2 ** 31 - 1;
const FORMAT_1_LOCK_FILES = ["data-lock", "writing", "writing-lock", "opening", "opening-lock"];

const clusterDirectory = process.argv[2]!;
const dataPath = getDataPath(clusterDirectory);
const retiredPath = getRetiredDataPath(clusterDirectory);
const stagingPath = `${dataPath}.migrating`;
const fencePath = join(clusterDirectory, "opening");

/** The callback discards the error of a parent that has exited: the migration continues without it. */
const sendMessage = (message: MigrationMessage) => void process.send!(message, () => {});
const getStats = (path: string) => statSync(path, { throwIfNoEntry: false });
const removePath = (path: string) => rmSync(path, { recursive: true, force: true });

/** The operating system releases the lock if this process dies. */
function acquireMigrationLock(): DatabaseSync {
  const lock = new DatabaseSync(join(clusterDirectory, "migration.lock"));
  try {
    lock.exec("BEGIN IMMEDIATE");
  } catch (error) {
    if (!isBusyError(error)) throw error;
    sendMessage({ kind: "waiting" });
    lock.exec(`PRAGMA busy_timeout = ${MAX_LOCK_TIMEOUT_MS}; BEGIN IMMEDIATE`);
  }
  return lock;
}

/**
 * Each 0.1 connection keeps a reader slot in `opening` until it closes, and LMDB clears the slots when the file has no
 * other user. `data` is not inspected, because opening it can undo a concurrent commit.
 */
function assertNotInUse(opening: RootDatabase | undefined): void {
  const readerList = opening?.readerList() ?? "";
  const processIds = new Set(readerList.matchAll(/^ *(\d+) /gm).map(([, processId]) => processId));
  if (processIds.size === 0) return;
  throw new ShardlingError(
    "unavailable",
    `Shardling 0.1 is using ${clusterDirectory} (process ids ${[...processIds].join(", ")}); ` +
      "stop every 0.1 process, then start this one again to migrate the store",
  );
}

function copyToStagingDirectory(): void {
  const isFenced = getStats(fencePath)?.isDirectory();
  const opening = isFenced ? undefined : open({ ...LMDB_OPTIONS, path: fencePath });
  assertNotInUse(opening);
  try {
    if (!isFenced) {
      rmSync(fencePath);
      mkdirSync(fencePath);
    }
    // Both checks are for a 0.1 process that opened the file just before the fence replaced it.
    assertNotInUse(opening);
    syncPath(clusterDirectory);
    removePath(stagingPath);
    mkdirSync(stagingPath, { mode: 0o700 });
    copyLmdbRecords(dataPath, stagingPath, (progress) => sendMessage({ kind: "progress", ...progress }));
    syncPath(stagingPath);
    assertNotInUse(opening);
  } catch (error) {
    const translated = translateError(dataPath, error);
    removePath(stagingPath);
    removePath(fencePath);
    throw translated;
  }
}

function migrateDirectory(): void {
  using _lock = acquireMigrationLock();
  if (getStats(dataPath)?.isFile()) {
    copyToStagingDirectory();
    renameSync(dataPath, retiredPath);
  }
  if (!existsSync(dataPath)) renameSync(stagingPath, dataPath);
  syncPath(clusterDirectory);
  for (const name of FORMAT_1_LOCK_FILES) removePath(join(clusterDirectory, name));
  removePath(retiredPath);
}

try {
  migrateDirectory();
} catch (error) {
  const { code, message } = translateError(dataPath, error);
  sendMessage({ kind: "failure", failure: { code, message } });
  process.exitCode = 1;
}
