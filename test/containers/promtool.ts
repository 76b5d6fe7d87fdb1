import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { CACHE_DIRECTORY, findInstalledProgram, unpackFromDebian } from "../support/debian.ts";

const CACHED_PATH = join(CACHE_DIRECTORY, "promtool");

export function findPromtool(): string | undefined {
  return findInstalledProgram("promtool") ?? (existsSync(CACHED_PATH) ? CACHED_PATH : undefined);
}

/** On Debian, unpacks promtool into the cache unless it is available. */
export function provisionPromtool(): void {
  if (findPromtool() || !existsSync("/etc/debian_version")) return;
  unpackFromDebian(
    "unstable",
    () => ["promtool"],
    (root) => renameSync(join(root, "usr/bin/promtool"), CACHED_PATH),
  );
}
