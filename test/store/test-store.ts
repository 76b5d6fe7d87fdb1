import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { openStore, type OpenStoreOptions } from "../../store/open-store.ts";

/** The directory is removed when the test ends. */
export function createStoreDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), "shardling-store-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** The store is closed when the test ends. */
export async function openTestStore(url: string, options?: OpenStoreOptions) {
  const store = await openStore(url, options);
  onTestFinished(() => store.close());
  return store;
}
