/** The implementations of the export, import, verify and adopt commands. */
import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { rename, rm, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { exportBackup } from "../admin/backup/export.ts";
import { type BackupBlock, decodeBackup } from "../admin/backup/file-format.ts";
import { importBackup } from "../admin/backup/import.ts";
import { type Damage, verifyStore } from "../admin/backup/verify.ts";
import { assertClusterStopped } from "../cluster/membership/cluster-liveness.ts";
import { adoptStateStore, getStateStore, hasEntities, type Stores } from "../cluster/store-pairing.ts";
import { syncPath } from "../core/file-sync.ts";
import { formatCount, formatNumber } from "../core/format.ts";
import { type Log, silentLog, systemRuntime } from "../core/runtime.ts";
import { escapeUnprintable, quote } from "../core/text.ts";
import { upgradeStores } from "../server/upgrade-stores.ts";
import { openStore } from "../store/open-store.ts";
import { RECORD_PREFIX } from "../store/records/keys.ts";
import { EXIT_CODES } from "./admin-command.ts";
import { printJson, printLine, showProgress } from "./output.ts";
import type { StoreFlags } from "./store-flags.ts";

const STDIO_PATH = "-";

/** Uses standard error, because standard output may carry the backup. */
function printStatus(line: string): void {
  showProgress("");
  process.stderr.write(`${escapeUnprintable(line)}\n`);
}

/** Shows a migration's progress. A failure needs no log line, because it ends the command with its message. */
const progressLog: Log = {
  ...silentLog,
  info: (fields, message) => {
    const { copiedCount, totalCount } = fields as Record<string, number | undefined>;
    if (totalCount !== undefined)
      printStatus(`${message}: ${formatNumber(copiedCount!)} of ${formatNumber(totalCount)} records`);
  },
};

function createEntityCounter(verb: string) {
  let count = 0;
  const formatSummary = () => `${verb} ${formatNumber(count)} ${count === 1 ? "entity" : "entities"}`;
  const onRecord = (key: string) => {
    if (key.startsWith(RECORD_PREFIX) && ++count % 1000 === 0) showProgress(formatSummary());
  };
  return { formatSummary, onRecord };
}

async function runWithStores(
  flags: StoreFlags & { create?: boolean },
  task: (stores: Stores) => Promise<void>,
): Promise<void> {
  const options = {
    cluster: flags.cluster,
    insecure: flags.insecure,
    create: flags.create,
    log: progressLog,
  };
  await using cleanup = new AsyncDisposableStack();
  const connectToStore = async (url: string) =>
    cleanup.adopt(await openStore(url, options), (store) => store.close());
  const store = await connectToStore(flags.store);
  const stateStore = flags.stateStore === undefined ? undefined : await connectToStore(flags.stateStore);
  await task({ runtime: systemRuntime, store, stateStore });
}

/** Writes a temporary file with mode 0600, and renames it to `file` once it is complete and flushed. */
async function writeFileAtomically(file: string, text: AsyncIterable<string>): Promise<void> {
  const temporaryPath = `${file}.${systemRuntime.createUniqueId()}.partial`;
  try {
    await pipeline(text, createWriteStream(temporaryPath, { flags: "wx", mode: 0o600, flush: true }));
    await rename(temporaryPath, file);
  } finally {
    await rm(temporaryPath, { force: true });
  }
  syncPath(dirname(file));
}

export async function runExport(file: string, flags: StoreFlags & { allowDamaged?: boolean }): Promise<void> {
  const isPiped = file === STDIO_PATH;
  if (isPiped && process.stdout.isTTY)
    throw new Error("standard output is a terminal; specify a file to write, or pipe the output");
  if (!isPiped && existsSync(file))
    throw new Error(`${quote(file)} exists; remove it or choose another name`);
  await runWithStores({ ...flags, create: false }, async (stores) => {
    const { formatSummary, onRecord } = createEntityCounter("exported");
    const onDamage = flags.allowDamaged
      ? (description: string) => printStatus(`warning: ${description}`)
      : undefined;
    const text = exportBackup(stores, { onRecord, onDamage });
    await (isPiped ? pipeline(text, process.stdout) : writeFileAtomically(file, text));
    printStatus(formatSummary());
  });
}

export async function runImport(
  file: string,
  flags: StoreFlags & { replace?: boolean; verify?: boolean },
): Promise<void> {
  const isPiped = file === STDIO_PATH;
  if (isPiped && process.stdin.isTTY)
    throw new Error("standard input is a terminal; specify a file to read, or pipe a backup in");
  const canReadTwice = !isPiped && (await stat(file)).isFile();
  if (flags.replace && !canReadTwice)
    throw new Error(
      `--replace requires a regular file, so that the whole backup is verified before anything is deleted; got ${quote(file)}`,
    );
  const readBackup = () => decodeBackup(isPiped ? process.stdin : createReadStream(file));
  if (flags.verify) return printLine(await verifyBackup(readBackup()));
  if (canReadTwice) await verifyBackup(readBackup());
  await runWithStores(flags, async (stores) => {
    const { formatSummary, onRecord } = createEntityCounter("imported");
    const onUnindexed = (key: string, reason: string) =>
      printStatus(
        `warning: ${quote(key)} was copied, but its timers and sends will not activate it: ${reason}`,
      );
    const { isSnapshot } = await importBackup(stores, readBackup(), {
      replace: flags.replace,
      onRecord,
      onUnindexed,
    });
    printStatus(formatSummary());
    if (!isSnapshot)
      printStatus(
        "warning: release 0.1 took this backup from a running cluster, so a send between two entities may be missing on either side",
      );
  });
}

async function verifyBackup(blocks: AsyncIterable<BackupBlock>): Promise<string> {
  const { formatSummary, onRecord } = createEntityCounter("checked");
  let origin = "";
  for await (const { header, records } of blocks) {
    origin = `a ${header.wasRunning ? "running" : "stopped"} cluster at ${escapeUnprintable(header.takenAt)}`;
    for (const [key] of records) onRecord(key);
  }
  showProgress("");
  return `${formatSummary()}: the backup is intact, and was taken from ${origin}`;
}

export function runVerify(flags: StoreFlags & { json?: boolean }): Promise<void> {
  return runWithStores({ ...flags, create: false }, async (stores) => {
    const damage: (Damage & { store: string })[] = [];
    let recordCount = 0;
    for (const [name, store] of Object.entries({ store: stores.store, "state-store": stores.stateStore })) {
      if (!store) continue;
      await verifyStore(stores.runtime, store, {
        onDamage: (storeDamage) => damage.push({ store: name, ...storeDamage }),
        onProgress: (count) => showProgress(`checked ${formatNumber((recordCount += count))} records`),
      });
    }
    showProgress("");
    if (recordCount === 0 && damage.length === 0)
      throw new Error("no node has run on this store; check --store and --cluster");
    if (damage.length > 0) process.exitCode = EXIT_CODES.unhealthy;
    if (flags.json) return printJson({ recordCount, damage });
    for (const { store, key, reason } of damage)
      printLine(escapeUnprintable(`--${store}: ${key === null ? "" : `${JSON.stringify(key)}: `}${reason}`));
    printLine(
      `checked ${formatNumber(recordCount)} records: ${damage.length === 0 ? "no damage" : formatCount(damage.length, "error")}`,
    );
  });
}

export function runAdopt(flags: StoreFlags & { allowEmpty?: boolean }): Promise<void> {
  return runWithStores(flags, async (stores) => {
    await assertClusterStopped(stores);
    await adoptStateStore(stores, flags);
    await upgradeStores(stores, silentLog);
    const isEmpty = !(await hasEntities(getStateStore(stores)));
    const flagName = stores.stateStore ? "--state-store" : "--store";
    printLine(
      `the cluster now keeps its state in that ${flagName}, which has ${isEmpty ? "no " : ""}entities`,
    );
  });
}
