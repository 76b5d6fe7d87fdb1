import { statSync } from "node:fs";
import { open } from "lmdb";
import { encodeEnvelope } from "../checksum.ts";
import { FORMAT_KEY, FORMAT_VALUE, isLeaseKey } from "../records/keys.ts";
import {
  createDatabase,
  createJournal,
  hashKey,
  INSERT_RECORD,
  openDatabase,
  UPDATE_LAST_REVISION,
} from "../sqlite/database.ts";
import { createDamagedFileError } from "../sqlite/errors.ts";
import { getRecordsPath } from "../sqlite/layout.ts";
import { convertFormat1Value } from "./convert-value.ts";

export const LMDB_OPTIONS = { noSubdir: true, overlappingSync: false, maxReaders: 4096 };
/** The revision allocator of release 0.1. */
const BLOCKS_KEY = "/blocks";
const MIN_LMDB_BYTES = 2 * 4096;
const PROGRESS_INTERVAL_MS = 1000;
const TRANSACTION_LENGTH = 16 * 1024 * 1024;

interface CopyProgress {
  copiedCount: number;
  totalCount: number;
}

function openSource(path: string) {
  const fileBytes = statSync(path).size;
  // lmdb would initialize an empty file.
  if (fileBytes < MIN_LMDB_BYTES) throw createDamagedFileError(path, `it is truncated to ${fileBytes} bytes`);
  const source = open<string, Buffer>({
    ...LMDB_OPTIONS,
    path,
    readOnly: true,
    encoding: "string",
    keyEncoding: "binary",
    useVersions: true,
  });
  const { entryCount, pageSize } = source.getStats() as { entryCount: number; pageSize: number };
  // The missing part of a page would read as zeros.
  if (fileBytes % pageSize !== 0) throw createDamagedFileError(path, `it is truncated to ${fileBytes} bytes`);
  return { source, totalCount: entryCount };
}

/** Creates the SQLite file of records in `targetDirectory`. Leases are omitted: no process that holds one is running. */
export function copyLmdbRecords(
  sourcePath: string,
  targetDirectory: string,
  onProgress: (progress: CopyProgress) => void,
): void {
  const { source, totalCount } = openSource(sourcePath);
  createDatabase(getRecordsPath(targetDirectory));
  using target = openDatabase(getRecordsPath(targetDirectory));
  const insert = target.prepare(INSERT_RECORD);
  let copiedCount = 0;
  let uncommittedLength = 0;
  let nextProgressMs = 0;
  target.exec("BEGIN");
  for (const { key: keyBytes, value } of source.getRange({})) {
    if (performance.now() >= nextProgressMs) {
      nextProgressMs = performance.now() + PROGRESS_INTERVAL_MS;
      onProgress({ copiedCount, totalCount });
    }
    copiedCount++;
    const key = keyBytes.toString();
    if (key === BLOCKS_KEY || isLeaseKey(key)) continue;
    // A value that does not convert gets no checksum, so it is kept and reads as damaged.
    const payload = convertFormat1Value(key, value);
    insert.run(key, hashKey(key), copiedCount, payload === undefined ? value : encodeEnvelope(key, payload));
    uncommittedLength += value.length;
    if (uncommittedLength < TRANSACTION_LENGTH) continue;
    uncommittedLength = 0;
    target.exec("COMMIT; BEGIN");
  }
  if (copiedCount !== totalCount)
    throw createDamagedFileError(sourcePath, `only ${copiedCount} of its ${totalCount} records can be read`);
  insert.run(FORMAT_KEY, hashKey(FORMAT_KEY), copiedCount + 1, encodeEnvelope(FORMAT_KEY, FORMAT_VALUE));
  target.prepare(UPDATE_LAST_REVISION).run(copiedCount + 1);
  target.exec("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)");
  createJournal(getRecordsPath(targetDirectory), copiedCount + 1);
  onProgress({ copiedCount, totalCount });
}
