import { renameSync } from "node:fs";
import { join } from "node:path";
import { supportsAtomicBatches } from "../../store/nats/version.ts";
import { CACHE_DIRECTORY, runCommand, unpackFromDebian } from "./debian.ts";

export interface NatsBinary {
  path: string;
  version: string;
}

const CACHED_BINARY_PATH = join(CACHE_DIRECTORY, "nats-server");

let foundBinary: NatsBinary | undefined;

function inspectBinary(path: string): NatsBinary | undefined {
  try {
    const version = /\d+\.\d+\.\d+/.exec(runCommand(path, ["--version"]))![0];
    return supportsAtomicBatches(version) ? { path, version } : undefined;
  } catch {
    return undefined;
  }
}

/** Returns a binary of version 2.12 or later, from PATH or else from the cache. */
export function findNatsBinary(): NatsBinary | undefined {
  return (foundBinary ??= inspectBinary("nats-server") ?? inspectBinary(CACHED_BINARY_PATH));
}

/** Unless a binary is available, unpacks Debian unstable's package into the cache. Throws on failure. */
export function provisionNats(): void {
  if (findNatsBinary()) return;
  unpackFromDebian(
    "unstable",
    () => ["nats-server"],
    (root) => {
      const unpackedPath = join(root, "usr/sbin/nats-server");
      runCommand(unpackedPath, ["--version"]);
      renameSync(unpackedPath, CACHED_BINARY_PATH);
    },
  );
}
