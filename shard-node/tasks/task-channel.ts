import { applyJitter } from "../../core/jitter.ts";
import type { Timer } from "../../core/runtime.ts";
import { quote } from "../../core/text.ts";
import type { StoredTask } from "../../store/records/pending-work.ts";
import type { OutboxChannel, RelayContext } from "../outbox/relay-channel.ts";
import type { TaskQueue, TaskSource } from "./task-queue.ts";

/** No commit follows when an attempt's lease or a quarantine ends. */
const POLL_INTERVAL_MS = 1000;

/**
 * Offers one entity's committed tasks of one definition to the node's queue, oldest first. A task that awaits a retry is
 * left to the entity's wakeup.
 */
export class TaskChannel implements OutboxChannel<StoredTask>, TaskSource {
  /** Its attempts belong to the `TaskRunner`, so closing it interrupts nothing. */
  readonly isActive = false;
  private readonly relay: RelayContext;
  /** The channel's destination, under which its tasks are quarantined. */
  private readonly method: { name: string };
  private queue: TaskQueue | undefined;
  private uncheckedTasks: Iterator<StoredTask, undefined> | undefined;
  /** The wakeup covers only the retries after this wall time, so a clock that is set back must not postpone the others. */
  private deliveredAt = 0;
  private pollTimer: Timer | undefined;

  constructor(relay: RelayContext, destination: string) {
    this.relay = relay;
    this.method = { name: destination };
  }

  deliver(tasks: StoredTask[]): void {
    this.queue ??= this.relay.services.taskRunner.tasksByName.get(tasks[0]!.name)?.queue;
    if (!this.queue) return this.reportMissingDefinition(tasks[0]!);
    this.deliveredAt = this.relay.services.runtime.wallNow();
    this.uncheckedTasks = tasks.values();
    this.queue.addSource(this);
  }

  startNextTask(): boolean {
    const { services, entity, committer } = this.relay;
    if (services.runningWork.isStopping) return false;
    // Without a valid lease, another node may own the entity and be running the task.
    const isBlocked =
      !services.outputGate.isOpen ||
      services.taskRunner.hasUnstoredOutcome(entity) ||
      services.interceptor.getQuarantineError({ entity, method: this.method });
    if (isBlocked) this.schedulePoll();
    const task = isBlocked ? undefined : this.findReadyTask();
    if (!task) return false;
    const isRedelivered = task.sequence <= committer.record.pendingWork!.loadedSequence;
    void services.taskRunner.runAttempt(entity, task, isRedelivered);
    return true;
  }

  close(): void {
    this.pollTimer?.close();
    this.queue?.removeSource(this);
  }

  private findReadyTask(): StoredTask | undefined {
    const { services, committer } = this.relay;
    for (let next; (next = this.uncheckedTasks?.next().value);) {
      // The latest version shows an outcome that is not committed yet.
      const task = committer.record.pendingWork!.outbox.get(next.sequence) as StoredTask | undefined;
      if (!task || (task.retryAt ?? 0) > this.deliveredAt) continue;
      if (!services.taskRunner.isRunningAnywhere(task)) return task;
      this.schedulePoll();
    }
    return undefined;
  }

  private schedulePoll(): void {
    const { runtime } = this.relay.services;
    this.pollTimer ??= runtime.setTimeout(applyJitter(runtime, POLL_INTERVAL_MS), () => {
      this.pollTimer = undefined;
      this.relay.deliver();
    });
  }

  /** The tasks wait for a node that has the definition, as after a rollback. */
  private reportMissingDefinition({ name, sequence }: StoredTask): void {
    const { services, entity, committer } = this.relay;
    const failure = {
      code: "unknown_method",
      message: `the node does not host the task ${quote(name)}`,
    } as const;
    const { code, message: error } = failure;
    const task = committer.record.pendingWork!.outbox.get(sequence);
    if (!task || task.errorCode === code) return;
    services.entityLog.write("warn", entity, { task: name }, "a task is not defined on this node");
    services.errorReporter.reportFailedWork({ kind: "task", entity, method: name, failure });
    committer.commit({ pendingWork: [{ kind: "record-delivery-error", sequence, error, code }] });
  }
}
