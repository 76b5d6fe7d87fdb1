/**
 * Deletes tombstones and spilled dedup entries once their retention has passed.
 *
 * Before a node writes such a key, it stores the key in an expiry list for the hour in which it expires, so no crash
 * leaves a key that is in no list. The coordinator processes the hours that are over. It reads each key again before
 * deleting it, so a list may name keys that were never written or are in use again.
 */
import { readText } from "../../store/access/read-record.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { type Log, createErrorLogger, type Runtime, yieldToEventLoop } from "../../core/runtime.ts";
import { decodeEntityRecord, getRecordWakeupRequirement } from "../../store/records/entity-record.ts";
import { NO_WAKEUP_REQUIREMENT, satisfiesRequirement } from "../../store/records/pending-work-index.ts";
import { decodeSpilledEntry } from "../../store/records/dedup-entry.ts";
import { EXPIRY_PREFIX, SPILL_PREFIX } from "../../store/records/keys.ts";
import { ABSENT, listPages, type Store, type WriteResult } from "../../store/store.ts";
import { assertNotUnknown } from "../../store/write-result.ts";

const HOUR_MS = 3_600_000;
const MAX_KEYS_PER_LIST = 256;
const MAX_CONCURRENT_LISTS = 16;
const SWEEP_INTERVAL_MS = 10 * 60_000;

const getHourPrefix = (hour: number) => `${EXPIRY_PREFIX}${hour}/`;

function isExpired(key: string, value: string, wallNow: number): boolean {
  try {
    if (key.startsWith(SPILL_PREFIX)) return decodeSpilledEntry(value, key).isExpired(wallNow);
    const record = decodeEntityRecord(value, key);
    const { state, dedupEntries, spilledUntil } = record;
    if (!satisfiesRequirement(NO_WAKEUP_REQUIREMENT, getRecordWakeupRequirement(record))) return false;
    return (
      state === undefined && spilledUntil < wallNow && dedupEntries.every((entry) => entry.isExpired(wallNow))
    );
  } catch {
    return false;
  }
}

export class GarbageCollector {
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly isCoordinator: () => boolean;
  /** By hour: the list that is written at the end of this event-loop iteration. */
  private readonly openLists = new Map<number, { keys: Set<string>; result: Promise<WriteResult> }>();
  private readonly sweepTask: PeriodicTask;
  /** Undefined until this node's first sweep. */
  private nextHour: number | undefined;
  private isStopped = false;

  constructor(runtime: Runtime, store: Store, log: Log, isCoordinator: () => boolean) {
    this.runtime = runtime;
    this.store = store;
    this.isCoordinator = isCoordinator;
    const onError = createErrorLogger(log, "debug", "could not delete expired records");
    this.sweepTask = new PeriodicTask(runtime, SWEEP_INTERVAL_MS, () => this.sweep(), onError);
  }

  /** Returns the hour whose list must name a key that expires at `expiresAt`. */
  getExpiryHour(expiresAt: number): number {
    return Math.ceil(Math.max(expiresAt, this.runtime.wallNow()) / HOUR_MS);
  }

  /** Write the key only after the result is "accepted". */
  scheduleExpiry(key: string, hour: number): Promise<WriteResult> {
    let list = this.openLists.get(hour);
    if (!list || list.keys.size >= MAX_KEYS_PER_LIST) {
      const keys = new Set<string>();
      this.openLists.set(hour, (list = { keys, result: this.writeList(hour, keys) }));
    }
    list.keys.add(key);
    return list.result;
  }

  stop(): Promise<void> {
    this.isStopped = true;
    return this.sweepTask.stop();
  }

  private async writeList(hour: number, keys: Set<string>): Promise<WriteResult> {
    await yieldToEventLoop(this.runtime);
    this.openLists.delete(hour);
    return this.store.put(
      getHourPrefix(hour) + this.runtime.createUniqueId(),
      JSON.stringify([...keys]),
      ABSENT,
    );
  }

  private async sweep(): Promise<void> {
    const lastHour = Math.floor(this.runtime.wallNow() / HOUR_MS) - 1;
    while (this.isCoordinator() && !this.isStopped) {
      this.nextHour ??= await this.findOldestHour(lastHour);
      if (this.nextHour > lastHour) return;
      const { entries, damaged = [] } = await this.store.list(
        getHourPrefix(this.nextHour),
        MAX_CONCURRENT_LISTS,
      );
      await Promise.all(
        entries.flatMap(({ value }) => JSON.parse(value) as string[]).map((key) => this.deleteIfExpired(key)),
      );
      const results = await Promise.all(
        [...entries, ...damaged].flatMap(({ key, revision }) =>
          revision ? this.store.remove(key, revision) : [],
        ),
      );
      if (results.some(({ outcome }) => outcome !== "accepted")) return;
      if (results.length === 0) this.nextHour++;
    }
  }

  /** A cluster that was stopped or restored may have lists of any age. */
  private async findOldestHour(lastHour: number): Promise<number> {
    let oldestHour = lastHour;
    for await (const { entries } of listPages(this.store, EXPIRY_PREFIX)) {
      for (const { key } of entries) oldestHour = Math.min(oldestHour, Number(key.split("/")[1]));
      // The embedded store replies without I/O, and a long listing must not delay lease renewals.
      await yieldToEventLoop(this.runtime);
    }
    return oldestHour;
  }

  private async deleteIfExpired(key: string): Promise<void> {
    const { value, revision } = await readText(this.store, "get", key);
    if (value === undefined || !isExpired(key, value, this.runtime.wallNow())) return;
    // The list must outlive the key.
    assertNotUnknown(await this.store.remove(key, revision));
  }
}
