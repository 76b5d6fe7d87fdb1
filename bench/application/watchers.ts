import { BenchCluster } from "../harness/bench-cluster.ts";
import { measureSeconds, waitUntil } from "../harness/load.ts";
import { formatInteger, type Measurement } from "../harness/report.ts";
import { MODULE_PATH, nodeProbe, scoreboard } from "./entities.ts";

const ROUTER_COUNT = 2;
const MAX_CLIENT_COUNT = 8;
const UPDATE_COUNT = 200;

/** Each update waits until every watcher has received the previous one, so that no update is coalesced. */
async function measureFanOut(watcherCount: number): Promise<Measurement> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start({ routerCount: ROUTER_COUNT });
  const client = await cluster.connect();
  const watcherClients = await cluster.connectMany(Math.min(watcherCount, MAX_CLIENT_COUNT));
  let deliveryCount = 0;
  const watchers = Array.from({ length: watcherCount }, async (_, index) => {
    const watcherClient = watcherClients[index % watcherClients.length]!;
    for await (const _score of watcherClient.watch(scoreboard, "final", "getScore")) deliveryCount++;
  });
  const waitForDeliveries = (score: number) =>
    waitUntil(
      `every watcher has received score ${score}`,
      () => deliveryCount === watcherCount * (score + 1),
    );
  const probe = client.entity(nodeProbe, "probe");
  await waitForDeliveries(0);
  const before = await probe.getStats();
  const seconds = await measureSeconds(async () => {
    for (let count = 0; count < UPDATE_COUNT; count++)
      await waitForDeliveries(await client.entity(scoreboard, "final").incrementScore());
  });
  const after = await probe.getStats();
  await Promise.all([...watcherClients.map((watcherClient) => watcherClient.close()), ...watchers]);
  const formatPerUpdate = (total: number) => (total / UPDATE_COUNT).toFixed(2);
  return {
    name: `${formatInteger(watcherCount)} watchers on ${watcherClients.length} clients and ${ROUTER_COUNT} routers: query runs / node CPU / time, per update`,
    value: `${formatPerUpdate(after.queryRunCount - before.queryRunCount)} / ${formatPerUpdate(after.cpuMs - before.cpuMs)} ms / ${formatPerUpdate(1000 * seconds)} ms`,
  };
}

export async function measureWatchers(watcherCount: number): Promise<Measurement[]> {
  return [await measureFanOut(ROUTER_COUNT), await measureFanOut(watcherCount)];
}
