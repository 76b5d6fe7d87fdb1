/** Runs the migration in a child process, because lmdb dies from a signal on a truncated or corrupt file. */
import { fork } from "node:child_process";
import { once } from "node:events";
import { extname } from "node:path";
import { createError, type Failure } from "../../core/errors.ts";
import type { Log } from "../../core/runtime.ts";
import { createDamagedFileError } from "../sqlite/errors.ts";
import { getDataPath } from "../sqlite/layout.ts";

export type MigrationMessage =
  | { kind: "progress"; copiedCount: number; totalCount: number }
  | { kind: "waiting" }
  | { kind: "failure"; failure: Failure };

const CHILD_URL = new URL(`lmdb-migration-process${extname(import.meta.url)}`, import.meta.url);
const CORRUPTION_SIGNALS = ["SIGBUS", "SIGSEGV", "SIGABRT"];

export async function migrateLmdbDirectory(clusterDirectory: string, log: Log): Promise<void> {
  const child = fork(CHILD_URL, [clusterDirectory], {
    execArgv: [],
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  });
  let failure: Failure | undefined;
  child.on("message", (message: MigrationMessage) => {
    if (message.kind === "failure") failure = message.failure;
    else if (message.kind === "waiting")
      log.info({}, "waiting for another process to migrate the store to format 2");
    else
      log.info(
        { copiedCount: message.copiedCount, totalCount: message.totalCount },
        "migrating the store to format 2",
      );
  });
  const [exitCode, signal] = (await once(child, "close")) as [number | null, string | null];
  if (exitCode === 0) return;
  if (failure) throw createError(failure);
  if (CORRUPTION_SIGNALS.includes(signal!))
    throw createDamagedFileError(
      getDataPath(clusterDirectory),
      `it is truncated or corrupt (${signal} while reading it)`,
    );
  throw new Error(
    `the migration to format 2 ended with ${signal ?? `exit code ${exitCode}`}; start again to repeat it`,
  );
}
