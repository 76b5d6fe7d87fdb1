import { NEVER, type WakeupRequirement } from "../../store/records/pending-work-index.ts";
import type { OutboxItem } from "../../store/records/pending-work.ts";
import type { Activation } from "../activation/activation.ts";
import { expireGenerations } from "../dedup/expiry.ts";
import { OutboxRelay } from "../outbox/outbox-relay.ts";
import type { RelayServices } from "../outbox/relay-channel.ts";
import type { Committer } from "../persistence/committer.ts";
import { TimerDispatcher, type TimerServices } from "../timers/timer-dispatcher.ts";
import { CompactionScheduler } from "./compaction-scheduler.ts";
import type { PendingWorkMonitor } from "./monitor.ts";
import type { WakeupQueue } from "./wakeup-queue.ts";

export type PendingWorkServices = TimerServices &
  RelayServices & { readonly wakeupQueue: WakeupQueue; readonly pendingWorkMonitor: PendingWorkMonitor };

/** Returns when the item's next attempt is due, or `NEVER` unless it is a task that is backing off. */
const getRetryAt = (item: OutboxItem, wallNow: number) =>
  item.kind === "task" && item.retryAt !== undefined && item.retryAt > wallNow ? item.retryAt : NEVER;

/** Acts on one loaded record's pending work: queues the commands that are due, delivers the outbox, sets the next wakeup. */
export class PendingWorkDispatcher {
  private readonly services: PendingWorkServices;
  private readonly activation: Activation;
  private readonly committer: Committer;
  private readonly timerDispatcher: TimerDispatcher;
  /** Undefined for a volatile entity. */
  private readonly compactionScheduler: CompactionScheduler | undefined;
  private readonly loadedAt: number;
  private outboxRelay: OutboxRelay | undefined;
  /** Every outbox item is a task that is backing off, so a wakeup resumes the outbox. */
  private isOutboxBackingOff = false;
  /** Set if the last dispatch only scheduled a wakeup, for committed pending work with this requirement. */
  private awaitedRequirement: WakeupRequirement | undefined;
  private phase: "idle" | "dispatch-scheduled" | "closed" = "idle";

  constructor(services: PendingWorkServices, activation: Activation, committer: Committer) {
    this.services = services;
    this.activation = activation;
    this.committer = committer;
    this.loadedAt = services.runtime.now();
    this.timerDispatcher = new TimerDispatcher(services, activation, committer.record, () =>
      this.scheduleDispatch(),
    );
    const { indexEntry } = committer;
    this.compactionScheduler =
      indexEntry &&
      new CompactionScheduler(
        services.runtime,
        indexEntry,
        activation.entity.definition.indexes !== undefined,
        () => this.dispatch(),
      );
  }

  /** True if passivation would only cause another activation or, for a volatile entity, lose its timers. */
  get isBusy(): boolean {
    // A queued command has no wakeup until the dispatch that follows it, which an expired lease can delay.
    if (this.timerDispatcher.queuedCount > 0 || this.phase === "dispatch-scheduled") return true;
    if (this.compactionScheduler?.isRunning) return true;
    const { pendingWork } = this.committer.record;
    if (!pendingWork) return false;
    if (!this.isDurable) return pendingWork.outbox.size + pendingWork.commands.size > 0;
    return pendingWork.outbox.size > 0 && !this.isOutboxBackingOff;
  }

  get resumableSince(): number | undefined {
    const { committedOutbox } = this.committer.record;
    // Only an activation can store the lease of a running attempt at a handoff.
    const isRunningTask = (item: OutboxItem) =>
      item.kind === "task" && this.services.taskRunner.isRunning(item);
    const isResumable = this.isDurable && committedOutbox.length > 0 && !committedOutbox.some(isRunningTask);
    return isResumable ? this.loadedAt : undefined;
  }

  private get isDurable(): boolean {
    return this.activation.entity.definition.durable;
  }

  /** Most commits of an entity with a timer leave its pending work as it was, and need no dispatch. */
  get isUpToDate(): boolean {
    const { awaitedRequirement } = this;
    const { committedWakeupRequirement, pendingWork } = this.committer.record;
    return (
      awaitedRequirement === committedWakeupRequirement &&
      awaitedRequirement === pendingWork?.wakeupRequirement
    );
  }

  /** Call it after a load, a commit or a wakeup. */
  dispatch(isWakeup = false): void {
    if (this.phase === "closed") return;
    const { services, committer, compactionScheduler } = this;
    const { entity } = this.activation;
    const wallNow = services.runtime.wallNow();
    const { dueCommands, nextDueAt } = this.timerDispatcher.findDueCommands(wallNow);
    services.pendingWorkMonitor.recordLoaded(entity, committer.record.pendingWork, wallNow);
    compactionScheduler?.update(committer.record.committedWakeupRequirement, wallNow, isWakeup);
    const nextRetryAt = this.updateOutboxBackoff(wallNow);
    const dueAt = Math.min(
      nextDueAt,
      nextRetryAt,
      expireGenerations(committer, wallNow),
      compactionScheduler?.dueAt ?? NEVER,
    );
    const hasOutbox = committer.record.committedOutbox.length > 0;
    // A compaction follows the deliveries, and moving a wakeup costs less than removing it and adding it again.
    if (isWakeup || !hasOutbox || dueAt < NEVER)
      services.wakeupQueue.schedule(entity.key, entity.keyHash, dueAt);
    if (hasOutbox) (this.outboxRelay ??= new OutboxRelay(services, entity, committer)).deliver();
    else if (this.outboxRelay?.isActive === false) {
      this.outboxRelay.close();
      this.outboxRelay = undefined;
    }
    const isWaiting = !hasOutbox && !this.outboxRelay && dueCommands.length === 0;
    this.awaitedRequirement = isWaiting ? committer.record.committedWakeupRequirement : undefined;
    this.timerDispatcher.enqueueCommands(dueCommands);
  }

  close(): void {
    if (this.phase === "closed") return;
    this.phase = "closed";
    this.services.pendingWorkMonitor.recordUnloaded(this.activation.entity);
    this.timerDispatcher.close();
    this.outboxRelay?.close();
  }

  /** Returns the wall time of the next retry of a task. */
  private updateOutboxBackoff(wallNow: number): number {
    const { committedOutbox } = this.committer.record;
    let nextRetryAt = NEVER;
    this.isOutboxBackingOff = committedOutbox.length > 0;
    for (const item of committedOutbox) {
      const retryAt = getRetryAt(item, wallNow);
      nextRetryAt = Math.min(nextRetryAt, retryAt);
      if (retryAt === NEVER) this.isOutboxBackingOff = false;
    }
    return nextRetryAt;
  }

  private scheduleDispatch(): void {
    if (this.phase !== "idle") return;
    this.phase = "dispatch-scheduled";
    this.services.runtime.setImmediate(() => {
      if (this.phase === "closed") return;
      this.phase = "idle";
      this.dispatch();
    });
  }
}
