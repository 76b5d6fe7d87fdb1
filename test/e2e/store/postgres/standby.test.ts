/** A primary with a real synchronous standby. */
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { defineEntity } from "../../../../entity/index.ts";
import { ABSENT, ALL_KEYS } from "../../../../store/store.ts";
import { TICK_MS } from "../../../../store/tick.ts";
import { InProcessCluster } from "../../../harness/in-process-cluster.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { trackSettlement } from "../../../support/outcomes.ts";
import { isPostgresAvailable, type PostgresServer, startStandby } from "../../../support/postgres.ts";
import { createRecordingLog } from "../../../support/store-log.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { type ServerFixtures, test } from "../server-fixtures.ts";

const WAITING_BACKENDS = "pg_stat_activity WHERE wait_event = 'SyncRep'";

const account = defineEntity({
  name: "account",
  initial: () => ({ balance: 0 }),
  commands: { deposit: (ctx, amount: number) => (ctx.state.balance += amount) },
  queries: { getBalance: (ctx) => ctx.state.balance },
});

/** The standby is asynchronous until `requireStandby`. The role's defaults would hide or skip the wait for it. */
async function startServers({
  createPostgres,
  resources,
}: Pick<ServerFixtures, "createPostgres" | "resources">) {
  const primary = await createPostgres();
  await primary.runSql(
    "ALTER ROLE shardling SET synchronous_commit = local; ALTER ROLE shardling SET client_min_messages = error",
  );
  const standby = resources.adopt(await startStandby(primary), (server) => server.stop());
  return { primary, standby };
}

async function requireStandby(primary: PostgresServer): Promise<void> {
  await primary.runSql("ALTER SYSTEM SET synchronous_standby_names = '*'");
  await primary.runSql("SELECT pg_reload_conf()");
  await waitUntil(() => primary.countRows("pg_stat_replication WHERE sync_state = 'sync'"));
  // Commits wait only after the checkpointer has reloaded the setting, which it does before its next checkpoint.
  await primary.runSql("CHECKPOINT");
}

const countWaitingBackends = (primary: PostgresServer) => primary.countRows(WAITING_BACKENDS);

/** Returns a store whose key "k" is "new" on the primary and "old" on the standby, which is down. */
async function createUnreplicatedWrite(
  fixtures: Pick<ServerFixtures, "createPostgres" | "resources" | "connectStore">,
  interruptFunction: string,
) {
  const { primary, standby } = await startServers(fixtures);
  const store = await fixtures.connectStore(primary.url);
  const revision = getAcceptedRevision(await store.put("k", "old", ABSENT));
  await store.get("k");
  await requireStandby(primary);
  await standby.kill();
  const write = store.put("k", "new", revision);
  await waitUntil(() => countWaitingBackends(primary));
  await primary.runSql(`SELECT ${interruptFunction}(pid) FROM ${WAITING_BACKENDS}`);
  const result = await write;
  const visibleRows = "shardling_default.records WHERE encode(value, 'escape') LIKE '%new'";
  await waitUntil(() => primary.countRows(visibleRows));
  return { primary, standby, store, revision, result };
}

describe.runIf(isPostgresAvailable).concurrent("PostgreSQL with a synchronous standby", () => {
  test.for(["pg_cancel_backend", "pg_terminate_backend"])(
    "%s on a commit that waits for the standby gives an unknown outcome",
    async (interruptFunction, { connectStore, createPostgres, resources }) => {
      const { result } = await createUnreplicatedWrite(
        { createPostgres, resources, connectStore },
        interruptFunction,
      );
      expect(result).toMatchObject({
        outcome: "unknown",
        cause: { message: expect.stringContaining("synchronous standby") },
      });
    },
  );

  test("no read, conflict or snapshot reveals a write until the standby has it", async ({
    connectStore,
    createPostgres,
    resources,
  }) => {
    const { primary, standby, store, revision } = await createUnreplicatedWrite(
      { createPostgres, resources, connectStore },
      "pg_cancel_backend",
    );
    const requests: (() => Promise<unknown>)[] = [
      () => store.get("k"),
      () => store.list(ALL_KEYS, 10),
      () => store.readSnapshot(ALL_KEYS)[Symbol.asyncIterator]().next(),
      async () => {
        const result = await store.put("k", "new", revision);
        if (result.outcome === "unknown") throw result.cause;
      },
    ];
    for (const sendRequest of requests) {
      const response = trackSettlement(sendRequest().catch((error: unknown) => error));
      await waitUntil(async () => response.isSettled || (await countWaitingBackends(primary)));
      await primary.runSql(`SELECT pg_cancel_backend(pid) FROM ${WAITING_BACKENDS}`);
      expect(await response).toMatchObject({ message: expect.stringContaining("synchronous standby") });
    }
    await standby.restart();
    expect((await waitUntil(() => store.get("k"))).value).toBe("new");
    expect(await store.put("k", "new", revision)).toEqual({ outcome: "conflict" });
    expect(await Array.fromAsync(store.readSnapshot(ALL_KEYS))).toMatchObject([
      { entries: [{ value: "new" }] },
    ]);
  });

  test("retries while the standby is down name the cause and occupy no more backends", async ({
    clock,
    connectStore,
    createPostgres,
    resources,
  }) => {
    const { primary, standby } = await startServers({ createPostgres, resources });
    const { log, causes } = createRecordingLog();
    const store = await connectStore(primary.url, { log });
    await requireStandby(primary);
    await standby.kill();
    await clock.runWithTickMs(TICK_MS, () => expect(store.get("k")).rejects.toThrow("no response"));
    for (let attempt = 0; attempt < 3; attempt++)
      await expect(store.get("k")).rejects.toThrow("waiting for a synchronous standby");
    expect(await countWaitingBackends(primary)).toBe(1);
    expect(causes).toHaveLength(2);
    await standby.restart();
    await waitUntil(async () => (await store.put("k", "v", ABSENT)).outcome === "accepted");
  });

  test("without a synchronous standby, reads and conflicts use no transaction id", async ({
    connectStore,
    createPostgres,
    resources,
  }) => {
    const { primary } = await startServers({ createPostgres, resources });
    await primary.runSql("ALTER SYSTEM SET autovacuum = off");
    await primary.restartCleanly();
    const store = await connectStore(primary.url);
    getAcceptedRevision(await store.put("k", "v", ABSENT));
    const readNextId = () => primary.runSql("SELECT pg_snapshot_xmax(pg_current_snapshot())");
    const expectedId = await readNextId();
    await Promise.all([store.get("k"), store.list(ALL_KEYS, 1), store.put("k", "v", 999)]);
    await Array.fromAsync(store.readSnapshot(ALL_KEYS));
    expect(await readNextId()).toEqual(expectedId);
  });

  test("a deposit that survives only on a restarted primary is not acknowledged before the failover", async ({
    connectStore,
    createPostgres,
    createPostgresProxy,
    resources,
  }) => {
    const { primary, standby } = await startServers({ createPostgres, resources });
    await requireStandby(primary);
    const { proxy, url: stateStore } = await createPostgresProxy(primary);
    const nodeStateStore = await connectStore(stateStore);
    const clusterDirectory = resources.use(mkdtempDisposableSync(join(tmpdir(), "shardling-store-")));
    const cluster = resources.adopt(new InProcessCluster(), (started) => started.stop());
    await cluster.start({
      entities: [account],
      storeUrl: `file:${clusterDirectory.path}`,
      nodeCount: 0,
      routerCount: 0,
      // The node's connection gets the longer timeouts of `clock`.
      overrideEnvironment: (_environment, serverName) =>
        serverName === "node-1" ? { stateStore: nodeStateStore } : {},
    });
    await cluster.addNode({ stateStore });
    await cluster.waitUntilStable();
    await cluster.addRouter({ stateStore });
    const client = await cluster.connect();
    const alice = client.entity(account, "alice");
    expect(await alice.deposit(100)).toBe(100);

    await standby.kill();
    const deposit = trackSettlement(alice.deposit(50, { timeoutMs: 50_000 }));
    const waitingWriters = `${WAITING_BACKENDS} AND pid IN (SELECT pid FROM pg_locks
      WHERE relation = 'shardling_default.records'::regclass AND mode = 'RowExclusiveLock')`;
    const countWaitingWriters = () => primary.countRows(waitingWriters);
    await waitUntil(countWaitingWriters);
    await primary.restart();
    // The node repeats the write, which now conflicts with its own first attempt.
    await waitUntil(async () => deposit.isSettled || (await countWaitingWriters()));
    expect(deposit.isSettled).toBe(false);

    await primary.kill();
    await standby.restart();
    await standby.runSql("SELECT pg_promote()");
    proxy.targetPort = standby.port;
    expect(await deposit).toBe(150);
    const storedValues = await standby.runSql(
      "SELECT encode(value, 'escape') AS value FROM shardling_default.records",
    );
    expect(storedValues).toContainEqual({ value: expect.stringMatching(/\b150\b/) });
    expect(await alice.getBalance()).toBe(150);
  });
});
