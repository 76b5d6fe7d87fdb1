/** The node's side of the watchdog thread. */
import { once } from "node:events";
import { url as getDebuggerUrl } from "node:inspector";
import { extname } from "node:path";
import { getHeapStatistics } from "node:v8";
import { isMainThread, Worker } from "node:worker_threads";
import { getRenewalIntervalMs, type Lease } from "../../cluster/membership/lease.ts";
import { getErrorMessage } from "../../core/errors.ts";
import { decodeId } from "../../core/ids.ts";
import { systemRuntime } from "../../core/runtime.ts";
import {
  currentHandlerStorage,
  handlerSlot,
  type IsolatedNode,
  trackHandlerCallbacks,
} from "./current-handler.ts";
import { watchSelfTermination } from "./self-termination.ts";
import {
  REPORT_TIMEOUT_MS,
  Signal,
  type WatchdogConfig,
  type WatchdogMessage,
  type WatchdogRequest,
  type WatchdogSettings,
} from "./watchdog-protocol.ts";

const MAX_HEARTBEAT_INTERVAL_MS = 100;
const WORKER_URL = new URL(`watchdog-worker${extname(import.meta.url)}`, import.meta.url);

const watchdogsByKey = new Map<string, Watchdog>();
/** Defined while there is any watchdog. */
let processHooks: Disposable | undefined;

function installProcessHooks(): Disposable {
  const hooks = new DisposableStack();
  hooks.use(trackHandlerCallbacks());
  hooks.use(
    watchSelfTermination((functionName) => {
      for (const watchdog of watchdogsByKey.values()) watchdog.reportTermination(functionName);
    }),
  );
  return hooks;
}

export class Watchdog {
  /** Rejects if the worker cannot start. */
  readonly started: Promise<unknown>;
  private readonly key: string;
  /** The lease is undefined until the node has joined. */
  private readonly leasesByNode = new Map<IsolatedNode, Lease | undefined>();
  private readonly signals = new Int32Array(new SharedArrayBuffer(4 * Object.keys(Signal).length));
  private readonly worker: Worker;
  private readonly exited: Promise<unknown>;
  private readonly heartbeatTimer: NodeJS.Timeout;

  private constructor(key: string, settings: WatchdogSettings) {
    const workerData: WatchdogConfig = {
      ...settings,
      signals: this.signals,
      slotBuffer: handlerSlot.buffer,
      isForMainThread: isMainThread,
    };
    this.key = key;
    // It inherits no flags, so that the host program's preloaded modules stay out of it.
    this.worker = new Worker(WORKER_URL, { workerData, execArgv: [], name: "shardling watchdog" });
    this.started = once(this.worker, "message");
    this.exited = new Promise((resolve) => this.worker.once("exit", resolve));
    this.worker.on("message", (message: WatchdogMessage) => this.handleMessage(message));
    this.worker.on("error", (error) => {
      for (const { log } of this.leasesByNode.keys())
        log.error(
          { error: getErrorMessage(error) },
          "the watchdog failed; a blocking handler will not be detected",
        );
    });
    const intervalMs = Math.min(MAX_HEARTBEAT_INTERVAL_MS, getRenewalIntervalMs(settings.leaseMs) / 4);
    this.heartbeatTimer = setInterval(() => this.sendHeartbeat(), intervalMs);
  }

  static addNode(node: IsolatedNode, settings: WatchdogSettings): Watchdog {
    const key = JSON.stringify(settings);
    const watchdog = watchdogsByKey.getOrInsertComputed(key, () => new Watchdog(key, settings));
    processHooks ??= installProcessHooks();
    watchdog.leasesByNode.set(node, undefined);
    return watchdog;
  }

  watchLease(node: IsolatedNode, lease: Lease, name: string, codeVersion: string): void {
    this.leasesByNode.set(node, lease);
    const { incarnation } = lease;
    this.sendRequest({
      kind: "node-joined",
      nodeNumber: node.number,
      node: { name, incarnation, codeVersion },
    });
  }

  /** The worker stops with the last node. */
  async removeNode(node: IsolatedNode): Promise<void> {
    if (!this.leasesByNode.delete(node)) return;
    this.sendRequest({ kind: "node-stopped", nodeNumber: node.number });
    if (this.leasesByNode.size > 0) return;
    watchdogsByKey.delete(this.key);
    if (watchdogsByKey.size === 0) {
      processHooks?.[Symbol.dispose]();
      processHooks = undefined;
    }
    this.sendRequest({ kind: "stop" });
    await this.exited;
    clearInterval(this.heartbeatTimer);
  }

  private sendRequest(request: WatchdogRequest): void {
    this.worker.postMessage(request);
  }

  private sendHeartbeat(): void {
    const { signals } = this;
    Atomics.add(signals, Signal.heartbeat, 1);
    Atomics.store(signals, Signal.freeHeapKib, getHeapStatistics().total_available_size / 1024);
    Atomics.store(signals, Signal.isDebuggable, Number(getDebuggerUrl() !== undefined));
  }

  /** The event loop never runs again, so the worker stores the crash report while this thread waits. */
  reportTermination(functionName: string): void {
    const handlerRun = currentHandlerStorage.getStore();
    if (!handlerRun) return;
    const { runId, node, entity, method } = handlerRun;
    const handler = { ...entity.target, method };
    this.sendRequest({ kind: "exiting", run: { runId, nodeNumber: node.number, handler } });
    Atomics.wait(this.signals, Signal.isExitReported, 0, REPORT_TIMEOUT_MS);
    if (this.leasesByNode.has(node))
      node.log.error({ ...entity.logFields, method }, `a handler called ${functionName}`);
  }

  private handleMessage(message: WatchdogMessage): void {
    for (const [node, lease] of this.leasesByNode) {
      if (message.kind === "renewed" && message.incarnation === lease?.incarnation) {
        // The clocks are read in this order so that a pause in between makes the renewal seem older.
        const sentAt = systemRuntime.now() - Number(process.hrtime.bigint() - message.sentAtNs) / 1e6;
        lease.adoptRenewal(message.renewal, sentAt);
      } else if (message.kind === "slow-handler" && message.run.nodeNumber === node.number) {
        const { handler } = message.run;
        node.log.warn(
          { type: handler.type, id: decodeId(handler), method: handler.method, blockedMs: message.blockedMs },
          "a slow handler delayed the node's other entities",
        );
      }
    }
  }
}
