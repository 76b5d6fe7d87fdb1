import { accessSync, constants, existsSync, statfsSync } from "node:fs";
import { dirname } from "node:path";
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";

const SQLITE_BUSY = 5;
const SQLITE_CORRUPT = 11;
const SQLITE_FULL = 13;
const SQLITE_NOTADB = 26;
const LOW_SPACE_BYTES = 1024 * 1024;

const getPrimaryCode = (error: unknown) => ((error as { errcode?: number }).errcode ?? 0) & 0xff;

export const isBusyError = (error: unknown) => getPrimaryCode(error) === SQLITE_BUSY;

export const isCorruptionError = (error: unknown) =>
  [SQLITE_CORRUPT, SQLITE_NOTADB].includes(getPrimaryCode(error));

function isDiskFull(path: string): boolean {
  const { bavail, bsize } = statfsSync(dirname(path));
  return bavail * bsize < LOW_SPACE_BYTES;
}

export function checkFreeSpace(path: string): void {
  if (isDiskFull(path)) throw new ShardlingError("unavailable", `cannot use ${path}: the disk is full`);
}

/** SQLite reports most failures of the file system as "disk I/O error", without the errno. */
function describeCause(path: string, error: unknown): string {
  if (isBusyError(error)) return "another process holds its lock; resume or stop that process";
  try {
    if (getPrimaryCode(error) === SQLITE_FULL || isDiskFull(path)) return "the disk is full";
    accessSync(dirname(path), constants.W_OK);
    for (const file of [path, `${path}-wal`]) if (existsSync(file)) accessSync(file, constants.W_OK);
    return getErrorMessage(error);
  } catch (accessError) {
    const { code } = accessError as NodeJS.ErrnoException;
    return code === "ENOENT" ? "its directory was deleted" : `it is read-only (${code})`;
  }
}

export function createDamagedFileError(path: string, reason: string): ShardlingError {
  return new ShardlingError("unreadable", `${path} is damaged and was not modified: ${reason}`);
}

/** Returns an error that names the file and the cause. */
export function translateError(path: string, error: unknown): ShardlingError {
  if (error instanceof ShardlingError) return error;
  if (isCorruptionError(error)) return createDamagedFileError(path, getErrorMessage(error));
  return new ShardlingError("unavailable", `cannot use ${path}: ${describeCause(path, error)}`);
}
