import { describe, expect, test } from "vitest";
import { type StepContext, type WorkflowContext, WorkflowPausedError } from "../../../entity/index.ts";
import { account, createStepLog, DAY_MS, Declined, startRun, throwDeclined } from "./fixtures.ts";

describe("compensation", () => {
  test("runs in reverse order, once, and includes a parallel step that ends after the failure", async () => {
    const { names, runLogged } = createStepLog();
    const { cluster, handle, deploy, getCents } = await startRun(async (ctx) => {
      await runLogged(ctx, "book");
      ctx.addCompensation("book", async () => {
        await ctx.sleep("notice", DAY_MS);
        await runLogged(ctx, "unbook");
      });
      const fund = async () => {
        await ctx.callEntity("fund", account, "a").add(5);
        ctx.addCompensation("fund", () => ctx.callEntity("refund", account, "a").add(-5));
        await runLogged(ctx, "ship");
      };
      await Promise.all([fund(), runLogged(ctx, "charge", throwDeclined), ctx.sleep("wait", 9 * DAY_MS)]);
    });
    expect(await getCents("a")).toBe(0);
    await deploy();
    await cluster.advance(DAY_MS);
    await expect(handle.getResult()).rejects.toThrow(Declined);
    expect(names).toEqual(["book", "charge", "unbook"]);
    expect((await handle.getSteps()).items).toContainEqual(
      expect.objectContaining({ name: "refund", result: 0 }),
    );
    await expect(handle.retry()).rejects.toThrow("it has run compensations or other steps");
  });

  test("its failure pauses the run, and a retry repeats only the failed compensation", async () => {
    const { names, runLogged } = createStepLog();
    let isBroken = true;
    const { handle } = await startRun(async (ctx) => {
      ctx.addCompensation("a", async () => {
        try {
          await runLogged(ctx, "undo-a", () => isBroken && throwDeclined());
        } catch (error) {
          await runLogged(ctx, "alert");
          throw error;
        }
      });
      ctx.addCompensation("b", () => runLogged(ctx, "undo-b"));
      await runLogged(ctx, "charge", throwDeclined);
    });
    await expect(handle.getResult()).rejects.toThrow('is paused: compensation "a" failed');
    await handle.retry();
    await expect(handle.getResult()).rejects.toThrow(WorkflowPausedError);
    isBroken = false;
    await handle.retry();
    await expect(handle.getResult()).rejects.toThrow(/step "charge"/);
    expect(names).toEqual(["charge", "undo-b", "undo-a", "alert", "undo-a", "undo-a"]);
  });
});

describe("cancellation", () => {
  test("interrupts a sleep after a restart, and compensates", async () => {
    const { handle, deploy, getCents } = await startRun(async (ctx) => {
      await ctx.callEntity("fund", account, "a").add(5);
      ctx.addCompensation("fund", () => ctx.callEntity("refund", account, "a").add(-5));
      await ctx.sleep("nap", DAY_MS);
    });
    await deploy();
    expect(await handle.cancel()).toBe(true);
    await expect(handle.getResult()).rejects.toMatchObject({ code: "cancelled" });
    expect(await getCents("a")).toBe(0);
    expect(await handle.cancel()).toBe(false);
  });

  test.each([0, 1])(
    "resolves a step after %i failures, so that its effect is compensated",
    async (failureCount) => {
      const { names, runLogged } = createStepLog();
      const started = Promise.withResolvers<void>();
      const response = Promise.withResolvers<void>();
      const { handle } = await startRun(async (ctx) => {
        await ctx.waitForSignal("go");
        const charge = async ({ attempt, signal }: StepContext) => {
          started.resolve();
          if (attempt <= failureCount) throw new Error("the response was lost");
          await response.promise;
          signal.throwIfAborted();
        };
        await ctx.runStep("charge", charge, { retry: { initialDelayMs: DAY_MS } });
        ctx.addCompensation("charge", () => runLogged(ctx, "refund"));
        await runLogged(ctx, "ship");
      });
      await handle.sendSignal("go");
      await started.promise;
      await handle.cancel();
      response.resolve();
      await expect(handle.getResult()).rejects.toMatchObject({ code: "cancelled" });
      expect(names).toEqual(["refund"]);
    },
  );

  test("ends a step that keeps failing, and code that catches every error", async () => {
    const { names, runLogged } = createStepLog();
    const { handle } = await startRun(async (ctx) => {
      ctx.addCompensation("undo", () => runLogged(ctx, "undo"));
      await runLogged(ctx, "charge", () => Promise.reject(new Error("the provider is down"))).catch(() => {});
      for (;;) await ctx.waitForSignal("tick").catch(() => {});
    });
    await handle.cancel();
    await expect(handle.getResult()).rejects.toMatchObject({ code: "cancelled" });
    expect(names).toEqual(["charge", "charge", "undo"]);
  });

  test("a forced one aborts the running step, which the status names", async () => {
    const started = Promise.withResolvers<AbortSignal>();
    const { cluster, flow } = await startRun(
      (ctx) =>
        ctx.id === "2" && ctx.runStep("hang", ({ signal }) => new Promise(() => started.resolve(signal))),
    );
    const handle = await cluster.client.startWorkflow(flow, "2");
    const signal = await started.promise;
    expect(await handle.getStatus()).toMatchObject({ status: "running", pendingSteps: ["hang"] });
    await handle.cancel({ force: true });
    expect(signal.aborted).toBe(true);
  });
});

describe("retry of a failed run", () => {
  test("stays in the branch that a handled failure chose, and keeps the signals that arrived meanwhile", async () => {
    const { names, runLogged } = createStepLog();
    let isBroken = true;
    const { handle } = await startRun(async (ctx) => {
      await runLogged(ctx, "card", throwDeclined).catch(() =>
        runLogged(ctx, "bank", () => isBroken && throwDeclined()),
      );
      return ctx.waitForSignal("go");
    });
    expect(await handle.sendSignal("go", 1)).toBe(true);
    isBroken = false;
    await handle.retry();
    expect(await handle.getResult()).toBe(1);
    expect(names).toEqual(["card", "bank", "bank"]);
  });

  test("is refused if the failure has led to other steps", async () => {
    const { runLogged } = createStepLog();
    const { handle } = await startRun((ctx) =>
      runLogged(ctx, "charge", throwDeclined).catch(async (error: unknown) => {
        await runLogged(ctx, "release");
        throw error;
      }),
    );
    await expect(handle.retry()).rejects.toThrow("it has run compensations or other steps");
  });

  test("repeats the step that failed it, but not a failure that the code has handled", async () => {
    const { names, runLogged } = createStepLog();
    let isBroken = true;
    const { handle, deploy } = await startRun(async (ctx) => {
      await runLogged(ctx, "primary", throwDeclined).catch(() => runLogged(ctx, "fallback"));
      await Promise.all([runLogged(ctx, "ship", () => isBroken && throwDeclined()), ctx.waitForSignal("go")]);
      return "done";
    });
    expect(await handle.getStatus()).toMatchObject({
      status: "failed",
      error: { cause: { name: "Declined" } },
    });
    isBroken = false;
    await handle.retry();
    await deploy();
    await handle.sendSignal("go");
    expect(await handle.getResult()).toBe("done");
    expect(names).toEqual(["primary", "fallback", "ship", "ship"]);
  });
});

describe("changed code", () => {
  const original = async (ctx: WorkflowContext) => {
    await ctx.callEntity("fund", account, "a").add(5);
    await ctx.sleep("nap", DAY_MS);
  };

  test.each<[string, (ctx: WorkflowContext) => unknown, string]>([
    [
      "an inserted step",
      (ctx) => ctx.runStep("audit", () => 1),
      'is call "fund" (account.add), but the code requests step "audit"',
    ],
    [
      "another method",
      (ctx) => ctx.callEntity("fund", account, "a").getCents(),
      'requests call "fund" (account.getCents)',
    ],
    [
      "a removed step",
      (ctx) => ctx.callEntity("fund", account, "a").add(5),
      'is sleep "nap", but the code requests no step',
    ],
  ])("%s pauses the run until the code matches again", async (_, changed, message) => {
    const { cluster, handle, pauses, deploy, getCents } = await startRun(original);
    await deploy(changed);
    await cluster.advance(DAY_MS);
    await expect(handle.getResult()).rejects.toThrow(WorkflowPausedError);
    expect((await handle.getStatus()).error?.message).toContain(message);
    expect(pauses).toMatchObject([{ kind: "workflow", id: "1" }]);
    await deploy(original);
    expect(await cluster.listDeadLetters()).toMatchObject([{ id: "1", method: "retry" }]);
    await handle.retry();
    await handle.getResult();
    expect(await getCents("a")).toBe(5);
    expect(await cluster.listDeadLetters()).toEqual([]);
  });

  test("ctx.version keeps a run in flight on its original path", async () => {
    const { cluster, flow, handle, deploy } = await startRun(original);
    const changed = async (ctx: WorkflowContext) => {
      const audit = ctx.version >= 2 ? await ctx.runStep("audit", () => "audited") : "skipped";
      await original(ctx);
      return audit;
    };
    await deploy(changed, 2);
    const newHandle = await cluster.client.startWorkflow(flow, "2");
    await cluster.advance(DAY_MS);
    expect([await handle.getResult(), await newHandle.getResult()]).toEqual(["skipped", "audited"]);
  });

  test("a run waits for a node that has its version", async () => {
    const { cluster, flow, pauses, deploy } = await startRun(original);
    await deploy(original, 2);
    const handle = await cluster.client.startWorkflow(flow, "2");
    await cluster.settle();
    await deploy(original, 1);
    await cluster.advance(DAY_MS);
    expect(pauses[0]?.error.message).toContain("the run has version 2, and this node has version 1");
    expect(await handle.getStatus()).toMatchObject({ status: "waiting" });
    await deploy(original, 2);
    await cluster.advance(5000);
    expect(await handle.getStatus()).toMatchObject({ status: "completed" });
  });
});

describe("bad input pauses the run with its cause", () => {
  const LARGE_TEXT = "x".repeat(500_000);

  test.each<[message: string, run: (ctx: WorkflowContext) => unknown]>([
    [
      'the step name "a" is repeated',
      (ctx) => ctx.runStep("a", () => 1).then(() => ctx.sleep("a", 1).catch(() => {})),
    ],
    ['the result of step "a" cannot be stored', (ctx) => ctx.runStep("a", () => () => {}).catch(() => {})],
    ["the run's result cannot be stored", () => LARGE_TEXT + LARGE_TEXT],
    ["durationMs must be a number", (ctx) => ctx.sleep("a", Number.NaN)],
    ['account has no method "ad"', (ctx) => (ctx.callEntity("a", account, "a") as any).ad()],
    [
      "an earlier wait for this signal is still pending",
      (ctx) => Promise.race([ctx.waitForSignal("a"), ctx.sleep("b", 0)]).then(() => ctx.waitForSignal("a")),
    ],
    ["was requested inside a step", (ctx) => ctx.runStep("a", () => ctx.sleep("b", 1))],
    ["awaits a promise that is not from ctx", () => new Promise(() => {})],
    [
      "the limit is 100000 entries or 33554432 bytes",
      async (ctx) => {
        for (let index = 0; ; index++) await ctx.runStep(`${index}`, () => LARGE_TEXT);
      },
    ],
  ])("%s", async (message, run) => {
    const { cluster, flow, handle } = await startRun((ctx) => (ctx.id === "1" ? run(ctx) : "unaffected"));
    await expect(handle.getResult()).rejects.toThrow(message);
    expect(await (await cluster.client.startWorkflow(flow, "2")).getResult()).toBe("unaffected");
    await handle.cancel({ force: true });
    expect(await handle.getStatus()).toMatchObject({ status: "cancelled" });
    expect(await cluster.listDeadLetters()).toEqual([]);
  });
});
