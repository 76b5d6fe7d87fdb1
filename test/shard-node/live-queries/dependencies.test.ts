import { expect, test } from "vitest";
import { defineCache, defineEntity } from "../../../entity/index.ts";
import { collectValues } from "../../fixtures/scoreboard.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { createSequence } from "../../support/sequence.ts";

/** A cell's total is its value plus the totals of its inputs. `runs` counts the executions of each cell's queries. */
async function startCells(nodeCount = 1) {
  const runs: Record<string, number> = {};
  const source = { value: 1, loadCount: 0 };
  const sleepTimes: number[] = [];
  const load = () => (source.loadCount++, source.value);
  const caches = [0, 5000].map((staleMs) =>
    defineCache({ name: `rate${staleMs}`, ttlMs: 1000, staleMs, load }),
  );
  const cell = defineEntity({
    name: "cell",
    initial: () => ({ value: 0, inputs: [] as string[] }),
    commands: { update: (ctx, fields: object) => void Object.assign(ctx.state, fields) },
    queries: {
      async getTotal(ctx): Promise<number> {
        runs[ctx.id] = (runs[ctx.id] ?? 0) + 1;
        if (ctx.state.value < 0) throw new Error(`injected failure ${ctx.state.value}`);
        if (ctx.state.value === Infinity) throw new Error(`injected failure ${runs[ctx.id]}`);
        const totals = await Promise.all(ctx.state.inputs.map((id) => ctx.call(cell, id).getTotal()));
        return totals.reduce((sum, total) => sum + total, ctx.state.value);
      },
      getTotalOrZero: (ctx, id: string): Promise<number> =>
        ctx
          .call(cell, id)
          .getTotal()
          .catch(() => 0),
      getErrorMessage(ctx, id: string): Promise<string> {
        runs[ctx.id] = (runs[ctx.id] ?? 0) + 1;
        return ctx
          .call(cell, id)
          .getTotal()
          .then(String, (error: Error) => error.message);
      },
      getTime: (ctx) => ctx.now,
      getTimeOf(ctx, id: string): Promise<number> {
        runs[ctx.id] = (runs[ctx.id] ?? 0) + 1;
        return ctx.call(cell, id).getTime();
      },
      async getTotalAfterSleep(ctx, id: string): Promise<number> {
        await ctx.call(cell, id).getTotal();
        await ctx.use(sleepResource)(sleepTimes.shift() ?? 0);
        return ctx.call(cell, id).getTotal();
      },
      getRate: (ctx): Promise<number> => ctx.call(caches[0], "eur").get(),
    },
  });
  const cluster = await startFixedLatencyCluster({ entities: [cell, ...caches], nodeCount });
  async function updateCell(id: string, fields: { value?: number; inputs?: string[] }) {
    await cluster.runUntil(cluster.client.entity(cell, id).update(fields));
    await cluster.advance(200);
  }
  async function watchCell(id: string, method = "getTotal", input?: string, definition: object = cell) {
    const controller = new AbortController();
    const { seen, ended } = collectValues(
      (cluster.client as any).watch(definition, id, method, { input, signal: controller.signal }),
    );
    ended.catch(() => {});
    await cluster.advance(200);
    return { seen, ended, stop: () => controller.abort() };
  }
  return { cluster, runs, source, sleepTimes, caches, updateCell, watchCell };
}

test("a live query follows its calls transitively, and only those of its latest run", async () => {
  const { runs, updateCell, watchCell } = await startCells(2);
  await updateCell("a", { inputs: ["b"] });
  await updateCell("b", { inputs: ["c"] });
  const { seen } = await watchCell("a");
  await updateCell("c", { value: 1 });
  await updateCell("b", { inputs: ["d"] });
  await updateCell("d", { value: 2 });
  const { a, b } = runs;
  await updateCell("c", { value: 3 });
  expect(runs).toMatchObject({ a, b });
  expect(seen).toEqual([0, 1, 0, 2]);
});

test("it follows them through handoffs and node deaths", async () => {
  const { cluster, updateCell, watchCell } = await startCells(2);
  const inputs = createSequence(8).map(String);
  await updateCell("sum", { inputs });
  const { seen } = await watchCell("sum");
  for (const value of createSequence(4)) {
    await cluster.addNode();
    if (value % 2) await cluster.stopNode();
    else cluster.killServer(cluster.listServers("node")[0]);
    for (const id of inputs) await updateCell(id, { value });
    await cluster.advance(2000);
    expect(seen.at(-1)).toBe(8 * value);
  }
  expect(seen).toEqual(seen.toSorted((left, right) => left - right));
});

test("it follows a call whose error it catches", async () => {
  const { cluster, updateCell, watchCell } = await startCells();
  await updateCell("b", { value: -1 });
  const { seen } = await watchCell("a", "getTotalOrZero", "b");
  for (const value of [1, -1, 2]) {
    await updateCell("b", { value });
    await cluster.advance(5200);
  }
  expect(seen).toEqual([0, 1, 0, 2]);
});

test("it follows a change from one error to another, and does not spin if every error differs", async () => {
  const { cluster, runs, updateCell, watchCell } = await startCells();
  await updateCell("b", { value: -1 });
  const { seen } = await watchCell("a", "getErrorMessage", "b");
  await updateCell("b", { value: -2 });
  await cluster.advance(5200);
  expect(seen).toEqual([expect.stringContaining("-1"), expect.stringContaining("-2")]);
  await updateCell("b", { value: Infinity });
  await cluster.advance(10_000);
  expect(runs.a).toBeLessThan(20);
});

test("a slow run that reads newer data is not followed by the result of a faster one", async () => {
  const { cluster, sleepTimes, updateCell, watchCell } = await startCells();
  await watchCell("a", "getTotalAfterSleep", "b");
  sleepTimes.push(1000, 0, 2000);
  const { seen } = await watchCell("a", "getTotalAfterSleep", "b");
  for (const value of [1, 2]) await updateCell("b", { value });
  await cluster.advance(3000);
  expect(seen).toEqual([2]);
});

test("a cycle of calls ends the live query with an error", async () => {
  const { updateCell, watchCell } = await startCells();
  await updateCell("a", { inputs: ["b"] });
  const { ended } = await watchCell("a");
  await updateCell("b", { inputs: ["a"] });
  await expect(ended).rejects.toThrow("nested more than 8 deep");
});

test("queries run only after a change, even if one returns the time, and stop without watchers", async () => {
  const { cluster, runs, updateCell, watchCell } = await startCells();
  const watchers = [await watchCell("clock", "getTimeOf", "other")];
  for (const id of createSequence(10).map(String)) {
    await updateCell(id, { inputs: ["shared"] });
    watchers.push(await watchCell(id));
  }
  const idleRunCount = runs.shared;
  await cluster.advance(5000);
  expect([runs.shared, runs.clock]).toEqual([idleRunCount, 1]);
  await updateCell("shared", { value: 1 });
  expect(watchers.slice(1).map(({ seen }) => seen)).toEqual(Array(10).fill([0, 1]));
  // For each dependent, its poll and its next run.
  expect(runs.shared - idleRunCount).toBe(20);

  for (const { stop } of watchers) stop();
  await cluster.advance(240_000);
  const finalRuns = { ...runs };
  await updateCell("shared", { value: 2 });
  await cluster.advance(30_000);
  expect(runs).toEqual(finalRuns);
});

test("a query with more calls than can be followed runs again at an interval", async () => {
  const { cluster, updateCell, watchCell } = await startCells();
  const inputs = createSequence(1001).map(String);
  await updateCell("sum", { inputs });
  const { seen } = await watchCell("sum");
  await updateCell("1001", { value: 1 });
  expect(seen).toEqual([0]);
  await cluster.advance(5000);
  expect(seen).toEqual([0, 1]);
});

test("a watched cache reloads once per ttlMs, directly or through ctx.call, and not without watchers", async () => {
  const { cluster, source, caches, watchCell } = await startCells();
  const watchers = [await watchCell("a", "getRate")];
  for (const cache of caches) watchers.push(await watchCell("eur", "get", undefined, cache));
  for (const value of [2, 3]) {
    source.value = value;
    await cluster.advance(1500);
  }
  expect(watchers.map(({ seen }) => seen)).toEqual(Array(3).fill([1, 2, 3]));
  expect(source.loadCount).toBeLessThanOrEqual(12);

  for (const { stop } of watchers) stop();
  await cluster.advance(180_000);
  const { loadCount } = source;
  await cluster.advance(10_000);
  expect(source.loadCount).toBe(loadCount);
});
