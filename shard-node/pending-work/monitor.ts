/**
 * Knows which of one incarnation's entities have overdue timers, outbox items, dead letters or work for a missing method.
 * It has 3 sources: loaded records, the last summary of a passivated entity, and the pending-work index, whose entries
 * lead to the dead letters of entities that this incarnation has never loaded.
 */
import { type Runtime, yieldToEventLoop } from "../../core/runtime.ts";
import type { TaskDefinition } from "../../entity/definition.ts";
import { MAX_PENDING_WORK_ROWS, type PendingWorkReport } from "../../hotspots/pending-work-report.ts";
import { retryTransientErrors } from "../../store/retry-transient-errors.ts";
import { decodeEntityRecord } from "../../store/records/entity-record.ts";
import { getEntityPath, RECORD_PREFIX } from "../../store/records/keys.ts";
import type { IndexEntry } from "../../store/records/pending-work-index.ts";
import { getPendingSince, mayBeDelivered, type ScheduledCommand } from "../../store/records/pending-work.ts";
import type { Store } from "../../store/store.ts";
import { type EntityIdentity, formatEntityKey, parseEntityKey } from "../activation/entity-identity.ts";
import type { MethodTable } from "../handlers/method-table.ts";
import type { PendingWork } from "./pending-work.ts";
import type { WakeupQueue } from "./wakeup-queue.ts";
import { type PendingItems, summarizeItems, type SummaryRow, WorkSummary } from "./work-summary.ts";

/** About 5 MB. With more unloaded entities than this, the report's counts are lower bounds. */
const MAX_UNLOADED_ENTITIES = 10_000;

export interface MonitorServices {
  readonly runtime: Runtime;
  readonly store: Store;
  readonly taskDefinitions: ReadonlyMap<string, TaskDefinition>;
  readonly entityRegistry: { findType(name: string): { methods: MethodTable } | undefined };
}

/** `rows` is computed on demand, and discarded by the next change. */
interface LoadedEntity {
  readonly entity: EntityIdentity;
  readonly pendingWork: PendingWork;
  rows: SummaryRow[] | undefined;
}

export class PendingWorkMonitor {
  private readonly services: MonitorServices;
  private readonly wakeupQueue: Pick<WakeupQueue, "listOverdue">;
  /** All 3 are by entity key, and an entity is in at most 1. */
  private readonly loaded = new Map<string, LoadedEntity>();
  private readonly unloaded = new Map<string, { keyHash: number; rows: SummaryRow[] }>();
  private readonly unread = new Map<string, IndexEntry>();
  private isReading = false;

  constructor(services: MonitorServices, wakeupQueue: PendingWorkMonitor["wakeupQueue"]) {
    this.services = services;
    this.wakeupQueue = wakeupQueue;
  }

  /** Call it after each load and commit, and when a timer becomes due. */
  recordLoaded(entity: EntityIdentity, pendingWork: PendingWork | undefined, wallNow: number): void {
    const { key } = entity;
    this.unloaded.delete(key);
    this.unread.delete(key);
    if (pendingWork && this.hasReportableWork(entity, pendingWork, wallNow))
      this.loaded.set(key, { entity, pendingWork, rows: undefined });
    else this.loaded.delete(key);
  }

  recordUnloaded({ key, keyHash, definition }: EntityIdentity): void {
    const loadedEntity = this.loaded.get(key);
    if (!loadedEntity) return;
    this.loaded.delete(key);
    if (definition.durable && this.unloaded.size < MAX_UNLOADED_ENTITIES)
      this.unloaded.set(key, { keyHash, rows: this.getRows(loadedEntity) });
  }

  recordIndexEntry(entry: IndexEntry): void {
    if (!entry.hasDeadLetters || this.unloaded.size + this.unread.size >= MAX_UNLOADED_ENTITIES) return;
    const key = formatEntityKey(entry.type, entry.idText);
    if (this.loaded.has(key) || this.unloaded.has(key)) return;
    this.unread.set(key, entry);
    if (!this.isReading) void this.readRecords();
  }

  retainOnly(isRetained: (keyHash: number) => boolean): void {
    for (const entities of [this.unloaded, this.unread])
      for (const [key, { keyHash }] of entities) if (!isRetained(keyHash)) entities.delete(key);
  }

  createReport(): PendingWorkReport {
    const wallNow = this.services.runtime.wallNow();
    const summary = new WorkSummary();
    for (const entity of this.loaded.values()) for (const row of this.getRows(entity)) summary.add(row, row);
    for (const { rows } of this.unloaded.values()) for (const row of rows) summary.add(row, row);
    for (const { key, overdueSince } of this.wakeupQueue.listOverdue(wallNow)) {
      if (this.loaded.has(key) || this.unloaded.get(key)?.rows.some(({ count }) => count > 0)) continue;
      const { type } = parseEntityKey(key);
      const values = { count: 1, oldestSince: overdueSince, isMethodMissing: !this.findMethods(type) };
      summary.add({ type, method: "", kind: "timer" }, values);
    }
    const rows = summary.rows
      .map(({ oldestSince, ...row }) => ({ ...row, oldestAgeMs: Math.max(0, wallNow - oldestSince) }))
      .sort((left, right) => right.oldestAgeMs - left.oldestAgeMs);
    return { rows: rows.slice(0, MAX_PENDING_WORK_ROWS) };
  }

  private findMethods(type: string): MethodTable | undefined {
    return this.services.entityRegistry.findType(type)?.methods;
  }

  private hasReportableWork(entity: EntityIdentity, pendingWork: PendingWork, wallNow: number): boolean {
    if (pendingWork.itemCount > pendingWork.commands.size) return true;
    const methods = this.findMethods(entity.definition.name);
    const isReportable = (command: ScheduledCommand) =>
      (getPendingSince(command) ?? 0) <= wallNow || !methods?.findLocalCommand(command.method);
    return pendingWork.commands.toArray().some(isReportable);
  }

  private getRows(loadedEntity: LoadedEntity): SummaryRow[] {
    const { commands, outbox, deadLetters, loadedSequence } = loadedEntity.pendingWork;
    return (loadedEntity.rows ??= this.summarize(loadedEntity.entity.definition.name, {
      timers: commands.toArray(),
      outbox: outbox.toArray().filter((item) => item.sequence > loadedSequence || !mayBeDelivered(item)),
      deadLetters: deadLetters.toArray(),
    }));
  }

  private summarize(type: string, items: PendingItems): SummaryRow[] {
    const { runtime, taskDefinitions } = this.services;
    return summarizeItems(type, this.findMethods(type), items, taskDefinitions, runtime.wallNow());
  }

  /** Reads 1 record at a time, and activates no entity. */
  private async readRecords(): Promise<void> {
    this.isReading = true;
    for (const [key, entry] of this.unread) {
      const rows = await this.readRows(entry);
      // If the entity has been loaded meanwhile, the read may be stale.
      if (this.unread.delete(key) && rows.length > 0)
        this.unloaded.set(key, { keyHash: entry.keyHash, rows });
      await yieldToEventLoop(this.services.runtime);
    }
    this.isReading = false;
  }

  /** An unreadable record has no rows. The error is logged when its entity is activated. */
  private async readRows({ type, idText }: IndexEntry): Promise<SummaryRow[]> {
    const { runtime, store } = this.services;
    const recordKey = RECORD_PREFIX + getEntityPath(type, idText);
    try {
      const stored = await retryTransientErrors(runtime, () => store.get(recordKey));
      if (!stored) return [];
      const record = decodeEntityRecord(stored.value, recordKey);
      return this.summarize(type, {
        ...record,
        outbox: record.outbox.filter((item) => !mayBeDelivered(item)),
      });
    } catch {
      return [];
    }
  }
}
