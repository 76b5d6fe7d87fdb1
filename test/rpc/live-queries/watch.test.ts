import { expect, test } from "vitest";
import { collectValues, createScoreboard } from "../../fixtures/scoreboard.ts";
import { startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { HOUR_MS, MINUTE_MS } from "../../support/durations.ts";
import { captureRejection, trackSettlement } from "../../support/outcomes.ts";

async function setUpCluster() {
  const { board, runs } = createScoreboard();
  const cluster = await startFastForwardCluster({ entities: [board] });
  const startWatch = (options = {}) => cluster.client.watch(board, "a", "score", options);
  return { cluster, board, runs, startWatch, entity: cluster.client.entity(board, "a") };
}

test("a watch yields the current value immediately, then each changed value", async () => {
  const { cluster, entity, startWatch } = await setUpCluster();
  await entity.score();
  const { seen } = collectValues(startWatch());
  await cluster.runtime.settle();
  expect(seen).toEqual([0]);
  for (const runStep of [
    () => entity.add(2),
    () => entity.touch(),
    () => cluster.advance(HOUR_MS),
    () => entity.add(),
    () => entity.remove(),
  ]) {
    await runStep();
    await cluster.runtime.settle();
  }
  expect(seen).toEqual([0, 2, 3, 0]);
});

test("a slow watcher skips to the latest value, and a new watcher reads its client's writes", async () => {
  const { cluster, entity, startWatch } = await setUpCluster();
  collectValues(startWatch());
  const slowWatch = startWatch();
  expect((await slowWatch.next()).value).toBe(0);
  for (let score = 1; score <= 20; score++) {
    await entity.add();
    expect((await startWatch().next()).value).toBe(score);
  }
  await cluster.runtime.settle();
  expect((await slowWatch.next()).value).toBe(20);
});

test("1,000 live queries of one entity with different inputs are all updated", async () => {
  const { cluster, entity, startWatch } = await setUpCluster();
  const watchers = Array.from({ length: 1000 }, (_, input) => collectValues(startWatch({ input })));
  await cluster.runtime.settle();
  await entity.add();
  await cluster.runtime.settle();
  expect(watchers.map(({ seen }) => seen)).toEqual(watchers.map((_, input) => [input, input + 1]));
});

test.for(["abort", "break", "return"])("after %s the query is no longer polled", async (stopMethod) => {
  const { cluster, runs, startWatch } = await setUpCluster();
  const controller = new AbortController();
  const values = startWatch({ signal: controller.signal });
  if (stopMethod === "break") {
    for await (const _ of values) break;
  } else {
    const reading = trackSettlement(collectValues(values).ended);
    await cluster.runtime.settle();
    void (stopMethod === "abort" ? controller.abort() : values.return!());
    await cluster.runtime.settle();
    expect(reading.isSettled).toBe(true);
  }
  await cluster.advance(2 * MINUTE_MS);
  const runCountBefore = runs.score;
  await cluster.advance(HOUR_MS);
  expect(runs.score).toBe(runCountBefore);
});

test("a query that throws ends its watch with that error, and invalid input is rejected", async () => {
  const { cluster, board, entity, startWatch } = await setUpCluster();
  const failure = captureRejection(collectValues(startWatch()).ended);
  await entity.add(-1);
  expect(await failure).toMatchObject({ code: "rejected", cause: { name: "RangeError" } });

  const getWatchErrorCode = async (...args: unknown[]) =>
    (await cluster.runUntil(captureRejection((cluster.client as any).watch(...args).next()))).code;
  expect(await getWatchErrorCode(board, "a", "add")).toBe("invalid_input");
  expect(await getWatchErrorCode(board, "a", "nothing")).toBe("unknown_method");
  expect(await getWatchErrorCode("nothing", "a", "score")).toBe("unknown_type");
  expect(await getWatchErrorCode(board, "", "score")).toBe("invalid_input");
  expect(await getWatchErrorCode(board, "a", "score", { signal: {} })).toBe("invalid_input");
  expect(await entity.add(1)).toBe(0);
});

test("a watch survives an outage of every node", async () => {
  const { cluster, entity, startWatch } = await setUpCluster();
  await entity.add();
  const { seen } = collectValues(startWatch());
  await cluster.runtime.settle();
  await cluster.stopNode();
  await cluster.advance(HOUR_MS);
  await cluster.addNode();
  await cluster.runUntil(entity.add());
  await cluster.advance(MINUTE_MS);
  expect(seen.at(-1)).toBe(2);
});
