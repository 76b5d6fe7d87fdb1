import { describe, expect, expectTypeOf, test } from "vitest";
import { z } from "zod";
import {
  defineEntity,
  defineWorkflow,
  type Middleware,
  WorkflowNotFoundError,
} from "../../../entity/index.ts";
import { createTestCluster } from "../../../testing/index.ts";
import { account, createStepLog, DAY_MS, Declined, startRun, throwDeclined, transfer } from "./fixtures.ts";

describe("steps", () => {
  test("a replay returns recorded results with their types, and runs no step again", async () => {
    const { names, runLogged } = createStepLog();
    const { cluster, handle, deploy } = await startRun(async (ctx) => {
      const first = await runLogged(ctx, "first", () => new Map([[1n, new Date(5)]]));
      const sleptAt = ctx.now;
      await ctx.sleep("nap", DAY_MS);
      return [first, await runLogged(ctx, "second"), ctx.now - sleptAt];
    });
    expect(await handle.getStatus()).toMatchObject({
      status: "waiting",
      stepCount: 1,
      pendingSteps: ["nap"],
    });
    await deploy();
    const result = handle.getResult();
    await cluster.advance(DAY_MS - 1);
    expect(names).toEqual(["first"]);
    await cluster.advance(1);
    expect(await result).toEqual([new Map([[1n, new Date(5)]]), "second", DAY_MS]);
    expect(names).toEqual(["first", "second"]);
  });

  test("attempts share an idempotency key and a count that survives a restart", async () => {
    const attempts: [number, string][] = [];
    const { cluster, handle, deploy } = await startRun((ctx) =>
      ctx.runStep(
        "charge",
        ({ attempt, idempotencyKey }) => {
          attempts.push([attempt, idempotencyKey]);
          throw new Error("the provider is down");
        },
        { retry: { maxAttempts: 3, initialDelayMs: 3_600_000 } },
      ),
    );
    expect((await handle.getSteps()).items).toMatchObject([
      { name: "charge", status: "pending", retryCount: 1, error: { message: /provider is down/ } },
    ]);
    await deploy();
    await cluster.advance(DAY_MS);
    await expect(handle.getResult()).rejects.toThrow(/step "charge".*the provider is down/);
    expect(attempts).toEqual([1, 2, 3].map((attempt) => [attempt, attempts[0]![1]]));
  });

  test("a declared error is not retried, and reaches the caller", async () => {
    const { names, runLogged } = createStepLog();
    const { handle } = await startRun((ctx) => runLogged(ctx, "charge", throwDeclined));
    await expect(handle.getResult()).rejects.toThrow(Declined);
    expect(names).toEqual(["charge"]);
  });

  test("an attempt is aborted at its timeout", async () => {
    let signal: AbortSignal | undefined;
    const options = { timeoutMs: 5, retry: { maxAttempts: 1 } };
    const { handle } = await startRun((ctx) =>
      ctx.runStep("hang", (step) => new Promise(() => (signal = step.signal)), options),
    );
    await expect(handle.getResult()).rejects.toMatchObject({ code: "rejected", cause: { code: "timeout" } });
    expect(signal?.aborted).toBe(true);
  });

  test("entity calls and transactions take effect once across a replay", async () => {
    const { handle, deploy, getCents } = await startRun(async (ctx) => {
      await ctx.callEntity("fund", account, "a").add(10);
      const received = await ctx.runTransaction("move", transfer, 4);
      const isDeclined = await ctx.runTransaction("overdraw", transfer, 99).catch(Declined.is);
      await ctx.waitForSignal("go");
      return [received, isDeclined, await ctx.callEntity("read", account, "a").getCents()];
    });
    await deploy();
    await handle.sendSignal("go");
    expect(await handle.getResult()).toEqual([4, true, 6]);
    expect([await getCents("a"), await getCents("b")]).toEqual([6, 4]);
  });

  test("a call that is not awaited is still sent", async () => {
    const { handle, getCents } = await startRun((ctx) => void ctx.callEntity("fund", account, "a").add(3));
    expect(await handle.getStatus()).toMatchObject({ status: "completed", stepCount: 1 });
    expect(await getCents("a")).toBe(3);
  });

  test("the failure of a call after its run has ended is a dead letter", async () => {
    const { cluster } = await startRun((ctx) => void ctx.callEntity("overdraw", account, "a").add(-1));
    expect(await cluster.listDeadLetters()).toMatchObject([{ kind: "send", method: "add" }]);
  });

  test("a race has the same winner in a replay", async () => {
    const slow = Promise.withResolvers<string>();
    const { cluster, handle, deploy } = await startRun(async (ctx) => {
      const loser = ctx.waitForSignal("late").then(() => ctx.runStep("slow", () => slow.promise));
      const winner = await Promise.race([loser, ctx.sleep("limit", 1000).then(() => "limit")]);
      await ctx.waitForSignal("go");
      return [winner, await loser];
    });
    await cluster.advance(1000);
    slow.resolve("slow");
    await handle.sendSignal("late");
    await cluster.settle();
    await deploy();
    await handle.sendSignal("go");
    expect(await handle.getResult()).toEqual(["limit", "slow"]);
  });

  test("parallel steps with large results are all recorded", async () => {
    const text = '\\"'.repeat(120_000);
    const { handle, deploy } = await startRun(async (ctx) => {
      const results = await Promise.all(
        Array.from({ length: 12 }, (_, index) => ctx.runStep(`${index}`, () => text)),
      );
      await ctx.waitForSignal("go");
      return results.filter((result) => result === text).length;
    });
    await deploy();
    await handle.sendSignal("go");
    expect(await handle.getResult()).toBe(12);
  });

  test("a long journal is replayed and listed by page", async () => {
    const { names, runLogged } = createStepLog();
    const { handle, deploy } = await startRun(async (ctx) => {
      for (let index = 0; index < 250; index++) await runLogged(ctx, `step-${index}`);
      await ctx.waitForSignal("go");
    });
    await deploy();
    await handle.sendSignal("go", 7);
    await handle.getResult();
    const firstPage = await handle.getSteps({ limit: 200 });
    const lastPage = await handle.getSteps({ cursor: firstPage.cursor });
    expect([...firstPage.items, ...lastPage.items].map(({ result }) => result)).toEqual([...names, 7]);
    expect(lastPage.cursor).toBeUndefined();
  });

  test("a later page of steps shows what has happened since the previous page", async () => {
    const { cluster, handle } = await startRun(async (ctx) => {
      await ctx.runStep("first", () => 1);
      await ctx.runStep("second", () => 2);
      await ctx.waitForSignal("go");
      await ctx.runStep("last", () => 4);
    });
    await cluster.settle();
    const { cursor } = await handle.getSteps({ limit: 1 });
    await handle.sendSignal("go", 3);
    await handle.getResult();
    expect((await handle.getSteps({ cursor })).items.map(({ result }) => result)).toEqual([2, 3, 4]);
  });

  test("a later page of steps omits a failure that has been retried since the previous page", async () => {
    let attemptCount = 0;
    const { handle } = await startRun(async (ctx) => {
      await ctx.runStep("first", () => 1);
      const failOnce = () => (++attemptCount === 1 ? Promise.reject(new Error("first attempt")) : 2);
      await ctx.runStep("second", failOnce, { retry: { maxAttempts: 1 } });
      await ctx.runStep("last", () => 3);
    });
    await expect(handle.getResult()).rejects.toThrow("first attempt");
    const { cursor } = await handle.getSteps({ limit: 1 });
    await handle.retry();
    await handle.getResult();
    const { items } = await handle.getSteps({ cursor });
    expect(items.map(({ result }) => result)).toEqual([2, 3]);
    expect(items).toEqual((await handle.getSteps()).items.slice(1));
  });
});

describe("signals", () => {
  test("early signals are kept in order, and each is taken once", async () => {
    const { cluster, handle, deploy } = await startRun(async (ctx) => {
      const first = await ctx.waitForSignal("bid");
      await ctx.sleep("nap", DAY_MS);
      return [first, ...(await Promise.all([ctx.waitForSignal("bid"), ctx.waitForSignal("bid")]))];
    });
    for (const value of [1, 2, 3, 4]) await handle.sendSignal("bid", value);
    await deploy();
    await cluster.advance(DAY_MS);
    expect(await handle.getResult()).toEqual([1, 2, 3]);
    expect(await handle.sendSignal("bid", 5)).toBe(false);
  });

  test("a wait that has timed out takes no later signal", async () => {
    const { cluster, handle } = await startRun(async (ctx) => {
      const code = await ctx.waitForSignal("paid", { timeoutMs: 5000 }).catch((error) => error.code);
      return [code, await ctx.waitForSignal("paid")];
    });
    await cluster.advance(5000);
    await handle.sendSignal("paid", 1);
    expect(await handle.getResult()).toEqual(["timeout", 1]);
  });
});

describe("runs", () => {
  const order = defineWorkflow({
    name: "order",
    input: z.object({ cents: z.int() }),
    signals: { paid: z.string() },
    retentionMs: DAY_MS,
    async run(ctx, { cents }) {
      const receipt = await ctx.waitForSignal("paid");
      await ctx.callEntity("book", account, "shop").add(cents);
      return { receipt, ...(await ctx.callEntity("describe", account, "shop").describeCaller()) };
    },
  });
  const entities = [account, order];

  test("an id starts 1 run until its retention period has ended", async () => {
    await using cluster = await createTestCluster({ entities, nodeCount: 2 });
    const start = (cents: number) => cluster.client.startWorkflow(order, "1", { cents });
    const [handle] = await Promise.all([start(1), start(10)]);
    await handle.sendSignal("paid", "r");
    expectTypeOf((await handle.getResult()).receipt).toEqualTypeOf<string>();
    await cluster.advance(DAY_MS - 1);
    expect(await (await start(100)).getResult()).toMatchObject({ receipt: "r" });
    await cluster.advance(1);
    await expect(handle.getStatus()).rejects.toThrow(WorkflowNotFoundError);
    await (await start(1000)).sendSignal("paid", "s");
    expect(await handle.getResult()).toMatchObject({ receipt: "s" });
    expect(await cluster.client.entity(account, "shop").getCents()).toBe(1001);
  });

  test("a command starts and signals a run with its commit", async () => {
    const cart = defineEntity({
      name: "cart",
      initial: () => ({}),
      commands: {
        checkOut(ctx, cents: number) {
          ctx.startWorkflow(order, ctx.id, { cents });
          ctx.signalWorkflow(order, ctx.id, "paid", "r");
          if (cents < 0) throwDeclined();
        },
      },
    });
    await using cluster = await createTestCluster({ entities: [...entities, cart] });
    await expect(cluster.client.entity(cart, "1").checkOut(-1)).rejects.toThrow(Declined);
    await cluster.client.entity(cart, "1").checkOut(5);
    await cluster.settle();
    expect(await cluster.client.getWorkflow(order, "1").getResult()).toMatchObject({ receipt: "r" });
    expect(await cluster.client.entity(account, "shop").getCents()).toBe(5);
  });

  test("invalid calls are refused, and change nothing", async () => {
    await using cluster = await createTestCluster({ entities });
    const { client } = cluster;
    // @ts-expect-error cents is a number
    await expect(client.startWorkflow(order, "1", { cents: "1" })).rejects.toMatchObject({
      code: "invalid_input",
    });
    await expect(client.getWorkflow(order, "1").sendSignal("paid", "r")).rejects.toThrow(
      WorkflowNotFoundError,
    );
    await expect(client.getWorkflow(order, "1").getResult()).rejects.toThrow(WorkflowNotFoundError);
    await expect(client.startWorkflow("oder", "1")).rejects.toThrow(
      'there is no workflow "oder"; the cluster has order',
    );
    const handle = await client.startWorkflow(order, "1", { cents: 1 });
    // @ts-expect-error the value is a string
    await expect(handle.sendSignal("paid", 1)).rejects.toThrow('the value of signal "paid" is not valid');
    // @ts-expect-error it is not declared
    await expect(handle.sendSignal("payed", "r")).rejects.toThrow('no signal "payed"; the workflow has paid');
    await expect(handle.retry()).rejects.toThrow("only a paused or failed run can be retried");
    await expect(handle.getResult({ timeoutMs: 10 })).rejects.toMatchObject({ code: "timeout" });
    await expect(handle.getResult({ signal: AbortSignal.abort() })).rejects.toThrow("the run continues");
    expect(await handle.getStatus()).toMatchObject({ status: "waiting", pendingSteps: ["signal:paid"] });
  });

  test("a signal that precedes its run can be sent again with the same idempotency key", async () => {
    await using cluster = await createTestCluster({ entities });
    const deliverWebhook = () =>
      cluster.client.getWorkflow(order, "1").sendSignal("paid", "r", { idempotencyKey: "k" });
    await expect(deliverWebhook()).rejects.toThrow(WorkflowNotFoundError);
    await cluster.client.startWorkflow(order, "1", { cents: 1 });
    expect(await deliverWebhook()).toBe(true);
  });

  test("middleware authorizes a run's calls, and its metadata reaches entities", async () => {
    const authorize: Middleware = async (ctx, _, next) => {
      if (ctx.metadata.user !== "ann") throwDeclined();
      return next();
    };
    await using cluster = await createTestCluster({ entities, middleware: [authorize] });
    const handle = await cluster.client.startWorkflow(
      order,
      "1",
      { cents: 1 },
      { metadata: { user: "ann" } },
    );
    await expect(cluster.client.getWorkflow(order, "1").cancel()).rejects.toThrow(Declined);
    await expect(cluster.client.listWorkflowRuns(order)).rejects.toThrow(Declined);
    await handle.sendSignal("paid", "r");
    expect(await handle.getResult()).toMatchObject({
      caller: { kind: "entity", type: "shardling.workflow.order", id: "1" },
      metadata: { user: "ann" },
    });
  });

  test("runs are listed by status, each once", async () => {
    await using cluster = await createTestCluster({ entities });
    const ids = Array.from({ length: 20 }, (_, index) => `run/${index}`);
    for (const id of ids) await cluster.client.startWorkflow(order, id, { cents: 1 });
    const cancelledIds = ids.filter((_, index) => index % 3 === 0);
    for (const id of cancelledIds) await cluster.client.getWorkflow(order, id).cancel();
    await cluster.settle();
    for (const [status, expectedIds] of [
      [undefined, ids],
      ["cancelled", cancelledIds],
      ["paused", []],
    ] as const) {
      const listedIds: string[] = [];
      let cursor: string | undefined;
      do {
        const page = await cluster.client.listWorkflowRuns(order, { status, limit: 3, cursor });
        expect(page.items.length).toBeLessThanOrEqual(3);
        listedIds.push(...page.items.map(({ id }) => id));
        ({ cursor } = page);
      } while (cursor !== undefined);
      expect(listedIds.sort()).toEqual(Array.from<string>(expectedIds).sort());
    }
  });
});
