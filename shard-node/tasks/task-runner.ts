import { formatFailure } from "../../core/errors.ts";
import { iterateAttempts } from "../../core/retry.ts";
import type { TaskContext } from "../../entity/define-task.ts";
import type { TaskDefinition } from "../../entity/definition.ts";
import { encodeFailure } from "../../rpc/replies.ts";
import { COMPLETE_TASK } from "../../rpc/system-methods.ts";
import { formatTaskLabel, type StoredTask } from "../../store/records/pending-work.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { HandlerContext } from "../handlers/context.ts";
import { isThenable } from "../handlers/execute-handler.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import type { PendingWorkChange } from "../pending-work/pending-work.ts";
import type { Committer } from "../persistence/committer.ts";
import { type Attempt, type AttemptOutcome, startAttempt } from "./attempt.ts";
import { getRetryDelayMs, isRetryableFailure, isUnexpectedFailure } from "./retry-delay.ts";
import type { RunningWork } from "./running-work.ts";
import {
  encodeTaskFailure,
  getCompletionChanges,
  NO_SPACE_ERROR,
  type TaskCompletion,
} from "./task-completion.ts";
import { TaskQueue } from "./task-queue.ts";

/** For a result that its entity has no space for. */
const COMMIT_BACKOFF = { initialDelayMs: 10, maxDelayMs: 1000 };
const RETRIES_BEFORE_WARNING = 10;

export interface TaskRunnerServices extends HandlerServices {
  readonly runningWork: RunningWork;
  /** Returns undefined unless the entity is active on this node. */
  readonly findCommitter: (entity: EntityIdentity) => Committer | undefined;
}

export interface HostedTask {
  readonly definition: TaskDefinition;
  readonly queue: TaskQueue;
  readonly attemptCounts: Record<"succeeded" | "retried" | "failed", number>;
}

function createTaskContext(ctx: HandlerContext, entity: EntityIdentity, task: StoredTask): TaskContext {
  const { signal, now, metadata, log, use, call } = ctx;
  return {
    ...({ signal, now, metadata, log, use, call } as TaskContext),
    idempotencyKey: task.id,
    attempt: (task.failures ?? 0) + 1,
    entity: { type: entity.definition.name, id: entity.id },
  };
}

/** A result that no command receives need not be storable. */
const discardResult = (result: unknown) => (isThenable(result) ? result.then(() => undefined) : undefined);

/** Runs the attempts of one incarnation's tasks. An attempt belongs to no activation, so it survives a reload or a handoff. */
export class TaskRunner {
  readonly tasksByName: ReadonlyMap<string, HostedTask>;
  private readonly services: TaskRunnerServices;
  /** From the start of an attempt until its outcome is applied or forwarded. */
  private readonly runningTaskIds = new Set<string>();
  /** By entity key: the outcomes that wait for space in the entity's record. */
  private readonly unstoredOutcomes = new Map<string, Set<TaskCompletion>>();

  constructor(services: TaskRunnerServices) {
    this.services = services;
    this.tasksByName = new Map(
      services.taskDefinitions.entries().map(([name, definition]) => {
        const queue = new TaskQueue(services.runtime, definition.concurrency);
        return [name, { definition, queue, attemptCounts: { succeeded: 0, retried: 0, failed: 0 } }];
      }),
    );
  }

  isRunning({ id }: StoredTask): boolean {
    return this.runningTaskIds.has(id);
  }

  /** True if an attempt is running on this node, or on a previous owner. */
  isRunningAnywhere(task: StoredTask): boolean {
    return (
      this.isRunning(task) || (task.lease !== undefined && this.services.runningWork.isLeaseHeld(task.lease))
    );
  }

  /** While it is true, the entity must start no task, since each would add a result to hold in memory. */
  hasUnstoredOutcome({ key }: EntityIdentity): boolean {
    return this.unstoredOutcomes.has(key);
  }

  /** Before a handoff: stores a lease for each of the entity's running attempts. */
  commitLeases(committer: Committer): void {
    if (this.runningTaskIds.size === 0) return;
    const changes: PendingWorkChange[] = [];
    for (const item of committer.record.pendingWork?.outbox.toArray() ?? []) {
      if (item.kind !== "task" || !this.isRunning(item)) continue;
      const { timeoutMs } = this.tasksByName.get(item.name)!.definition;
      const lease = this.services.runningWork.createAttemptLease(timeoutMs);
      changes.push({ kind: "replace", item: { ...item, lease } });
    }
    if (changes.length > 0) committer.commit({ pendingWork: changes });
  }

  /** Runs 1 attempt in a slot of the task's queue. Never rejects. */
  async runAttempt(entity: EntityIdentity, task: StoredTask, isRedelivered: boolean): Promise<void> {
    const hostedTask = this.tasksByName.get(task.name)!;
    this.runningTaskIds.add(task.id);
    const attempt = this.startTaskAttempt(hostedTask.definition, entity, task, isRedelivered);
    using _tracking = this.services.runningWork.track(attempt.abort);
    const outcome = await attempt.outcome;
    // An entity that cannot store the outcome must not hold a slot that other entities need.
    hostedTask.queue.releaseSlot(outcome.kind === "failed" && isRetryableFailure(outcome.failure));
    if (outcome.kind === "returned" || outcome.kind === "failed")
      await this.storeCompletion(entity, this.createCompletion(hostedTask, entity, task, outcome));
    this.runningTaskIds.delete(task.id);
  }

  private startTaskAttempt(
    { schema, timeoutMs, run }: TaskDefinition,
    entity: EntityIdentity,
    task: StoredTask,
    isRedelivered: boolean,
  ): Attempt {
    const { input, traceparent, metadata, replyTo } = task;
    return startAttempt(this.services, {
      entity,
      name: formatTaskLabel(task),
      input,
      schema,
      timeoutMs,
      isRedelivered,
      dueAt: task.retryAt ?? task.at,
      traceparent,
      metadata,
      run(ctx, argument) {
        const result = run(createTaskContext(ctx, entity, task), argument);
        return replyTo === undefined ? discardResult(result) : result;
      },
    });
  }

  private createCompletion(
    { definition, attemptCounts }: HostedTask,
    entity: EntityIdentity,
    task: StoredTask,
    outcome: AttemptOutcome,
  ): TaskCompletion {
    const { runtime, entityLog, errorReporter } = this.services;
    const identity = { sequence: task.sequence, taskId: task.id, attempt: (task.failures ?? 0) + 1 };
    if (outcome.kind === "returned") {
      attemptCounts.succeeded++;
      return { ...identity, outcome: { result: outcome.result } };
    }
    const { failure } = outcome;
    const delayMs = getRetryDelayMs(runtime, definition.retry, identity.attempt, failure);
    const isFinal = delayMs === undefined;
    const isDeadLetter = isFinal && encodeTaskFailure(task, identity.attempt, failure) === undefined;
    attemptCounts[isFinal ? "failed" : "retried"]++;
    if (isDeadLetter || isRetryableFailure(failure)) {
      const fields = { task: task.name, attempt: identity.attempt, error: formatFailure(failure) };
      const finalOutcome = isDeadLetter ? "has become a dead letter" : "failed its last attempt";
      entityLog.write("warn", entity, fields, `a task ${isFinal ? finalOutcome : "failed; retrying"}`);
    }
    if (isDeadLetter || isUnexpectedFailure(failure))
      errorReporter.reportFailedWork({ kind: "task", entity, method: task.name, failure });
    const retryAt = isFinal ? undefined : runtime.wallNow() + delayMs;
    return { ...identity, outcome: { failure: encodeFailure(failure), retryAt } };
  }

  private async storeCompletion(entity: EntityIdentity, completion: TaskCompletion): Promise<void> {
    const { runtime, runningWork, findCommitter, entityLog } = this.services;
    let committer: Committer | undefined;
    for await (const retryCount of iterateAttempts(runtime, COMMIT_BACKOFF)) {
      committer = findCommitter(entity);
      if (!committer) break;
      const changes = getCompletionChanges(committer.record.pendingWork, completion, runtime.wallNow());
      if (changes?.length) committer.commit({ pendingWork: changes });
      if (changes) break;
      this.unstoredOutcomes.getOrInsertComputed(entity.key, () => new Set()).add(completion);
      if (retryCount !== RETRIES_BEFORE_WARNING) continue;
      const { sequence } = completion;
      entityLog.write("warn", entity, { error: NO_SPACE_ERROR }, "the result of a task is waiting for space");
      committer.commit({
        pendingWork: [{ kind: "record-delivery-error", sequence, error: NO_SPACE_ERROR, code: undefined }],
      });
    }
    const outcomes = this.unstoredOutcomes.get(entity.key);
    if (outcomes?.delete(completion) && outcomes.size === 0) this.unstoredOutcomes.delete(entity.key);
    // A volatile entity has lost its tasks with its activation.
    if (!committer && entity.definition.durable)
      await runningWork.forwardOutcome(entity, COMPLETE_TASK, completion);
  }
}
