/**
 * The watchdog thread, which keeps running while the node's thread is blocked. On each tick it reads the `HandlerSlot`.
 *
 *   the heartbeat stops ──▶ renew the leases ──▶ `blockTimeoutMs`: store a crash report, and kill the process
 *   a run allocates much of the free memory ──▶ store a crash report, and withdraw it if the process survives
 *   a handler ends the process ──▶ store a crash report
 *
 * The handler alone cannot be terminated: V8 would drop every queued microtask with it, including other entities'.
 */
import { writeSync } from "node:fs";
import { Session } from "node:inspector/promises";
import { parentPort, workerData } from "node:worker_threads";
import { renewByProxy } from "../../cluster/membership/lease.ts";
import { formatHandlerLabel } from "../../cluster/quarantine.ts";
import { sleep, systemRuntime as runtime } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";
import { openStore } from "../../store/open-store.ts";
import { AllocationDetector } from "./allocation-detector.ts";
import { CrashReporter } from "./crash-reporter.ts";
import { HandlerSlot, type SampledRun } from "./handler-slot.ts";
import { StallDetector } from "./stall-detector.ts";
import {
  getProxyRenewalIntervalMs,
  REPORT_TIMEOUT_MS,
  Signal,
  type WatchdogConfig,
  type WatchdogMessage,
  type WatchdogRequest,
  type WatchedNode,
} from "./watchdog-protocol.ts";

/** A handler can fill a small heap in 100 ms. */
const TICK_MS = 20;
/** After a longer tick the whole process was suspended, which is no handler's fault. */
const MAX_COUNTED_TICK_MS = 100;
const SLOW_HANDLER_MS = 1000;
const INSPECTOR_TIMEOUT_MS = 200;
const EXIT_CODE = 70;

const { storeLocation, leaseMs, blockTimeoutMs, killOnBlock, signals, slotBuffer, isForMainThread } =
  workerData as WatchdogConfig;
const renewalIntervalMs = getProxyRenewalIntervalMs(leaseMs);
const { url, ...storeOptions } = storeLocation;
const store = await openStore(url, storeOptions);
const slot = new HandlerSlot(slotBuffer);
const stopController = new AbortController();
const nodesByNumber = new Map<number, WatchedNode>();
const crashReporter = new CrashReporter(runtime, store, nodesByNumber, stopController.signal);
const allocationDetector = new AllocationDetector();
let renewals: Promise<unknown> | undefined;
/** Monotonic time without the suspensions of the process. */
let activeMs = 0;
let isExiting = false;

const postMessage = (message: WatchdogMessage) => parentPort!.postMessage(message);
const readSignal = (name: keyof typeof Signal) => Atomics.load(signals, Signal[name]);
const waitForReports = () =>
  withTimeout(
    runtime,
    REPORT_TIMEOUT_MS,
    crashReporter.pendingWrites.then(() => true),
  );

async function renewLease({ incarnation }: WatchedNode): Promise<void> {
  const sentAtNs = process.hrtime.bigint();
  const renewal = await renewByProxy(store, incarnation);
  if (renewal) postMessage({ kind: "renewed", incarnation, renewal, sentAtNs });
}

/** The inspector interrupts JavaScript, and opens no port. Resolves to undefined if the thread is in native code. */
async function evaluateOnMainThread(expression: string): Promise<unknown> {
  if (!isForMainThread) return undefined;
  const session = new Session();
  session.connectToMainThread();
  const evaluation = session.post("Runtime.evaluate", { expression, returnByValue: true, silent: true });
  return (await withTimeout(runtime, INSPECTOR_TIMEOUT_MS, evaluation))?.result.value;
}

/** It writes directly to standard error, since the node's logger may need the blocked thread. */
function logFatalStall(stall: StallDetector, stack: unknown, isStored: boolean): void {
  const handler = stall.blockingRun?.handler;
  const label = handler ? formatHandlerLabel(handler) : "unknown code";
  const action = killOnBlock ? "killing the process" : "giving up the node's shards";
  const suffix = isStored ? "" : "; the store has not confirmed the crash report";
  const msg = `${action}: ${label} has blocked it for ${Math.round(stall.stallMs)} ms (blockTimeoutMs ${blockTimeoutMs})${suffix}`;
  writeSync(2, `${JSON.stringify({ level: 60, time: runtime.wallNow(), ...handler, stack, msg })}\n`);
}

async function handleFatalStall(stall: StallDetector, heartbeat: number): Promise<void> {
  const [isStored, stack] = await Promise.all([
    waitForReports(),
    evaluateOnMainThread("new Error('blocked').stack").catch(() => undefined),
  ]);
  if (readSignal("heartbeat") !== heartbeat) return;
  try {
    logFatalStall(stall, stack, isStored === true);
  } finally {
    if (killOnBlock) {
      process.kill(process.pid, "SIGKILL");
      // PID 1 of a container cannot signal itself.
      await evaluateOnMainThread(`process.reallyExit(${EXIT_CODE})`);
    }
  }
}

function updateCrashReports(stall: StallDetector, run: SampledRun | undefined): void {
  const freeHeapBytes = readSignal("freeHeapKib") * 1024;
  const allocatingRun = allocationDetector.addSample(run, activeMs, process.memoryUsage.rss(), freeHeapBytes);
  if (isExiting) return;
  if (stall.blockingRun) crashReporter.setFault({ cause: "blocked", run: stall.blockingRun });
  else crashReporter.setFault(allocatingRun && { cause: "heap", run: allocatingRun });
}

/** Returns at the next heartbeat. */
async function monitorUntilHeartbeat(): Promise<void> {
  const heartbeat = readSignal("heartbeat");
  const stall = new StallDetector(blockTimeoutMs);
  let nextRenewalAt = runtime.now() + renewalIntervalMs / 2;
  let isFatalHandled = false;
  for (;;) {
    const tickStartedAt = runtime.now();
    await sleep(runtime, TICK_MS);
    const now = runtime.now();
    const elapsedMs = Math.min(now - tickStartedAt, MAX_COUNTED_TICK_MS);
    activeMs += elapsedMs;
    const hasEnded = readSignal("heartbeat") !== heartbeat || stopController.signal.aborted;
    const run = readSignal("isDebuggable") ? undefined : slot.read();
    if (!hasEnded) stall.addSample(run, elapsedMs);
    updateCrashReports(stall, run);
    if (hasEnded) break;
    if (stall.isTolerable && now >= nextRenewalAt && !renewals && !isExiting) {
      nextRenewalAt = now + renewalIntervalMs;
      renewals = Promise.allSettled(nodesByNumber.values().map(renewLease)).then(
        () => (renewals = undefined),
      );
    }
    if (stall.isFatal && !isFatalHandled && !readSignal("isDebuggable")) {
      isFatalHandled = true;
      await handleFatalStall(stall, heartbeat);
    }
  }
  const { run, runningMs = 0 } = stall.longestRun ?? {};
  if (run && runningMs >= SLOW_HANDLER_MS)
    postMessage({ kind: "slow-handler", run, blockedMs: Math.round(runningMs) });
}

async function reportExit(run: SampledRun): Promise<void> {
  isExiting = true;
  crashReporter.setFault({ cause: "exit", run });
  await crashReporter.pendingWrites;
  Atomics.store(signals, Signal.isExitReported, 1);
  Atomics.notify(signals, Signal.isExitReported);
}

parentPort!.on("message", (request: WatchdogRequest) => {
  if (request.kind === "node-joined") nodesByNumber.set(request.nodeNumber, request.node);
  else if (request.kind === "node-stopped") nodesByNumber.delete(request.nodeNumber);
  else if (request.kind === "exiting") void reportExit(request.run);
  else stopController.abort();
});
postMessage({ kind: "started" });
while (!stopController.signal.aborted) await monitorUntilHeartbeat();
crashReporter.setFault(undefined);
await Promise.all([crashReporter.pendingWrites, renewals]);
await store.close();
process.exit();
