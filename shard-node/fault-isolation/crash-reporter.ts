import { type CrashRecord, getCrashRecordKey, writeCrashRecord } from "../../cluster/crash-records.ts";
import type { FaultCause } from "../../cluster/quarantine.ts";
import { retryWithBackoff } from "../../core/retry.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { Store } from "../../store/store.ts";
import type { SampledRun } from "./handler-slot.ts";
import type { WatchedNode } from "./watchdog-protocol.ts";

export interface Fault {
  cause: FaultCause;
  run: SampledRun;
}

/** Keeps the crash report of each node in the process equal to the current fault. */
export class CrashReporter {
  /** Resolves once the store has the current fault. Never rejects. */
  pendingWrites: Promise<unknown> = Promise.resolve();
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly nodesByNumber: ReadonlyMap<number, WatchedNode>;
  private readonly stopSignal: AbortSignal;
  private fault: Fault | undefined;
  /** By key. */
  private reports = new Map<string, CrashRecord>();

  constructor(
    runtime: Runtime,
    store: Store,
    nodesByNumber: ReadonlyMap<number, WatchedNode>,
    stopSignal: AbortSignal,
  ) {
    this.runtime = runtime;
    this.store = store;
    this.nodesByNumber = nodesByNumber;
    this.stopSignal = stopSignal;
  }

  /** Undefined withdraws the reports. */
  setFault(fault: Fault | undefined): void {
    if (fault?.cause === this.fault?.cause && fault?.run.runId === this.fault?.run.runId) return;
    const previousKeys = this.reports.keys();
    this.fault = fault;
    this.reports = fault ? this.createReports(fault) : new Map();
    const keys = [...new Set([...previousKeys, ...this.reports.keys()])];
    this.pendingWrites = this.pendingWrites.then(() =>
      Promise.allSettled(keys.map((key) => this.storeReport(key))),
    );
  }

  /** The culprit's neighbours in the process die with it. Their empty reports clear the suspects that they were running. */
  private createReports({ cause, run }: Fault): Map<string, CrashRecord> {
    const at = this.runtime.wallNow();
    return new Map(
      this.nodesByNumber.entries().map(([nodeNumber, { name, incarnation, codeVersion }]) => {
        const handlers = nodeNumber === run.nodeNumber ? [{ ...run.handler, deathCount: 0 }] : [];
        return [getCrashRecordKey(incarnation, "report"), { node: name, codeVersion, at, cause, handlers }];
      }),
    );
  }

  private storeReport(key: string): Promise<unknown> {
    const policy = { initialDelayMs: 20, maxDelayMs: 500, signal: this.stopSignal };
    return retryWithBackoff(this.runtime, policy, () =>
      writeCrashRecord(this.store, key, this.reports.get(key)),
    );
  }
}
