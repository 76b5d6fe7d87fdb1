import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import { type BackupRecord, decodeBackup, encodeBackup } from "../../admin/backup/file-format.ts";
import { exportBackup, type ExportOptions } from "../../admin/backup/export.ts";
import { importBackup, type ImportOptions } from "../../admin/backup/import.ts";
import type { Stores } from "../../cluster/store-pairing.ts";
import { systemRuntime } from "../../core/runtime.ts";
import type { Store } from "../../store/store.ts";
import { openTestStore, createStoreDirectory } from "../store/test-store.ts";

export const getSamplePath = (name: string) =>
  fileURLToPath(new URL(`../fixtures/data/v1/${name}`, import.meta.url));
export const SAMPLE_BACKUP = readFileSync(getSamplePath("backup.jsonl"), "utf8");

/** Returns a directory with the embedded store that release 0.1 wrote. It is removed when the current test ends. */
export function unpackEmbeddedSample(): string {
  const directory = createStoreDirectory();
  mkdirSync(join(directory, "default"));
  writeFileSync(join(directory, "default/data"), gunzipSync(readFileSync(getSamplePath("data.gz"))));
  return directory;
}

export const createStores = (store: Store, stateStore?: Store): Stores => ({
  runtime: systemRuntime,
  store,
  stateStore,
});

/** With a stopped clock no lease appears expired, however late it is renewed. */
export const createStoresWithStoppedClock = (store: Store): Stores => ({
  runtime: { ...systemRuntime, now: () => 0 },
  store,
});

/** Opens an empty embedded store, which is removed when the current test ends. */
export async function createEmptyStore() {
  const url = `file:${createStoreDirectory()}`;
  const store = await openTestStore(url);
  return { url, store, stores: createStores(store) };
}

const decodeBlocks = (backup: string | Buffer) => decodeBackup(Readable.from([Buffer.from(backup)]));

/** Returns the records sorted by key. */
export async function readRecords(backup: string | Buffer): Promise<BackupRecord[]> {
  const allRecords = [];
  for await (const { records } of decodeBlocks(backup)) allRecords.push(...records);
  return allRecords.sort(([left], [right]) => (left < right ? -1 : 1));
}

export const parseHeader = (backup: string) => JSON.parse(backup.split("\n")[0]);

export function createBackup(records: BackupRecord[], header = parseHeader(SAMPLE_BACKUP)): Promise<string> {
  return text(encodeBackup(header, Readable.from(records)));
}

export function exportToText(stores: Stores, options?: ExportOptions): Promise<string> {
  return text(exportBackup(stores, options));
}

export function importFromText(stores: Stores, backup: string, options?: ImportOptions) {
  return importBackup(stores, decodeBlocks(backup), options);
}
