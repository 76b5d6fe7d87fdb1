/** Keeps a fixed number of workers running. It restarts each that exits, and kills each that stops responding. */
import { getBackoffMs } from "../../core/jitter.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import type { Log, Runtime } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";
import type { MonitoringSource } from "../../server/monitoring-source.ts";
import type { ServerAddresses } from "../server-spec.ts";

const RESTART_BACKOFF = { initialDelayMs: 200, maxDelayMs: 30_000 };
/** The backoff starts over for a worker that ran for this long. */
const STABLE_UPTIME_MS = 60_000;
const PING_INTERVAL_MS = 1000;

export interface WorkerExit {
  /** The exit code, or the signal that ended the process. */
  status: number | string;
  startError?: string | undefined;
}

export interface Worker extends MonitoringSource {
  readonly pid: number | undefined;
  /** Never settles if the process exits first. */
  readonly started: Promise<ServerAddresses>;
  readonly exited: Promise<WorkerExit>;
  ping(): Promise<void>;
  requestStop(): void;
  kill(): void;
}

/** 1 position in the group, which successive processes fill. */
export interface WorkerSlot {
  /** From 1. */
  readonly workerNumber: number;
  /** Undefined between an exit and the restart. */
  worker: Worker | undefined;
  restartCount: number;
}

export interface SupervisorOptions {
  workerCount: number;
  /** A started worker that answers no ping for at least this long is killed. */
  hangTimeoutMs: number;
  /** A worker that is still running this long after `stop` is killed. */
  stopTimeoutMs: number;
  spawnWorker(workerNumber: number): Worker;
}

export class Supervisor {
  readonly slots: WorkerSlot[];
  isStopping = false;
  private readonly runtime: Runtime;
  private readonly log: Log;
  private readonly options: SupervisorOptions;

  constructor(runtime: Runtime, log: Log, options: SupervisorOptions) {
    this.runtime = runtime;
    this.log = log;
    this.options = options;
    this.slots = Array.from({ length: options.workerCount }, (_, index) => ({
      workerNumber: index + 1,
      worker: undefined,
      restartCount: 0,
    }));
  }

  /**
   * Resolves when each worker has started once. Rejects if one exits before that, because a restart would not fix its
   * settings or its module. Call `stop` in either case.
   */
  start(): Promise<ServerAddresses[]> {
    return Promise.all(this.slots.map((slot) => this.startSlot(slot)));
  }

  /** Stops all workers at once, so that none is handed the shards of another. Returns whether each exited with 0. */
  async stop(): Promise<boolean> {
    this.isStopping = true;
    const workers = this.slots.flatMap(({ worker }) => worker ?? []);
    for (const worker of workers) worker.requestStop();
    const exits = Promise.all(workers.map(({ exited }) => exited));
    await withTimeout(this.runtime, this.options.stopTimeoutMs, exits, () => this.killWorkers());
    return (await exits).every(({ status }) => status === 0);
  }

  killWorkers(): void {
    for (const { worker } of this.slots) worker?.kill();
  }

  private async startSlot(slot: WorkerSlot): Promise<ServerAddresses> {
    const worker = this.spawnInto(slot);
    const outcome = await Promise.race([worker.started, worker.exited]);
    if ("status" in outcome)
      throw new Error(
        outcome.startError ?? `worker ${slot.workerNumber} exited with ${outcome.status} during startup`,
      );
    void this.restartOnExit(slot, worker, 0);
    return outcome;
  }

  private spawnInto(slot: WorkerSlot): Worker {
    const worker = (slot.worker = this.options.spawnWorker(slot.workerNumber));
    void worker.started.then(() => this.watchForHang(slot, worker));
    void worker.exited.then(() => (slot.worker = undefined));
    return worker;
  }

  private async restartOnExit(slot: WorkerSlot, worker: Worker, previousFailureCount: number): Promise<void> {
    const { runtime } = this;
    const spawnedAt = runtime.now();
    const { status, startError } = await worker.exited;
    if (this.isStopping) return;
    const failureCount = runtime.now() - spawnedAt >= STABLE_UPTIME_MS ? 0 : previousFailureCount;
    const { initialDelayMs, maxDelayMs } = RESTART_BACKOFF;
    const delayMs = Math.ceil(getBackoffMs(runtime, failureCount, initialDelayMs, maxDelayMs));
    this.log.error(
      { worker: slot.workerNumber, pid: worker.pid, status, error: startError, delayMs },
      "a worker exited; restarting it",
    );
    runtime.setTimeout(delayMs, () => {
      if (this.isStopping) return;
      slot.restartCount++;
      void this.restartOnExit(slot, this.spawnInto(slot), failureCount + 1);
    });
  }

  /** It counts intervals as well as elapsed time, so that a pause of the whole machine kills no worker. */
  private async watchForHang({ workerNumber }: WorkerSlot, worker: Worker): Promise<void> {
    const { hangTimeoutMs } = this.options;
    let pendingPingCount = 0;
    let firstPingAt = 0;
    const checkWorker = () => {
      if (this.isStopping) return;
      if (pendingPingCount++ === 0) {
        firstPingAt = this.runtime.now();
        // A ping fails if the channel has closed, which makes the worker stop.
        worker.ping().then(
          () => (pendingPingCount = 0),
          () => {},
        );
      } else if (
        pendingPingCount * PING_INTERVAL_MS > hangTimeoutMs &&
        this.runtime.now() - firstPingAt > hangTimeoutMs
      ) {
        this.log.error(
          { worker: workerNumber, pid: worker.pid, hangTimeoutMs },
          "a worker is not responding; killing it",
        );
        worker.kill();
      }
    };
    const pingTask = new PeriodicTask(this.runtime, PING_INTERVAL_MS, checkWorker);
    await worker.exited;
    await pingTask.stop();
  }
}
