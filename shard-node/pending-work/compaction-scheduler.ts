import { applyJitter } from "../../core/jitter.ts";
import type { Runtime } from "../../core/runtime.ts";
import {
  NEVER,
  satisfiesRequirement,
  type WakeupRequirement,
} from "../../store/records/pending-work-index.ts";
import type { CompactableIndexEntry } from "../persistence/committer.ts";

/** If the record's next work is due within this, compaction is not worth its 2 writes. */
export const MIN_COMPACTION_GAIN_MS = 60_000;
/** An entity that has just sent a message often sends another, which can reuse the entry. */
const COMPACTION_DELAY_MS = 5000;
/** Most commands of a type with indexes need the entry, and removing it and adding it again costs 3 writes. */
const INDEXED_COMPACTION_DELAY_MS = 60_000;

type CompactionState = { phase: "idle" | "running" } | { phase: "scheduled"; dueAt: number };

/** Decides when to compact an entity's index entry. An entry that is too early only costs the next owner a read. */
export class CompactionScheduler {
  private readonly runtime: Runtime;
  private readonly indexEntry: CompactableIndexEntry;
  private readonly delayMs: number;
  private readonly onCompacted: () => void;
  private state: CompactionState = { phase: "idle" };

  constructor(
    runtime: Runtime,
    indexEntry: CompactableIndexEntry,
    hasIndexes: boolean,
    onCompacted: () => void,
  ) {
    this.runtime = runtime;
    this.indexEntry = indexEntry;
    this.delayMs = hasIndexes ? INDEXED_COMPACTION_DELAY_MS : COMPACTION_DELAY_MS;
    this.onCompacted = onCompacted;
  }

  get isRunning(): boolean {
    return this.state.phase === "running";
  }

  /** The wall time at which it needs a wakeup. */
  get dueAt(): number {
    return this.state.phase === "scheduled" ? this.state.dueAt : NEVER;
  }

  /** `requirement` is that of the committed record. Only a wakeup starts a compaction. */
  update(requirement: WakeupRequirement, wallNow: number, isWakeup: boolean): void {
    if (this.isRunning) return;
    const indexed = this.indexEntry.satisfiedRequirement;
    if (requirement.dueAt - wallNow < MIN_COMPACTION_GAIN_MS) {
      this.state = { phase: "idle" };
    } else if (isWakeup && !this.isScheduledAfter(wallNow)) {
      void this.runCompaction();
    } else if (!satisfiesRequirement(requirement, indexed)) {
      const earliestAt = wallNow + applyJitter(this.runtime, this.delayMs);
      // The entry of a timer that is postponed repeatedly stays as it is until its original time.
      const isPostponed = requirement.dueAt < NEVER && indexed.dueAt < requirement.dueAt;
      const dueAt = Math.min(this.dueAt, isPostponed ? Math.max(earliestAt, indexed.dueAt) : earliestAt);
      this.state = { phase: "scheduled", dueAt };
    }
  }

  /** A scan of the index can wake an entity that is in use. This owner's own write has already fenced off any earlier one. */
  private isScheduledAfter(wallNow: number): boolean {
    return this.state.phase === "scheduled" && this.state.dueAt > wallNow;
  }

  private async runCompaction(): Promise<void> {
    this.state = { phase: "running" };
    try {
      await this.indexEntry.compact();
      this.state = { phase: "idle" };
    } catch {
      this.state = { phase: "scheduled", dueAt: this.runtime.wallNow() + COMPACTION_DELAY_MS };
    }
    this.onCompacted();
  }
}
