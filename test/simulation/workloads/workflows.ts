/**
 * Orders with steps, calls, a transaction, a race and a signal, which succeed, fail or are cancelled. Every run ends, no
 * recorded step starts again, and each call is applied once and compensated unless its run completes.
 */
import assert from "node:assert/strict";
import { decodeValue } from "../../../core/codec/value-codec.ts";
import {
  defineEntity,
  defineError,
  defineTransaction,
  defineWorkflow,
  type WorkflowContext,
} from "../../../entity/index.ts";
import { getWorkflowType, type RunOutcome } from "../../../rpc/workflow-protocol.ts";
import { decodeJournalEntry, JOURNAL, type RunState } from "../../../shard-node/workflows/stored-run.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { createArray } from "../../support/create-array.ts";
import type { AppliedStatus } from "../call-monitor.ts";
import type { MonitoredCluster } from "../monitored-cluster.ts";
import type { Workload, WorkloadContext } from "./workload.ts";

const RUN_TYPE = getWorkflowType("order");
const Declined = defineError("Declined");

interface Order {
  shopId: string;
  isDeclined: boolean;
  /** Long results move the journal into pages. */
  paddingLength: number;
}

/** By run id: the marks that its calls have made, in order. */
type ShopState = Record<string, string[]>;

export function createWorkflowWorkload({
  simulator,
  calls,
  idleMs,
  maxHandlerMs,
}: WorkloadContext): Workload {
  const { random } = simulator;
  const shopIds = createArray(random.pickItem([1, 5]), (index) => `shop${index}`);
  const orders = new Map<string, Order & { status?: AppliedStatus; isCancelRequested?: boolean }>();
  /** By idempotency key: what the code had observed when it requested the step. */
  const observationsByKey = new Map<string, string>();
  let monitoredCluster: MonitoredCluster;
  let attemptCount = 0;

  const definition = defineEntity({
    name: "shop",
    idleMs,
    initial: (): ShopState => ({}),
    commands: {
      addMark: (ctx, [runId, mark]: [string, string]) => (ctx.state[runId] ??= []).push(mark),
    },
  });

  const settle = defineTransaction({
    name: "settle",
    entities: ([shopId]: [string, string], entity) => ({
      shops: [entity(definition, shopId), entity(definition, "head-office")],
    }),
    run: ({ shops }, [, runId]) => Promise.all(shops.map((shop) => shop.addMark([runId, "settled"]))),
  });

  /** It sees the entries that have not moved into pages, which include the latest. */
  function isRecorded(runId: string, name: string): boolean {
    const { collections = [] } = monitoredCluster.records.readEntity(RUN_TYPE, runId);
    return (collections.find((list) => list.name === JOURNAL)?.changes ?? [])
      .map(([, text]) => decodeJournalEntry(text!))
      .some((entry) => (entry.event === "completed" || entry.event === "failed") && entry.name === name);
  }

  /** Each attempt has another result, so a later step notices if it follows a result that is lost. */
  function runCheckedStep(ctx: WorkflowContext, name: string, observed: string, order: Order) {
    const retry = { maxAttempts: Infinity, initialDelayMs: 50, maxDelayMs: 500 };
    return ctx.runStep(
      name,
      async ({ idempotencyKey, use }) => {
        if (isRecorded(ctx.id, name))
          simulator.reportViolation(`recorded step ${name} of ${ctx.id} ran again`);
        simulator.incrementCounter("checks/steps that started without a record");
        if (observationsByKey.getOrInsert(idempotencyKey, observed) !== observed)
          simulator.reportViolation(`step ${name} of ${ctx.id} ran after 2 different histories`);
        const result = `${name}${++attemptCount}`.padEnd(order.paddingLength);
        const isFailing = random.nextBoolean(0.15);
        if (maxHandlerMs > 0) await use(sleepResource)(random.nextLogUniform(1, maxHandlerMs));
        if (isFailing) throw new Error("injected failure");
        if (name === "charge" && order.isDeclined) throw new Declined();
        return result;
      },
      { retry },
    );
  }

  const workflow = defineWorkflow({
    name: "order",
    async run(ctx, order: Order) {
      const addMark = (name: string) =>
        ctx.callEntity(name, definition, order.shopId).addMark([ctx.id, name]);
      const quote = await runCheckedStep(ctx, "quote", "", order);
      await addMark("reserved");
      ctx.addCompensation("reserved", () => addMark("released"));
      const offers = ["left", "right"].map((name) => runCheckedStep(ctx, name, quote, order));
      const winner = await Promise.race([...offers, ctx.sleep("limit", 100).then(() => "nobody")]);
      const note = await ctx.waitForSignal("note", { timeoutMs: 300 }).catch(() => "no note");
      const receipt = await runCheckedStep(ctx, "charge", `${winner} ${note}`, order);
      await runCheckedStep(ctx, "confirm", receipt, order);
      await ctx.runTransaction("settle", settle, [order.shopId, ctx.id]);
      return receipt;
    },
  });

  return {
    definition,
    transactions: [settle],
    workflows: [workflow],
    hotIds: shopIds,
    startCalls(client, cluster) {
      monitoredCluster = cluster;
      const earlierId = `order${Math.max(0, orders.size - 1 - random.nextInteger(6))}`;
      const earlier = orders.get(earlierId);
      const handle = client.getWorkflow(workflow, earlierId);
      const action = earlier
        ? random.pickItem(["start", "start", "start", "repeat", "signal", "signal", "cancel"])
        : "start";
      if (action === "signal")
        return void calls.sendCommand(client, `signal ${earlierId}`, (options) =>
          handle.sendSignal("note", `note${++attemptCount}`, options),
        );
      if (action === "cancel") {
        earlier!.isCancelRequested = true;
        return void calls.sendCommand(client, `cancel ${earlierId}`, (options) => handle.cancel({}, options));
      }
      const id = action === "repeat" ? earlierId : `order${orders.size}`;
      const order = orders.getOrInsert(id, {
        shopId: random.pickItem(shopIds),
        isDeclined: random.nextBoolean(0.25),
        paddingLength: random.nextBoolean(0.1) ? 3000 : 0,
      });
      const { shopId, isDeclined, paddingLength } = order;
      void calls
        .sendCommand(client, `start ${id}`, (options) =>
          client.startWorkflow(workflow, id, { shopId, isDeclined, paddingLength }, options),
        )
        .then((status) => status === "yes" && (order.status = status));
    },
    findPendingWork(cluster) {
      for (const [id, { state }] of cluster.records.readEntities<RunState>(RUN_TYPE))
        if (state && !["completed", "failed", "cancelled"].includes(state.status))
          return `${id} has not ended: ${JSON.stringify(state)}`;
      return undefined;
    },
    verifyResults({ records }) {
      const runs = records.readEntities<RunState>(RUN_TYPE);
      const shops = records.readEntities<ShopState>("shop");
      for (const [id, { shopId, isDeclined, isCancelRequested, status }] of orders) {
        const run = runs.get(id)?.state;
        const readMarks = (markedId: string) => shops.get(markedId)?.state?.[id]?.join() ?? "";
        const marks = `${readMarks(shopId)};${readMarks("head-office")}`;
        const description = `${id} has the marks ${marks}, and is ${JSON.stringify(run)}`;
        assert(run || status !== "yes", description);
        const isPermittedByStatus = {
          absent: marks === ";",
          completed: !isDeclined && marks === "reserved,settled;settled",
          failed: isDeclined && marks === "reserved,released;",
          cancelled: isCancelRequested && (marks === ";" || marks === "reserved,released;"),
        };
        assert(
          isPermittedByStatus[(run?.status ?? "absent") as keyof typeof isPermittedByStatus],
          description,
        );
        if (run?.outcome)
          assert.match((decodeValue(run.outcome) as RunOutcome).result as string, /^charge\d+/, description);
        if (run) simulator.incrementCounter(`coverage/workflow runs ${run.status}`);
      }
    },
  };
}
