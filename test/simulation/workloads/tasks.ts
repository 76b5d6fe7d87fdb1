/**
 * Tasks that are slow, fail at first, time out or are declined. Each committed task runs under 1 key, and its outcome
 * returns exactly once. Without faults, no attempt is repeated or aborted early, whatever moves.
 */
import assert from "node:assert/strict";
import {
  defineEntity,
  defineError,
  defineTask,
  RetryableError,
  type TaskFailure,
} from "../../../entity/index.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { createArray } from "../../support/create-array.ts";
import { CommandTracker } from "./command-tracker.ts";
import type { Workload, WorkloadContext } from "./workload.ts";

const MAX_ATTEMPTS = 3;
const TIMEOUT_MS = 1500;
const Declined = defineError("Declined");

interface Job {
  commandId: number;
  durationMs: number;
  failureCount: number;
  isDeclined: boolean;
}

type Outcome = { commandId: number; idempotencyKey: string; hasSucceeded: boolean };
type WorkerState = { jobs: Job[]; outcomes: Outcome[] };

export function createTaskWorkload({ simulator, calls, idleMs }: WorkloadContext): Workload {
  const { random } = simulator;
  const ids = createArray(random.pickItem([1, 4, 30]), (index) => `worker${index}`);
  const commands = new CommandTracker();
  const attempts: (Omit<Outcome, "hasSucceeded"> & { attempt: number })[] = [];

  const task = defineTask({
    name: "job",
    retry: { maxAttempts: MAX_ATTEMPTS, initialDelayMs: 200 },
    timeoutMs: TIMEOUT_MS,
    concurrency: random.pickItem([5, 100]),
    async run({ idempotencyKey, attempt, use }, { commandId, durationMs, failureCount, isDeclined }: Job) {
      attempts.push({ commandId, idempotencyKey, attempt });
      await use(sleepResource)(attempt === 1 ? durationMs : 1);
      if (attempt <= failureCount) throw new RetryableError("injected failure");
      if (isDeclined) throw new Declined();
      return { commandId, idempotencyKey, hasSucceeded: true };
    },
  });
  const definition = defineEntity({
    name: "worker",
    idleMs,
    initial: (): WorkerState => ({ jobs: [], outcomes: [] }),
    commands: {
      start(ctx, job: Job) {
        ctx.state.jobs.push(job);
        ctx.enqueueTask(task, job, { replyTo: "recordResult", onError: "recordFailure" });
      },
    },
    internalCommands: {
      recordResult: (ctx, outcome: Outcome) => void ctx.state.outcomes.push(outcome),
      recordFailure: (ctx, { input: { commandId }, idempotencyKey }: TaskFailure<Job>) =>
        void ctx.state.outcomes.push({ commandId, idempotencyKey, hasSucceeded: false }),
    },
  });

  function verifyJob(job: Job, outcomes: Outcome[], isFaultFree: boolean): void {
    const jobAttempts = attempts.filter(({ commandId }) => commandId === job.commandId);
    const description = JSON.stringify({ job, outcomes, jobAttempts });
    assert.equal(outcomes.length, 1, `expected 1 outcome: ${description}`);
    const { idempotencyKey, hasSucceeded } = outcomes[0]!;
    assert(
      jobAttempts.every((attempt) => attempt.idempotencyKey === idempotencyKey),
      `expected 1 key: ${description}`,
    );
    const canSucceed = !job.isDeclined && job.failureCount < MAX_ATTEMPTS;
    // A pause can make any attempt time out.
    assert(
      isFaultFree ? hasSucceeded === canSucceed : canSucceed || !hasSucceeded,
      `wrong outcome: ${description}`,
    );
    const isRepeated = jobAttempts.some(({ attempt }, index) => attempt !== index + 1);
    assert(!isFaultFree || !isRepeated, `an attempt was repeated without a fault: ${description}`);
    simulator.incrementCounter(isRepeated ? "coverage/task attempts repeated" : "coverage/tasks completed");
  }

  return {
    definition,
    tasks: [task],
    hotIds: ids,
    startCalls(client) {
      const id = random.pickItem(ids);
      const spec = {
        durationMs: random.nextBoolean(0.05) ? 2 * TIMEOUT_MS : random.nextLogUniform(1, TIMEOUT_MS / 2),
        failureCount: random.pickItem([0, 0, 0, 1, 2, MAX_ATTEMPTS]),
        isDeclined: random.nextBoolean(0.1),
      };
      void commands.trackCommand((commandId) =>
        calls.sendCommand(client, `start job ${commandId} on ${id}`, (options) =>
          client.entity(definition, id).start({ commandId, ...spec }, options),
        ),
      );
    },
    findPendingWork(cluster) {
      for (const [id, { outbox, timers }] of cluster.records.readEntities("worker")) {
        const item = outbox[0] ?? timers[0];
        if (item) return `a task of ${id} has not completed: ${JSON.stringify(item)}`;
      }
      return undefined;
    },
    verifyResults(cluster) {
      const states = [...cluster.records.readEntities<WorkerState>("worker").values()].flatMap(
        ({ state }) => state ?? [],
      );
      const jobs = states.flatMap((state) => state.jobs);
      const appliedIds = jobs.map(({ commandId }) => commandId);
      commands.verifyAppliedIds(appliedIds);
      const strayAttempt = attempts.find(({ commandId }) => !appliedIds.includes(commandId));
      assert(
        !strayAttempt,
        `a task ran although its command did not commit: ${JSON.stringify(strayAttempt)}`,
      );
      const outcomesById = Map.groupBy(
        states.flatMap((state) => state.outcomes),
        ({ commandId }) => commandId,
      );
      const isFaultFree = !simulator.counters.keys().some((name) => name.startsWith("faults/"));
      for (const job of jobs) verifyJob(job, outcomesById.get(job.commandId) ?? [], isFaultFree);
    },
  };
}
