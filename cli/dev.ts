/** `shardling dev`: the router runs in this process, and the nodes in a child process that is replaced when the module changes. */
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import * as inspector from "node:inspector";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import { getErrorMessage } from "../core/errors.ts";
import { PeriodicTask } from "../core/periodic-task.ts";
import { systemRuntime } from "../core/runtime.ts";
import { escapeUnprintable } from "../core/text.ts";
import type { DevReport, DevSettings, InspectorAddress } from "./dev-child-process.ts";
import { printLine } from "./output.ts";

const CHILD_PATH = fileURLToPath(new URL(`dev-child-process${extname(import.meta.url)}`, import.meta.url));
const WATCH_INTERVAL_MS = 150;
const INSPECT_FLAG = /^--inspect(-brk|-wait)?(=|$)/;

/** Polls by path, because many editors save by replacing the file. Returns 0 if `file` does not exist. */
function getChangeTime(file: string): number {
  try {
    return statSync(file).ctimeMs;
  } catch {
    return 0;
  }
}

async function stopChild(child: ChildProcess | undefined): Promise<void> {
  if (!child?.connected) return;
  const exited = once(child, "exit");
  child.disconnect();
  await exited;
}

function parseInspectorUrl(url: string): InspectorAddress {
  const { hostname, port } = new URL(url);
  return { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port) };
}

/** `node --inspect` opens the inspector in this process, which runs no handler. Returns its address for the nodes. */
function releaseOwnInspector(): InspectorAddress | undefined {
  const url = inspector.url();
  if (url === undefined || !process.execArgv.some((flag) => INSPECT_FLAG.test(flag))) return undefined;
  inspector.close();
  return parseInspectorUrl(url);
}

/** The previous child must have exited, since it held the port. Returns the bound address, so that port 0 is chosen once. */
async function openInspector(child: ChildProcess, address: InspectorAddress): Promise<InspectorAddress> {
  const url = await new Promise<string | null>((resolve) => {
    child.once("message", resolve).once("exit", () => resolve(null));
    child.send(address, (error) => error && resolve(null));
  });
  if (url !== null) return parseInspectorUrl(url);
  throw new Error(
    `cannot open the inspector on ${address.host}:${address.port}; set --inspect-port to a free port`,
  );
}

export class DevNodes {
  private child: ChildProcess | undefined;
  /** The last observed ctime of each watched file. */
  private readonly changeTimes = new Map<string, number>();
  private isStale = false;
  /** Reloads never overlap. */
  private readonly reloadTask = new PeriodicTask(
    systemRuntime,
    WATCH_INTERVAL_MS,
    () => this.reloadIfStale(),
    (error) => process.stderr.write(`not reloaded: ${escapeUnprintable(getErrorMessage(error))}\n`),
  );
  private readonly settings: DevSettings;
  private inspectorAddress: InspectorAddress | undefined;

  constructor(settings: DevSettings) {
    this.inspectorAddress = settings.inspect ?? releaseOwnInspector();
    this.settings = { ...settings, inspect: this.inspectorAddress };
  }

  /** The new nodes join before the old ones drain, so no call fails, and a module that fails to load changes nothing. */
  async start(): Promise<void> {
    const startedAt = systemRuntime.wallNow();
    const child = fork(CHILD_PATH, [JSON.stringify(this.settings)], {
      execArgv: process.execArgv.filter((flag) => !INSPECT_FLAG.test(flag)),
    });
    const report = await new Promise<DevReport>((resolve) => {
      child
        .once("message", resolve)
        .once("exit", () => resolve({ files: [], error: "the nodes' process exited" }));
    });
    for (const file of report.files) this.watchFile(file, startedAt);
    if (report.error !== undefined) {
      await stopChild(child);
      throw new Error(report.error);
    }
    const previousChild = this.child;
    this.child = child;
    child.once("exit", () => (this.isStale ||= this.child === child));
    await stopChild(previousChild);
    if (this.inspectorAddress) this.inspectorAddress = await openInspector(child, this.inspectorAddress);
  }

  async stop(): Promise<void> {
    await this.reloadTask.stop();
    await stopChild(this.child);
  }

  private async reloadIfStale(): Promise<void> {
    for (const [file, previousChangeTime] of this.changeTimes) {
      const changeTime = getChangeTime(file);
      this.changeTimes.set(file, changeTime);
      if (changeTime !== previousChangeTime) this.isStale = true;
    }
    if (!this.isStale) return;
    this.isStale = false;
    await this.start();
    printLine(`reloaded ${escapeUnprintable(this.settings.module)}`);
  }

  /** A file is reported only after it has loaded, so it may have been saved again since `loadStartedAt`. */
  private watchFile(file: string, loadStartedAt: number): void {
    if (this.changeTimes.has(file)) return;
    const changeTime = getChangeTime(file);
    this.changeTimes.set(file, changeTime);
    if (changeTime >= loadStartedAt) this.isStale = true;
  }
}
