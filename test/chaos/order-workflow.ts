/** A workflow with every kind of step. Its entity calls, its transaction and its task's reply count themselves in counters. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { defineEntity, defineError, defineTask, defineTransaction, defineWorkflow } from "shardling";
import { type Execution, logExecution } from "./execution-log.ts";

/** Every run's transaction also changes this counter. */
export const SHARED_COUNTER_ID = "shared";
const ATTEMPT_OPTIONS = { retry: { maxAttempts: Infinity, initialDelayMs: 50, maxDelayMs: 500 } };
const MAX_EXECUTION_MS = 200;
const FAILURE_PROBABILITY = 0.1;

export interface OrderInput {
  sleepMs: number;
  isDeclined: boolean;
}

const Declined = defineError("Declined");

/** It takes long enough that faults interrupt some executions. */
async function executeEffect(execution: Omit<Execution, "nonce" | "at">): Promise<string> {
  const nonce = randomUUID();
  logExecution({ ...execution, nonce, at: Date.now() });
  await sleep(Math.random() * MAX_EXECUTION_MS);
  if (Math.random() < FAILURE_PROBABILITY) throw new Error("a transient failure");
  return nonce;
}

export const notify = defineTask({
  name: "notify",
  ...ATTEMPT_OPTIONS,
  async run({ idempotencyKey }, runId: string) {
    await executeEffect({ runId, name: "notify", idempotencyKey, receivedNonces: {} });
    return "notified";
  },
});

export const orderCounter = defineEntity({
  name: "orderCounter",
  initial: (): Record<string, number> => ({}),
  commands: {
    count: (ctx, name: string) => (ctx.state[name] = (ctx.state[name] ?? 0) + 1),
    enqueueNotification(ctx) {
      ctx.state.enqueued = (ctx.state.enqueued ?? 0) + 1;
      ctx.enqueueTask(notify, ctx.id, { replyTo: "count" });
    },
  },
  queries: { getCounts: (ctx) => ctx.state },
});

export const settle = defineTransaction({
  name: "settle",
  entities: (runId: string, entity) => ({
    own: entity(orderCounter, runId),
    shared: entity(orderCounter, SHARED_COUNTER_ID),
  }),
  async run({ own, shared }) {
    await own.count("settled");
    await shared.count("settled");
  },
});

export const order = defineWorkflow({
  name: "order",
  async run(ctx, { sleepMs, isDeclined }: OrderInput) {
    // Only the log has these values, so the workflow stays deterministic.
    const replay = { id: randomUUID(), startedAt: Date.now() };
    const nonces: Record<string, string> = {};
    const runLoggedStep = async (name: string) => {
      const execution = { runId: ctx.id, name, replay, receivedNonces: { ...nonces } };
      nonces[name] = await ctx.runStep(
        name,
        ({ idempotencyKey }) => executeEffect({ ...execution, idempotencyKey }),
        ATTEMPT_OPTIONS,
      );
    };
    await runLoggedStep("validate");
    await ctx.callEntity("reserve", orderCounter, ctx.id).count("reserved");
    ctx.addCompensation("reserve", () => ctx.callEntity("release", orderCounter, ctx.id).count("released"));
    await Promise.all([runLoggedStep("charge"), runLoggedStep("pack")]);
    await ctx.callEntity("notify", orderCounter, ctx.id).enqueueNotification();
    const approval = await ctx.waitForSignal("approved");
    // After the client's last call, so only a stored timer can resume the run.
    await ctx.sleep("delay", sleepMs);
    await runLoggedStep("ship");
    if (isDeclined) throw new Declined();
    await ctx.runTransaction("settle", settle, ctx.id);
    await runLoggedStep("confirm");
    return { approval, nonces };
  },
});
