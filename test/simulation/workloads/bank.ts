/** Transfers by `ctx.send` among 1,000 accounts, 10% of which reject deposits. Each transfer also emits an event. */
import assert from "node:assert/strict";
import { sleep } from "../../../core/runtime.ts";
import { defineEntity, defineError, type DomainEvent, RetryableError } from "../../../entity/index.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { createArray } from "../../support/create-array.ts";
import { CommandTracker } from "./command-tracker.ts";
import type { Workload, WorkloadContext } from "./workload.ts";

const ACCOUNT_COUNT = 1000;
const INITIAL_CENTS = 500;

const InsufficientFunds = defineError("InsufficientFunds");

const rejectsDeposits = (id: string) => id.endsWith("3");

const createInitialState = () => ({
  cents: INITIAL_CENTS,
  commandIds: [] as number[],
  confirmedCount: 0,
  refundedCount: 0,
  /** Transfer counts by the id of the other account. */
  sentCounts: {} as Record<string, number>,
  receivedCounts: {} as Record<string, number>,
  outOfOrderDeposits: [] as string[],
});

type AccountState = ReturnType<typeof createInitialState>;

export function createBankWorkload({ simulator, calls, idleMs, maxHandlerMs }: WorkloadContext): Workload {
  const { random } = simulator;
  const hotIds = createArray(random.pickItem([2, 4, 8]), String);
  const hotProbability = random.pickItem([0.3, 0.9, 1]);
  const pickId = () =>
    random.nextBoolean(hotProbability) ? random.pickItem(hotIds) : String(random.nextInteger(ACCOUNT_COUNT));
  const maxSinkLatencyMs = random.pickItem([0, 5, 100]);
  const sinkFailureProbability = random.pickItem([0, 0.1]);
  const transientFailureProbability = random.pickItem([0, 0.05]);
  const commands = new CommandTracker();
  /** In order of first delivery. */
  const eventIdsByAccount = new Map<string, string[]>();

  const definition = defineEntity({
    name: "account",
    idleMs,
    initial: createInitialState,
    commands: {
      transfer(ctx, { to, cents, commandId }: { to: string; cents: number; commandId: number }): void {
        const { state } = ctx;
        const sequence = (state.sentCounts[to] = (state.sentCounts[to] ?? 0) + 1);
        ctx.send(definition, to).deposit({ from: ctx.id, sequence, cents }, { replyTo: "confirm" });
        ctx.emit(state.commandIds.push(commandId));
        // Throws last, so that the send and the event must be rolled back.
        if ((state.cents -= cents) < 0) throw new InsufficientFunds();
      },
      deposit(ctx, { from, sequence, cents }: { from: string; sequence: number; cents: number }) {
        const { state } = ctx;
        state.cents += cents;
        if (rejectsDeposits(ctx.id)) throw new Error(`injected failure: account ${ctx.id} rejects deposits`);
        if (random.nextBoolean(transientFailureProbability)) throw new RetryableError("injected failure");
        if (sequence !== (state.receivedCounts[from] ?? 0) + 1)
          state.outOfOrderDeposits.push(`${from}#${sequence}`);
        state.receivedCounts[from] = sequence;
        if (maxHandlerMs === 0 || cents >= 5) return undefined;
        return ctx.use(sleepResource)(random.nextLogUniform(1, maxHandlerMs));
      },
      confirm: (ctx) => ++ctx.state.confirmedCount,
    },
    onSendFailed(ctx, { input }) {
      ctx.state.cents += (input as { cents: number }).cents;
      ctx.state.refundedCount++;
    },
  });

  /** The events of an account are numbered from 1. A redelivered event must have the id of its first delivery. */
  function recordEvent({ id, entity, event }: DomainEvent): void {
    const accountId = entity.id as string;
    const eventNumber = event as number;
    const eventIds = eventIdsByAccount.getOrInsert(accountId, []);
    const isNew = eventNumber === eventIds.length + 1 && !eventIds.includes(id);
    if (isNew) eventIds.push(id);
    else if (eventIds[eventNumber - 1] !== id)
      simulator.reportViolation(
        `event ${eventNumber} of account ${accountId} has id ${id}, but the earlier ids are ${eventIds.join(", ")}`,
      );
    simulator.incrementCounter(isNew ? "coverage/events delivered" : "coverage/events redelivered");
  }

  return {
    definition,
    hotIds,
    async onEvent(event, process) {
      if (maxSinkLatencyMs > 0) await sleep(process.runtime, random.nextLogUniform(1, maxSinkLatencyMs));
      if (random.nextBoolean(sinkFailureProbability))
        throw new Error("injected failure: the event sink is unavailable");
      recordEvent(event);
    },
    startCalls(client) {
      const [from, to] = [pickId(), pickId()];
      const account = client.entity(definition, from);
      for (let remainingCount = random.pickItem([1, 1, 3]); remainingCount > 0; remainingCount--) {
        void commands.trackCommand((commandId) =>
          calls.sendCommand(client, `transfer ${commandId} from ${from} to ${to}`, (options) =>
            account.transfer({ to, cents: 1 + random.nextInteger(60), commandId }, options),
          ),
        );
      }
    },
    findPendingWork(cluster) {
      for (const [id, { outbox, timers }] of cluster.records.readEntities("account"))
        if (outbox.length + timers.length > 0)
          return `account ${id} has undelivered sends, events or results`;
      return undefined;
    },
    verifyResults(cluster) {
      const records = cluster.records.readEntities<AccountState>("account");
      const getState = (id: string) => records.get(id)?.state ?? createInitialState();
      commands.verifyAppliedIds([...records.keys()].flatMap((id) => getState(id).commandIds));
      let totalCents = 0;
      for (const id of createArray(ACCOUNT_COUNT, String)) {
        const { cents, commandIds, confirmedCount, refundedCount, sentCounts, outOfOrderDeposits } =
          getState(id);
        totalCents += cents;
        if (!records.has(id) && !eventIdsByAccount.has(id)) continue;
        const transferCount = commandIds.length;
        assert.deepEqual([...outOfOrderDeposits, ...(records.get(id)?.deadLetters ?? [])], []);
        const eventCount = eventIdsByAccount.get(id)?.length ?? 0;
        assert.equal(
          eventCount,
          transferCount,
          `account ${id} has ${eventCount} events for ${transferCount} transfers`,
        );
        let rejectedCount = 0;
        for (const [to, sentCount] of Object.entries(sentCounts)) {
          const receivedCount = getState(to).receivedCounts[id];
          if (rejectsDeposits(to)) rejectedCount += sentCount;
          else
            assert.equal(
              receivedCount,
              sentCount,
              `account ${to} received ${receivedCount} of ${sentCount} deposits from ${id}`,
            );
        }
        assert.deepEqual(
          { id, confirmedCount, refundedCount },
          { id, confirmedCount: transferCount - rejectedCount, refundedCount: rejectedCount },
        );
        simulator.incrementCounter("coverage/sends confirmed", confirmedCount);
        simulator.incrementCounter("coverage/sends refunded", refundedCount);
      }
      const expectedCents = ACCOUNT_COUNT * INITIAL_CENTS;
      assert.equal(
        totalCents,
        expectedCents,
        `the accounts hold ${totalCents} cents, expected ${expectedCents}`,
      );
    },
  };
}
