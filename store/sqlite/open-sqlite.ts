import { existsSync, linkSync, mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { syncPath } from "../../core/file-sync.ts";
import { type Log, systemRuntime } from "../../core/runtime.ts";
import { migrateLmdbDirectory } from "../format-1/migrate-lmdb.ts";
import type { Store } from "../store.ts";
import { DatabaseFile } from "./database-file.ts";
import { createDatabase, createJournal } from "./database.ts";
import { translateError } from "./errors.ts";
import { getDataPath, getLeasesPath, getRecordsPath, getRetiredDataPath } from "./layout.ts";
import { SqliteStore } from "./sqlite-store.ts";

function createClusterDirectory(path: string): void {
  let firstCreated: string | undefined;
  try {
    firstCreated = mkdirSync(path, { recursive: true, mode: 0o700 });
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code !== "ENOTDIR" && code !== "EEXIST") throw error;
    throw new Error(`cannot create the directory ${path}: a component of the path is not a directory`, {
      cause: error,
    });
  }
  // A power failure loses a synced file if the directory entries that lead to it are not synced.
  for (let child = path; firstCreated !== undefined && child.startsWith(firstCreated); child = dirname(child))
    syncPath(dirname(child));
}

/** `publish` builds `path` in a staging directory, then creates it in one step that fails if another process was first. */
function createIfMissing(path: string, publish: (stagingDirectory: string) => void): void {
  if (existsSync(path)) return;
  const stagingDirectory = `${path}.new-${systemRuntime.createUniqueId()}`;
  try {
    mkdirSync(stagingDirectory, { mode: 0o700 });
    publish(stagingDirectory);
  } catch (error) {
    if (!existsSync(path)) throw translateError(path, error);
  } finally {
    rmSync(stagingDirectory, { recursive: true, force: true });
  }
}

function createMissingFiles(dataPath: string): void {
  createIfMissing(dataPath, (stagingDirectory) => {
    createDatabase(getRecordsPath(stagingDirectory));
    createJournal(getRecordsPath(stagingDirectory));
    syncPath(stagingDirectory);
    renameSync(stagingDirectory, dataPath);
  });
  // Leases are obsolete once every process has stopped, so an operator repairs this file by deleting it.
  createIfMissing(getLeasesPath(dataPath), (stagingDirectory) => {
    createDatabase(getLeasesPath(stagingDirectory));
    linkSync(getLeasesPath(stagingDirectory), getLeasesPath(dataPath));
  });
  syncPath(dataPath);
  syncPath(dirname(dataPath));
}

export async function openSqlite(directory: string, cluster: string, log: Log): Promise<Store> {
  const clusterDirectory = resolve(directory, cluster);
  const dataPath = getDataPath(clusterDirectory);
  createClusterDirectory(clusterDirectory);
  // In this order, because a concurrent migration renames the first to the second.
  if (
    statSync(dataPath, { throwIfNoEntry: false })?.isFile() ||
    existsSync(getRetiredDataPath(clusterDirectory))
  )
    await migrateLmdbDirectory(clusterDirectory, log);
  createMissingFiles(dataPath);

  const records = new DatabaseFile(getRecordsPath(dataPath), log, { hasJournal: true });
  try {
    return new SqliteStore(records, new DatabaseFile(getLeasesPath(dataPath), log));
  } catch (error) {
    await records.close();
    throw error;
  }
}
