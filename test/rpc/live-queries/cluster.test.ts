import { expect, test } from "vitest";
import { collectValues, createScoreboard } from "../../fixtures/scoreboard.ts";
import { startCluster, startTcpProxy } from "../../harness/in-process-cluster.ts";
import { createManualTimers } from "../../support/runtimes.ts";
import { waitUntil } from "../../support/wait-until.ts";

const waitForScore = (watchers: { seen: number[] }[], score: number) =>
  waitUntil(() => watchers.every(({ seen }) => seen.at(-1) === score));

test("a state change runs the query once per router, for any number of watchers", async () => {
  const { board, runs } = createScoreboard();
  const cluster = await startCluster({ entities: [board], routerCount: 2 });
  const clients = await Promise.all(
    [0, 0, 0, 1, 1, 1].map((index) => cluster.connect({ routers: [cluster.routers[index].address] })),
  );
  const watchers = clients.flatMap((client) =>
    Array.from({ length: 100 }, () => collectValues(client.watch(board, "a", "score"))),
  );
  const entity = cluster.client.entity(board, "a");
  await waitForScore(watchers, 0);
  await waitForScore(watchers, await entity.add());
  const initialRunCount = runs.score;
  for (let changeCount = 0; changeCount < 10; changeCount++) await waitForScore(watchers, await entity.add());
  // One run per client would be 60. A router reads again if its clients are slow to poll.
  expect(runs.score - initialRunCount).toBeGreaterThanOrEqual(20);
  expect(runs.score - initialRunCount).toBeLessThan(40);
});

test("watchers survive handoffs and a router disconnection, and never receive an older value", async () => {
  const { board } = createScoreboard();
  const cluster = await startCluster({ entities: [board], nodeCount: 2, routerCount: 2 });
  const proxies = await Promise.all(cluster.routers.map(({ address }) => startTcpProxy(address)));
  const proxiedClient = await cluster.connect({ routers: proxies.map(({ address }) => address) });
  const directClient = await cluster.connect({ direct: true });
  const watchers = [proxiedClient, directClient].map((client) =>
    collectValues(client.watch(board, "a", "score")),
  );
  const entity = cluster.client.entity(board, "a");
  const traffic = { isRunning: true };
  const writer = (async () => {
    while (traffic.isRunning) await entity.add();
  })();
  const waitForNextScore = async () => {
    const score = await entity.add();
    await waitUntil(() => watchers.every(({ seen }) => seen.at(-1)! >= score));
  };
  for (const [index, proxy] of proxies.entries()) {
    await cluster.moveEntity(board, "a", `node-${index + 1}`);
    await waitForNextScore();
    proxy.disconnect();
    await waitForNextScore();
    proxy.clearFault();
  }
  await cluster.nodes[1].stop();
  await waitForNextScore();
  traffic.isRunning = false;
  await writer;
  await waitForScore(watchers, await entity.score());
  for (const { seen } of watchers)
    expect(seen).toEqual([...new Set(seen)].sort((left, right) => left - right));
});

test("pending long polls do not delay the shutdown of a router or a node", async () => {
  const { board } = createScoreboard();
  // Grace periods never expire in this runtime, so `stop` would hang if it waited for one.
  const { runtime } = createManualTimers((delayMs) => delayMs >= 3000);
  const cluster = await startCluster({ entities: [board], overrideEnvironment: () => ({ runtime }) });
  const firstRouter = cluster.routers[0];
  const secondRouter = await cluster.addRouter();
  const proxy = await startTcpProxy(secondRouter.address);
  proxy.disconnect();
  const clients = await Promise.all(
    [false, true].map((direct) => cluster.connect({ direct, routers: [firstRouter.address, proxy.address] })),
  );
  const watchers = clients.map((client) => collectValues(client.watch(board, "a", "score")));
  await waitForScore(watchers, 0);
  proxy.clearFault();
  await firstRouter.stop();
  await cluster.addNode();
  await cluster.nodes[0].stop();
  await waitForScore(watchers, await clients[0].entity(board, "a").add());
});
