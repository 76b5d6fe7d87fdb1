import { Queue } from "../../core/collections/queue.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { CallReplies } from "./call-replies.ts";
import type { Journal } from "./journal.ts";
import type { WorkflowMetrics } from "./metrics.ts";
import type { Replay } from "./replay.ts";
import type { StepAttempts } from "./step-attempts.ts";
import type { JournalEntry, StepEntry } from "./stored-run.ts";

interface FeedSources {
  readonly services: { readonly runtime: Runtime; readonly workflowMetrics: WorkflowMetrics };
  readonly entity: EntityIdentity;
  readonly journal: Journal;
  readonly replay: Replay;
  readonly attempts: StepAttempts;
  readonly callReplies: CallReplies;
}

/** Appends a run's new events to its journal, in the order in which its code then receives them. It drops duplicates. */
export class EntryFeed {
  /** The entries that the code has not received, loaded or new. */
  readonly undelivered = new Queue<[index: number, entry: JournalEntry]>();
  private readonly sources: FeedSources;
  /** Read, but not appended yet. The oldest is last. */
  private requests: JournalEntry[] = [];

  constructor(sources: FeedSources) {
    this.sources = sources;
  }

  get hasRequests(): boolean {
    return this.requests.length > 0;
  }

  /** `hasRequests` must be false. */
  addRequests(requests: JournalEntry[]): void {
    this.requests = requests.toReversed();
  }

  /** Appends what has arrived from commands, attempts and the outbox, until the journal's buffer is full. */
  appendArrivals(): void {
    const { services, journal, attempts, replay, callReplies } = this.sources;
    while (this.hasRequests && !journal.isBufferFull) {
      journal.removeRequest();
      this.appendRequest(this.requests.pop()!);
    }
    for (let ended; !journal.isBufferFull && (ended = attempts.takeOutcome());) {
      if (ended.fault && !replay.isStopping) replay.fault ??= ended.fault;
      else this.appendStepEntry(ended.entry);
    }
    if (callReplies.size > 0)
      callReplies.moveToJournal(journal, services.runtime.wallNow(), (entry) => this.appendStepEntry(entry));
  }

  appendStepEntry(entry: StepEntry): void {
    const { services, entity, replay } = this.sources;
    const step = replay.pendingSteps.get(entry.name);
    if (!step || step.isSettled) return;
    step.isSettled = entry.event === "completed" || entry.event === "failed";
    services.workflowMetrics.recordStepEvent(entity.definition, entry.event);
    this.appendEntry(entry);
  }

  private appendEntry(entry: JournalEntry): void {
    this.undelivered.push([this.sources.journal.appendEntry(entry), entry]);
  }

  private appendRequest(request: JournalEntry): void {
    const { replay } = this.sources;
    if ("name" in request) {
      // The outcome of an attempt on an earlier owner. A duplicate, or one that this owner has repeated, finds no lease.
      const step = replay.pendingSteps.get(request.name);
      if (!step?.lease) return;
      step.lease = undefined;
      step.isInDoubt = request.event === "leased";
      return this.appendStepEntry(request);
    }
    if (request.event === "cancelled" && replay.isCancelled) return;
    this.appendEntry(request);
  }
}
