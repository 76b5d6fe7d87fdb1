import { closeSync, fsyncSync, openSync } from "node:fs";

/** Syncs a file's content or a directory's entries. Windows cannot sync a descriptor that is open for reading. */
export function syncPath(path: string): void {
  if (process.platform === "win32") return;
  const descriptor = openSync(path, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}
