/** What the node's thread (watchdog.ts) and the watchdog thread (watchdog-worker.ts) exchange. */
import { getRenewalIntervalMs } from "../../cluster/membership/lease.ts";
import type { ProxyRenewal } from "../../cluster/membership/lease.ts";
import type { SampledRun } from "./handler-slot.ts";

export interface StoreLocation {
  url: string;
  cluster: string | undefined;
  insecure: boolean | undefined;
}

/** Nodes in one process share a watchdog if these are equal. */
export interface WatchdogSettings {
  storeLocation: StoreLocation;
  leaseMs: number;
  blockTimeoutMs: number;
  killOnBlock: boolean;
}

/** The indexes of `WatchdogConfig.signals`. */
export const Signal = {
  /** Incremented while the event loop runs. */
  heartbeat: 0,
  freeHeapKib: 1,
  /** 1 while a debugger can attach. A thread that is paused at a breakpoint cannot be told from one in a loop. */
  isDebuggable: 2,
  /** The watchdog sets it to 1 once it has handled the "exiting" request. */
  isExitReported: 3,
} as const;

export interface WatchdogConfig extends WatchdogSettings {
  /** In shared memory. */
  signals: Int32Array;
  slotBuffer: SharedArrayBuffer;
  isForMainThread: boolean;
}

export interface WatchedNode {
  name: string;
  incarnation: string;
  codeVersion: string;
}

export type WatchdogRequest =
  | { kind: "node-joined"; nodeNumber: number; node: WatchedNode }
  | { kind: "node-stopped"; nodeNumber: number }
  | { kind: "exiting"; run: SampledRun }
  | { kind: "stop" };

export type WatchdogMessage =
  | { kind: "started" }
  /** `sentAtNs` is from `process.hrtime.bigint`, which all threads share. */
  | { kind: "renewed"; incarnation: string; renewal: ProxyRenewal; sentAtNs: bigint }
  | { kind: "slow-handler"; run: SampledRun; blockedMs: number };

/** How long a process that is about to end waits for the store to accept its crash reports. */
export const REPORT_TIMEOUT_MS = 2000;

/** A blocked node's renewals are its only heartbeat, and the health check's timeout does not grow with `leaseMs`. */
const MAX_PROXY_RENEWAL_INTERVAL_MS = 1000;

export function getProxyRenewalIntervalMs(leaseMs: number): number {
  return Math.min(getRenewalIntervalMs(leaseMs), MAX_PROXY_RENEWAL_INTERVAL_MS);
}
