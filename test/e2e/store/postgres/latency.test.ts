/** These tests use the default timeouts. They spend their time waiting, so they run concurrently. */
import { afterAll, beforeAll, describe, expect } from "vitest";
import { systemRuntime } from "../../../../core/runtime.ts";
import { defineEntity } from "../../../../entity/index.ts";
import { ABSENT } from "../../../../store/store.ts";
import { InProcessCluster } from "../../../harness/in-process-cluster.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { isPostgresAvailable, type PostgresServer, startPostgres } from "../../../support/postgres.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { test } from "../server-fixtures.ts";

const ROUND_TRIP_MS = 1100;

const counter = defineEntity({
  name: "counter",
  initial: () => ({ count: 0 }),
  commands: { increment: (ctx) => ++ctx.state.count },
});

describe.runIf(isPostgresAvailable).concurrent("network latency to PostgreSQL", () => {
  let server: PostgresServer;
  beforeAll(async () => void (server = await startPostgres()));
  afterAll(() => server.stop());

  test("a store opens, writes and reads with a round-trip time of 1,100 ms", async ({
    connectStore,
    createPostgresProxy,
  }) => {
    const options = { cluster: "distant", tickRuntime: systemRuntime };
    await connectStore(server.url, options);
    const { proxy, url } = await createPostgresProxy(server);
    proxy.delayMs = ROUND_TRIP_MS / 2;
    const store = await connectStore(url, options);
    const revision = getAcceptedRevision(await store.put("k", "v", ABSENT));
    expect(await store.get("k")).toEqual({ value: "v", revision });
  });

  test(
    "a node with a 10 s lease joins and serves with a round-trip time of 1,100 ms",
    { timeout: 240_000 },
    async ({ createPostgresProxy, resources }) => {
      const { proxy, url } = await createPostgresProxy(server);
      const cluster = resources.adopt(new InProcessCluster(), (started) => started.stop());
      // The shutdown is not under test.
      resources.defer(() => void (proxy.delayMs = 0));
      await cluster.start({
        entities: [counter],
        storeUrl: server.url,
        nodeCount: 0,
        routerCount: 0,
        // This runs after the node has opened its stores, which the previous test covers, and before it joins.
        overrideEnvironment(_environment, serverName) {
          if (serverName === "node-1") proxy.delayMs = ROUND_TRIP_MS / 2;
          return {};
        },
      });
      await cluster.addRouter();
      await cluster.addNode({ store: url, leaseMs: 10_000 });
      const entity = (await cluster.connect({ timeoutMs: 120_000 })).entity(counter, "a");
      for (const expectedCount of [1, 2, 3]) expect(await entity.increment()).toBe(expectedCount);
      const failures = cluster.logs.filter(({ message }) => /evict|PostgreSQL failed/.test(message));
      expect(failures).toEqual([]);
    },
  );

  test("a store adapts to latency that increases after it was opened", async ({
    connectStore,
    createPostgresProxy,
  }) => {
    const { proxy, url } = await createPostgresProxy(server);
    const store = await connectStore(url, { cluster: "moved", tickRuntime: systemRuntime });
    const revision = getAcceptedRevision(await store.put("k", "v", ABSENT));
    // A round-trip time of 2,200 ms exceeds the base timeout.
    proxy.delayMs = ROUND_TRIP_MS;
    await expect(store.get("k")).rejects.toMatchObject({ code: "timeout" });
    expect(await waitUntil(() => store.get("k"), 50_000)).toEqual({ value: "v", revision });
  });

  test("a low-latency server that stops responding times out after 2,000 ms, also on a retry", async ({
    connectStore,
    createPostgresProxy,
  }) => {
    const { proxy, url } = await createPostgresProxy(server);
    const store = await connectStore(url, { cluster: "near", tickRuntime: systemRuntime });
    for (let readCount = 0; readCount < 50; readCount++) await store.get("k");
    proxy.blackhole();
    for (let attempt = 0; attempt < 2; attempt++)
      await expect(store.get("k")).rejects.toThrow("sent no response for 2000 ms");
  });
});
