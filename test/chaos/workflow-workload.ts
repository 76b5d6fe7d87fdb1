/** Runs of the `order` workflow that complete, fail or are cancelled. Each also enqueues a task. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../client/index.ts";
import { getErrorMessage } from "../../core/errors.ts";
import type { RunStatus } from "../../entity/workflow-status.ts";
import { DEFAULT_TIMEOUT_MS } from "../../rpc/validation.ts";
import { OccurrenceCounts } from "../support/occurrence-counts.ts";
import type { SeededRandom } from "../support/seeded-random.ts";
import { retryUntilSuccess } from "../support/wait-until.ts";
import type { ClientPool } from "./client-pool.ts";
import { findExecutionViolations, readExecutions } from "./execution-log.ts";
import { order, orderCounter, SHARED_COUNTER_ID } from "./order-workflow.ts";
import type { Workload } from "./workload.ts";

const RUNS_PER_SECOND = 8;
const MAX_SIGNAL_DELAY_MS = 2000;
/** Longer than a running workflow's first heartbeat, which would also end a sleep whose timer is lost. */
const MAX_SLEEP_MS = 5000;

type FinalStatus = Extract<RunStatus, "completed" | "failed" | "cancelled">;

const EXPECTED_COUNTS = {
  completed: { reserved: 1, enqueued: 1, notified: 1, settled: 1 },
  failed: { reserved: 1, enqueued: 1, notified: 1, released: 1 },
};

export class WorkflowWorkload implements Workload {
  readonly name = "workflows";
  readonly operationsPerSecond: number;
  private readonly clients: ClientPool;
  private readonly random: SeededRandom;
  private readonly expectedStatuses = new Map<string, FinalStatus>();

  constructor(clients: ClientPool, random: SeededRandom, loadFactor: number) {
    this.clients = clients;
    this.random = random;
    this.operationsPerSecond = RUNS_PER_SECOND * loadFactor;
  }

  async runOperation(): Promise<boolean> {
    const { clients, random } = this;
    const id = `order-${this.expectedStatuses.size}`;
    const status = random.pickItem<FinalStatus>([
      "completed",
      "completed",
      "completed",
      "failed",
      "cancelled",
    ]);
    this.expectedStatuses.set(id, status);
    const input = { sleepMs: random.nextInteger(MAX_SLEEP_MS), isDeclined: status === "failed" };
    const startRun = () =>
      clients.sendUntilReplied(random, (client, options) => client.startWorkflow(order, id, input, options));
    await Promise.all([startRun(), random.nextBoolean(0.2) && startRun()]);
    // So a signal arrives before or after its wait, and a cancellation at any step before that wait.
    await sleep(random.nextLogUniform(1, MAX_SIGNAL_DELAY_MS));
    await clients.sendUntilReplied(random, (client, options) => {
      const run = client.getWorkflow(order, id);
      return status === "cancelled"
        ? run.cancel({}, options)
        : run.sendSignal("approved", id, { ...options, idempotencyKey: id });
    });
    return true;
  }

  /** Each check returns a summary, or throws. */
  async verifyState(printLine: (line: string) => void): Promise<string[]> {
    const checks = [
      () => retryUntilSuccess(() => this.checkStatuses()),
      () => retryUntilSuccess(() => this.checkCounters()),
      () => this.checkExecutions(),
    ];
    const violations: string[] = [];
    for (const check of checks)
      await check().then(printLine, (error: unknown) => violations.push(getErrorMessage(error)));
    return violations;
  }

  private sendQuery<Result>(send: (client: Client) => Promise<Result>): Promise<Result> {
    return this.clients.sendCall(this.random, { allowShortTimeout: false }, send);
  }

  /** A listing activates no run, so it cannot hide a lost wakeup. */
  private async checkStatuses(): Promise<string> {
    const statuses = new Map<string, string>();
    let cursor: string | undefined;
    do {
      const page = await this.sendQuery((client) => client.listWorkflowRuns(order, { limit: 1000, cursor }));
      for (const run of page.items)
        statuses.set(
          run.id,
          run.status === this.expectedStatuses.get(run.id) ? run.status : JSON.stringify(run),
        );
      ({ cursor } = page);
    } while (cursor !== undefined);
    const statusCounts = new OccurrenceCounts();
    for (const [id, expected] of this.expectedStatuses) {
      assert(statuses.get(id) === expected, `${id} is ${statuses.get(id)}, expected ${expected}`);
      statusCounts.increment(expected);
    }
    return `every run ended: ${String(statusCounts)}`;
  }

  private async checkCounters(): Promise<string> {
    const readCounts = (id: string) =>
      this.sendQuery((client) => client.entity(orderCounter, id).getCounts());
    const checks = [...this.expectedStatuses].map(async ([id, status]) => {
      const counts = await readCounts(id);
      const expected = status === "cancelled" ? getCountsAfterCancellation(counts) : EXPECTED_COUNTS[status];
      assert.deepEqual(
        counts,
        expected,
        `${id} counted ${JSON.stringify(counts)}, expected ${JSON.stringify(expected)}`,
      );
    });
    await Promise.all(checks);
    const { settled = 0 } = await readCounts(SHARED_COUNTER_ID);
    const completedCount = [...this.expectedStatuses.values()].filter(
      (status) => status === "completed",
    ).length;
    assert(settled === completedCount, `the shared counter counted ${settled}, expected ${completedCount}`);
    return "each entity call, transaction, compensation and task reply was applied once";
  }

  private async checkExecutions(): Promise<string> {
    const executions = readExecutions();
    const executionsByRun = Map.groupBy(executions, ({ runId }) => runId);
    const executionsByKey = Map.groupBy(executions, ({ idempotencyKey }) => idempotencyKey);
    const violations = [...executionsByRun.values()].flatMap(findExecutionViolations);
    for (const [key, group] of executionsByKey) {
      const owners = new Set(group.map(({ runId, name }) => `${name} of ${runId}`));
      if (owners.size > 1) violations.push(`${[...owners].join(" and ")} share the idempotency key ${key}`);
    }
    assert(
      violations.length === 0,
      `${violations.length} invalid executions: ${violations.slice(0, 3).join("; ")}`,
    );
    for (const [id, status] of this.expectedStatuses) {
      if (status !== "completed") continue;
      const result = await this.sendQuery((client) =>
        client.getWorkflow(order, id).getResult({ timeoutMs: DEFAULT_TIMEOUT_MS }),
      );
      const confirmation = executionsByRun.get(id)?.find(({ nonce }) => nonce === result.nonces.confirm);
      const nonces = { ...confirmation?.receivedNonces, confirm: confirmation?.nonce };
      assert.deepEqual(result, { approval: id, nonces }, `the result of ${id} differs from its executions`);
    }
    return `${executions.length} executions of ${executionsByKey.size} steps and tasks; no recorded step ran again`;
  }
}

/** A cancellation may precede any call. */
function getCountsAfterCancellation({ reserved, enqueued }: Record<string, number>): Record<string, number> {
  return { ...(reserved && { reserved: 1, released: 1 }), ...(enqueued && { enqueued: 1, notified: 1 }) };
}
