import { expect, test } from "vitest";
import { startFixedLatencyCluster } from "../harness/simulated/start-cluster.ts";
import { HOUR_MS } from "../support/durations.ts";

async function acquireLock(ttlMs: number) {
  const cluster = await startFixedLatencyCluster({ nodeCount: 2 });
  const client = await cluster.connectClient();
  const lock = await cluster.runUntil(client.lock("job", { ttlMs }));
  const disconnectRouter = () => cluster.disconnectRouter(cluster.listServers("router")[0].process.host);
  /** In virtual time. */
  const measureDurationMs = async (task: Promise<unknown>) => {
    const startedAt = cluster.runtime.now();
    await cluster.runUntil(task);
    return cluster.runtime.now() - startedAt;
  };
  return { cluster, client, lock, disconnectRouter, measureDurationMs };
}

test("with no router, the scope of a lost lock exits at once with its own error", async () => {
  const { cluster, client, lock, disconnectRouter, measureDurationMs } = await acquireLock(1000);
  disconnectRouter();
  await cluster.advance(1000);
  const runScope = async () => {
    await using scopedLock = lock;
    scopedLock.signal.throwIfAborted();
  };
  expect(await measureDurationMs(expect(runScope()).rejects.toThrow("could not be renewed"))).toBeLessThan(
    100,
  );
  expect(await measureDurationMs(client.close())).toBeLessThan(1100);
});

test("with no router, closing a client that holds a lock takes 1 s", async () => {
  const { client, disconnectRouter, measureDurationMs } = await acquireLock(HOUR_MS);
  disconnectRouter();
  expect(await measureDurationMs(client.close())).toBeLessThan(1100);
});

test("with no router, release() resolves after 1 s, and takes effect when a router returns", async () => {
  const { client, lock, disconnectRouter, measureDurationMs } = await acquireLock(HOUR_MS);
  const reconnectRouter = disconnectRouter();
  expect(await measureDurationMs(lock.release())).toBeLessThan(1100);
  reconnectRouter();
  expect(await measureDurationMs(client.lock("job"))).toBeLessThan(10_000);
});

test("closing a client releases its lock through a node failover", async () => {
  const { cluster, client, measureDurationMs } = await acquireLock(HOUR_MS);
  const { node } = await cluster.runAdminOperation("locate", { type: "shardling.lock", id: "job" });
  cluster.killServer(cluster.listServers("node").find(({ process }) => process.host === node)!);
  expect(await measureDurationMs(client.close())).toBeGreaterThan(1100);
  expect(await measureDurationMs(cluster.client.lock("job"))).toBeLessThan(10_000);
});
