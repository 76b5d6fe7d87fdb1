import { expect, test, vi } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { HOUR_MS, MINUTE_MS } from "../../support/durations.ts";
import { captureRejection } from "../../support/outcomes.ts";

const walletV1 = defineEntity({
  name: "wallet",
  initial: () => ({ pounds: 0 }),
  commands: {
    add: (ctx, pounds: number) => 100 * (ctx.state.pounds += pounds),
    scheduleAdd: (ctx) => ctx.schedule("later", { method: "add", input: 1, afterMs: MINUTE_MS }),
    remove: (ctx) => ctx.delete(),
  },
  queries: { pence: (ctx) => 100 * ctx.state.pounds },
});

const toPence = (oldState: any) => ({ pence: 100 * oldState.pounds });
const defineWalletV3 = (migrate: (oldState: any, fromVersion: number) => any = toPence) =>
  defineEntity({
    name: "wallet",
    version: 3,
    migrate,
    initial: () => ({ pence: 0 }),
    commands: { add: (ctx, pounds: number) => (ctx.state.pence += 100 * pounds) },
    queries: { pence: (ctx) => ctx.state.pence },
  });

async function setUpCluster() {
  const cluster = await startFastForwardCluster({ entities: [walletV1] });
  const entity = cluster.client.entity(walletV1, "a");
  await entity.add(2, { idempotencyKey: "first" });
  return { cluster, entity };
}

test("an old state is migrated on load and stored by the next write, with its idempotency keys and timers", async () => {
  const { cluster, entity } = await setUpCluster();
  await cluster.client.entity(walletV1, "deleted").remove(undefined, { idempotencyKey: "k" });
  await entity.scheduleAdd();
  const migrate = vi.fn(toPence);
  await cluster.replaceNode({ entities: [defineWalletV3(migrate)] });
  expect(await cluster.runUntil(entity.pence())).toBe(200);
  expect(await cluster.client.entity(walletV1, "deleted").pence()).toBe(0);
  expect(cluster.records.readEntity("wallet", "a").stateVersion).toBe(1);
  await cluster.advance(MINUTE_MS);
  expect(await entity.add(2, { idempotencyKey: "first" })).toBe(200);
  expect(cluster.records.readEntity("wallet", "a")).toMatchObject({
    stateVersion: 3,
    state: '{"pence":300}',
  });
  await cluster.replaceNode({ entities: [defineWalletV3(migrate)] });
  expect(await cluster.runUntil(entity.pence())).toBe(300);
  expect(migrate.mock.calls).toEqual([[{ pounds: 2 }, 1]]);
});

test.for<[string, (oldState: any) => unknown, string]>([
  ["throws", (oldState) => oldState.missing.field, "Cannot read properties"],
  ["returns nothing", () => {}, "migrate returned undefined"],
  ["returns a function", () => ({ f() {} }), "the migrated state.f is a function"],
  ["is async", async (oldState) => toPence(oldState), "migrate must not be async"],
  ["is async and throws", () => Promise.reject(new Error("no")), "migrate must not be async"],
])("a migration that %s leaves the record and its timer unchanged", async ([, migrate, message]) => {
  const { cluster, entity } = await setUpCluster();
  await entity.scheduleAdd();
  const recordBefore = cluster.records.readRawEntity("wallet", "a");
  await cluster.replaceNode({ entities: [defineWalletV3(migrate)] });
  const error = await cluster.runUntil(captureRejection(entity.add(1, { idempotencyKey: "second" })));
  expect(error).toMatchObject({ code: "unreadable", applied: "no" });
  expect(error.message).toContain("migration from version 1 to 3 failed: " + message);
  await cluster.advance(2 * MINUTE_MS);
  expect(cluster.records.readRawEntity("wallet", "a")).toEqual(recordBefore);
  expect(await cluster.client.entity(walletV1, "other").add(1)).toBe(100);

  await cluster.replaceNode({ entities: [defineWalletV3()] });
  expect(await cluster.runUntil(entity.pence())).toBe(300);
});

test("after a rollback, the old release does not modify a newer record", async () => {
  const { cluster, entity } = await setUpCluster();
  await cluster.replaceNode({ entities: [defineWalletV3()] });
  await cluster.runUntil(entity.add(1));
  const recordBefore = cluster.records.readRawEntity("wallet", "a");
  await cluster.replaceNode();
  expect((await cluster.runUntil(captureRejection(entity.add(1)))).message).toContain(
    "version 3 and this node knows version 1",
  );
  expect(cluster.records.readRawEntity("wallet", "a")).toEqual(recordBefore);
});

test("a rolling upgrade fails no call, and assigns no shard to an old node", async () => {
  const { cluster } = await setUpCluster();
  for (const name of ["old-2", "old-3"]) await cluster.addNode({ name });
  await cluster.advance(MINUTE_MS);
  const wallets = Array.from({ length: 100 }, (_, index) => cluster.client.entity(walletV1, `p${index}`));
  const addToAll = () => Promise.all(wallets.map((wallet) => wallet.add(1)));
  const getOldNodeShardCount = async () =>
    (await cluster.runAdminOperation("status")).nodes.find(({ name }: any) => name === "old-3")?.shards ?? 0;
  const shardCounts = [await getOldNodeShardCount()];
  for (const round of [1, 2, 3]) {
    await cluster.runUntil(Promise.all([addToAll(), cluster.addNode({ entities: [defineWalletV3()] })]));
    const [replies] = await cluster.runUntil(Promise.all([addToAll(), cluster.stopNode()]));
    expect(new Set(replies)).toEqual(new Set([200 * round]));
    shardCounts.push(await getOldNodeShardCount());
  }
  expect(shardCounts[0]).toBeGreaterThan(0);
  expect(shardCounts).toEqual(shardCounts.toSorted((a, b) => b - a));
});

test("during the rollout of a new entity type, calls to old nodes get a retryable error that names the type", async () => {
  const { cluster } = await setUpCluster();
  await cluster.addNode();
  const extra = defineEntity({ name: "extra", initial: () => 0, commands: { add: (ctx) => ++ctx.state } });
  const entities = [walletV1, extra];
  const extraEntities = Array.from({ length: 40 }, (_, index) => cluster.client.entity(extra, `e${index}`));
  expect(await cluster.runUntil(captureRejection(extraEntities[0].add()))).toMatchObject({
    code: "unknown_type",
    applied: "no",
  });

  await cluster.replaceNode({ entities });
  await cluster.advance(1000);
  const rolloutResults = await cluster.runUntil(
    Promise.allSettled(extraEntities.map((extraEntity) => extraEntity.add())),
  );
  const errors = rolloutResults.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
  expect(errors.length).toBeGreaterThan(0);
  expect(errors.length).toBeLessThan(extraEntities.length);
  for (const error of errors) {
    expect(error).toMatchObject({ code: "unavailable", applied: "no", retryAfterMs: 1000 });
    expect(error.message).toContain('does not host "extra"');
  }

  await cluster.replaceNode({ entities });
  await cluster.advance(HOUR_MS);
  expect(await cluster.runUntil(Promise.all(extraEntities.map((extraEntity) => extraEntity.add())))).toEqual(
    rolloutResults.map(({ status }) => (status === "fulfilled" ? 2 : 1)),
  );
});
