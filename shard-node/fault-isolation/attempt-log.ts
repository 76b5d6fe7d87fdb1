/**
 * Stores the names of suspects before they run, so that a death that leaves no other evidence still narrows them down.
 *
 * Suspects of 1 death share a write, and run concurrently. Those of `ISOLATION_DEATH_COUNT` deaths run 1 at a time,
 * with a write each. The 2 kinds alternate, and every wait has a limit, so a hung suspect only delays the others.
 */
import type { Attempt } from "../../cluster/crash-records.ts";
import { type Runtime, sleep, yieldToEventLoop } from "../../core/runtime.ts";
import type { InterceptedHandler } from "../handlers/handler-interceptor.ts";

export const ISOLATION_DEATH_COUNT = 2;
const MAX_BATCH_SIZE = 1000;
/** An attempt stays stored for this long after its last run started, so that a busy entity needs no write per call. */
const RETENTION_MS = 20;
const POLL_INTERVAL_MS = 2;
const WRITE_RETRY_DELAY_MS = 500;
const TIME_SLICE_MS = 2;
/** How long a batch waits for an isolated suspect. */
const BATCH_WAIT_MS = 250;
/** How long isolated suspects wait for an earlier one. It is 4 times as long for each further death. */
const ISOLATION_WAIT_MS = 1000;
const MAX_ISOLATION_WAIT_MS = 16_000;
/** A longer queue is isolated in groups, which bounds the number of writes. The next death narrows the group down. */
const MAX_ISOLATION_ROUNDS = 32;

interface Entry {
  readonly key: string;
  readonly attempt: Attempt;
  runs: InterceptedHandler[];
  /** Each starts 1 of `runs`. */
  readonly waiters: (() => void)[];
  lastUsedAt: number;
}

export interface AttemptLogListener {
  /** Replaces the stored attempts, and resolves to true if that is confirmed. Never rejects: suspects then run unrecorded. */
  storeAttempts(attempts: Attempt[]): Promise<boolean | undefined>;
  /** The handler's runs have ended, and the node is alive. */
  onSurvived(handlerKey: string): void;
}

const isIsolated = ({ attempt }: Entry) => attempt.deathCount >= ISOLATION_DEATH_COUNT;
const isRunning = ({ runs }: Entry) => runs.some((run) => !run.hasEnded);

export class AttemptLog {
  private readonly runtime: Runtime;
  private readonly listener: AttemptLogListener;
  /** By handler key. An entry is stored from after its write until before the write that removes it. */
  private readonly storedEntries = new Map<string, Entry>();
  private readonly waitingEntries = new Map<string, Entry>();
  private isolation: { group: Entry[]; startedAt: number; timeoutMs: number } | undefined;
  private wasLastGroupIsolated = false;
  private processing: Promise<void> | undefined;
  /** Defined after a failed write: the store may still list runs that have ended. */
  private writeRetryAt: number | undefined;
  private isClosed = false;

  constructor(runtime: Runtime, listener: AttemptLogListener) {
    this.runtime = runtime;
    this.listener = listener;
  }

  /** Returns undefined if the attempt is already stored. */
  admitRun(key: string, run: InterceptedHandler, deathCount: number): Promise<void> | undefined {
    const storedEntry = this.storedEntries.get(key);
    if (storedEntry) {
      storedEntry.runs.push(run);
      storedEntry.lastUsedAt = this.runtime.now();
      return undefined;
    }
    const entry = this.waitingEntries.getOrInsertComputed(key, () => {
      const attempt = { ...run.entity.target, method: run.method.name, deathCount };
      return { key, attempt, runs: [], waiters: [], lastUsedAt: 0 };
    });
    entry.runs.push(run);
    this.processing ??= this.processEntries();
    return new Promise((resolve) => entry.waiters.push(resolve));
  }

  /** Every run must have been aborted. */
  async close(): Promise<void> {
    this.isClosed = true;
    await this.processing;
  }

  private async processEntries(): Promise<void> {
    const { runtime, storedEntries, waitingEntries } = this;
    // The calls of 1 event-loop iteration share a write.
    await yieldToEventLoop(runtime);
    while (
      (storedEntries.size + waitingEntries.size > 0 || this.writeRetryAt !== undefined) &&
      !this.isClosed
    ) {
      const group = this.selectGroup();
      const isRetryDue = runtime.now() >= (this.writeRetryAt ?? Infinity);
      if (this.removeEndedEntries(group.some(isIsolated)) || group.length > 0 || isRetryDue) {
        const isStored = await this.listener.storeAttempts(
          [...storedEntries.values(), ...group].map(({ attempt }) => attempt),
        );
        this.writeRetryAt = isStored ? undefined : runtime.now() + WRITE_RETRY_DELAY_MS;
        await this.startGroup(group);
      } else {
        await sleep(runtime, POLL_INTERVAL_MS);
      }
    }
    if (storedEntries.size > 0 || this.writeRetryAt !== undefined) await this.listener.storeAttempts([]);
    this.processing = undefined;
  }

  /** Returns the waiting entries that may run next. */
  private selectGroup(): Entry[] {
    const { isolation } = this;
    const isolatedForMs = isolation?.group.some(isRunning)
      ? this.runtime.now() - isolation.startedAt
      : Infinity;
    if (isolatedForMs < BATCH_WAIT_MS) return [];
    const { batch = [], isolated = [] } = Object.groupBy(this.waitingEntries.values(), (entry) =>
      isIsolated(entry) ? "isolated" : "batch",
    );
    const mayIsolate = isolated.length > 0 && isolatedForMs >= (isolation?.timeoutMs ?? 0) / isolated.length;
    if (!mayIsolate || (this.wasLastGroupIsolated && batch.length > 0)) return batch.slice(0, MAX_BATCH_SIZE);
    return isolated.slice(0, Math.ceil(isolated.length / MAX_ISOLATION_ROUNDS));
  }

  /** Returns whether it removed any. */
  private removeEndedEntries(isIsolating: boolean): boolean {
    const { storedEntries } = this;
    const previousSize = storedEntries.size;
    const now = this.runtime.now();
    for (const entry of storedEntries.values()) {
      entry.runs = entry.runs.filter((run) => !run.hasEnded);
      const isRetained = !isIsolating && !isIsolated(entry) && now - entry.lastUsedAt < RETENTION_MS;
      if (entry.runs.length > 0 || isRetained) continue;
      storedEntries.delete(entry.key);
      this.listener.onSurvived(entry.key);
    }
    return storedEntries.size < previousSize;
  }

  /** The runs bypass the scheduler, so this yields to I/O as the scheduler would. */
  private async startGroup(group: Entry[]): Promise<void> {
    const { runtime } = this;
    if (group.length === 0) return;
    const startedAt = runtime.now();
    this.wasLastGroupIsolated = isIsolated(group[0]!);
    if (this.wasLastGroupIsolated) {
      const timeoutMs = ISOLATION_WAIT_MS * 4 ** (group[0]!.attempt.deathCount - ISOLATION_DEATH_COUNT);
      this.isolation = { group, startedAt, timeoutMs: Math.min(timeoutMs, MAX_ISOLATION_WAIT_MS) };
    }
    let sliceEndsAt = startedAt + TIME_SLICE_MS;
    for (const entry of group) {
      for (const startRun of entry.waiters) {
        startRun();
        await Promise.resolve();
        if (runtime.now() < sliceEndsAt) continue;
        await yieldToEventLoop(runtime);
        sliceEndsAt = runtime.now() + TIME_SLICE_MS;
      }
      entry.lastUsedAt = runtime.now();
      this.waitingEntries.delete(entry.key);
      this.storedEntries.set(entry.key, entry);
    }
  }
}
