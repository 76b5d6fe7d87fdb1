import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { defineEntity, RetryableError } from "../../../entity/index.ts";
import { ALL_KEYS } from "../../../store/store.ts";
import { containsUserData, createUserEntities, EMAIL, USER_ID } from "../../fixtures/user.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import type { SimulatedCluster } from "../../harness/simulated-cluster.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { startFastForwardCluster, startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { createStoreDirectory } from "../../store/test-store.ts";
import { HOUR_MS } from "../../support/durations.ts";
import { runConcurrently } from "../../support/sequence.ts";
import { sqliteStore } from "../../support/stores.ts";
import { waitUntil } from "../../support/wait-until.ts";
import { definePurgeTests } from "./purge-suite.ts";

const USER = { type: "user", id: USER_ID };

const findUserData = ({ database }: SimulatedCluster) =>
  database
    .list(ALL_KEYS, Infinity)
    .entries.filter(({ key, value }) => containsUserData(key + value))
    .map(({ key }) => key);

async function startUserCluster() {
  const { user, mailer, runs } = createUserEntities();
  const cluster = await startFastForwardCluster({ entities: [user, mailer] });
  return { cluster, runs, entity: cluster.client.entity(user, USER_ID) };
}

definePurgeTests([sqliteStore]);

test("SQLite's files hold no bytes of a purged entity", async () => {
  const { user, mailer } = createUserEntities();
  const directory = createStoreDirectory();
  const cluster = await startCluster({ entities: [user, mailer], storeUrl: `file:${directory}` });
  const getPaths = () =>
    readdirSync(directory, { recursive: true, encoding: "utf8" }).filter((path) =>
      /sqlite(-wal|\.journal)?$/.test(path),
    );
  // Closing any descriptor of the database file would release this process's SQLite locks, but no other process uses it.
  const findFiles = () => getPaths().filter((path) => readFileSync(join(directory, path)).includes(EMAIL));
  await runConcurrently(40, async (ordinal) => {
    await cluster.client.entity(user, `other-${ordinal}`).register("x".repeat(40 * ordinal));
    await cluster.client
      .entity(user, USER_ID)
      .register(EMAIL.repeat(5 * ordinal), { idempotencyKey: EMAIL + ordinal });
  });
  expect(findFiles()).not.toEqual([]);
  await cluster.client.entity(user, USER_ID).erase();
  await waitUntil(() => findFiles().length === 0);
});

test("inspect says what a deletion leaves, and the admin operation purges it", async () => {
  const { cluster, entity } = await startUserCluster();
  await entity.register(EMAIL, { idempotencyKey: EMAIL });
  await entity.remove();
  expect(findUserData(cluster)).toContain(`entity/user/${USER_ID}`);
  const inspection = await cluster.runAdminOperation("inspect", USER);
  expect(inspection).toMatchObject({ exists: false, purge: null, rememberedReplies: 2 });
  expect(inspection.repliesExpireAt).toBeGreaterThan(cluster.runtime.wallNow() + 24 * HOUR_MS);

  expect(await cluster.runAdminOperation("purge", USER)).toEqual({
    ...USER,
    status: "purged",
    outboxSize: 0,
  });
  expect(findUserData(cluster).filter((key) => !key.startsWith("report/"))).toEqual([]);
  expect(await cluster.runAdminOperation("inspect", USER)).toMatchObject({
    purge: "purged",
    repliesExpireAt: null,
  });
});

test("load reports and the history lose a purged id within 3 minutes", async () => {
  const { user, mailer } = createUserEntities();
  const cluster = await startFixedLatencyCluster({ entities: [user, mailer], nodeCount: 2 });
  const entity = cluster.client.entity(user, USER_ID);
  for (let second = 0; second < 15; second++) {
    await cluster.runUntil(runConcurrently(20, () => entity.register(EMAIL)));
    await cluster.advance(1000);
  }
  await cluster.runAdminOperation("isolate", USER);
  expect(findUserData(cluster).some((key) => key.startsWith("report/"))).toBe(true);
  await cluster.runAdminOperation("purge", USER);
  await cluster.advance(180_000);
  expect(findUserData(cluster)).toEqual([]);
});

test("keys stay used across a new life and a second purge, until they expire", async () => {
  const { cluster, entity, runs } = await startUserCluster();
  const registerEmail = (idempotencyKey: string) => entity.register(EMAIL, { idempotencyKey });
  const sendRefusedCall = () => entity.refuse(undefined, { idempotencyKey: "refused" });
  await registerEmail("first");
  await entity.visit(undefined, { idempotencyKey: "void" });
  await expect(sendRefusedCall()).rejects.toThrow(EMAIL);
  await entity.erase();
  await registerEmail("second");
  expect(await entity.read()).toEqual({ email: EMAIL, visitCount: 0 });
  await expect(registerEmail("first")).rejects.toMatchObject({ code: "purged" });
  await cluster.runAdminOperation("purge", USER);
  await cluster.replaceNode();

  for (const key of ["first", "second"])
    await expect(registerEmail(key)).rejects.toMatchObject({ code: "purged" });
  await expect(sendRefusedCall()).rejects.toMatchObject({
    code: "rejected",
    message: expect.stringContaining("erased"),
  });
  await entity.visit(undefined, { idempotencyKey: "void" });
  expect([runs.register, await entity.read()]).toEqual([2, null]);
  for (let step = 0; step < 3; step++) await cluster.advance(10 * HOUR_MS);
  expect(cluster.records.listKeys("ledger/")).toEqual([]);
  await registerEmail("first");
  expect(runs.register).toBe(3);
});

test("a repeated send gets its encrypted reply, and is not reported as failed if a purge has erased that", async () => {
  const target = defineEntity({
    name: "target",
    initial: () => null,
    commands: {
      greet: () => `h\u00e9llo ${EMAIL}`,
      close(ctx) {
        ctx.delete({ purge: true });
        return "closed";
      },
    },
  });
  const sender = defineEntity({
    name: "sender",
    initial: () => [] as unknown[],
    commands: {
      start(ctx): void {
        ctx.send(target, "kept").greet(undefined, { replyTo: "record" });
        ctx.send(target, "purged").close();
      },
      record: (ctx, reply: string) => ctx.state.push(reply),
    },
    onSendFailed: (ctx, failure) => ctx.state.push(failure),
  });
  const cluster = await startFastForwardCluster({ entities: [target, sender] });
  const { database, records } = cluster;
  let recordWithSends = "";
  database.onWrite((key) => {
    if (key === "entity/sender/a") recordWithSends ||= database.read(key)!.value;
  });
  await cluster.client.entity(sender, "a").start();
  await cluster.advance(1000);
  // As if the sender's node had died before it stored the acknowledgements.
  database.write("entity/sender/a", recordWithSends, database.read("entity/sender/a")!.revision);
  await cluster.replaceNode();
  await cluster.advance(1000);
  const state = JSON.stringify([`h\u00e9llo ${EMAIL}`]);
  expect(records.readEntity("sender", "a")).toMatchObject({ state, outbox: [], deadLetters: [] });
  expect(records.listKeys("entity/target/")).toEqual(["entity/target/kept"]);
  expect(findUserData(cluster)).toEqual(["entity/sender/a"]);
});

test.for([true, false])(
  "a send that fails after its purged sender is created again leaves nothing there (onSendFailed: %s)",
  async (hasFailureHandler) => {
    let isTargetDown = true;
    const target = defineEntity({
      name: "target",
      initial: () => null,
      commands: {
        bounce(_ctx, address: string) {
          throw isTargetDown ? new RetryableError("down") : new Error(`injected failure: ${address}`);
        },
      },
    });
    const sender = defineEntity({
      name: "sender",
      initial: () => [] as unknown[],
      commands: {
        send: (ctx, address: string): void => ctx.send(target, "t").bounce(address),
        erase: (ctx) => ctx.delete({ purge: true }),
        create: () => {},
      },
      ...(hasFailureHandler && { onSendFailed: (ctx: any, failure: unknown) => ctx.state.push(failure) }),
    });
    const cluster = await startFastForwardCluster({ entities: [target, sender] });
    const entity = cluster.client.entity(sender, "a");
    await entity.send(EMAIL);
    const { replyKey } = cluster.records.readEntity("sender", "a");
    await entity.erase();
    await entity.create();
    await cluster.replaceNode();
    isTargetDown = false;
    await cluster.advance(20_000);
    expect(findUserData(cluster)).toEqual([]);
    // It would decrypt the target's stored error.
    expect(cluster.records.readRawEntity("sender", "a")!.value).not.toContain(replyKey);

    await entity.send(EMAIL);
    await cluster.advance(1000);
    expect(findUserData(cluster)).toContain("entity/sender/a");
  },
);

test("a purge resumes after memory pressure has aborted its activation", async () => {
  const { user, mailer } = createUserEntities();
  const ballast = defineEntity({
    name: "ballast",
    initial: () => "x".repeat(100_000),
    idleMs: 1000,
    commands: { create: () => {}, hold: (ctx) => ctx.use(sleepResource)(500) },
  });
  const blockedListings: string[] = [];
  const cluster = await startFixedLatencyCluster({
    entities: [user, mailer, ballast],
    maxMemoryBytes: 50_000,
    overrideEnvironment({ store }) {
      const list = store.list.bind(store);
      store.list = (prefix, ...rest) =>
        prefix.startsWith("child/") && blockedListings.push(prefix) === 1
          ? new Promise(() => {})
          : list(prefix, ...rest);
    },
  });
  const entity = cluster.client.entity(user, USER_ID);
  await cluster.runUntil(entity.register(EMAIL));
  await cluster.runUntil(entity.forget());
  // The largest busy activation does not count against a call, so there are 2.
  const holds = [];
  for (const id of ["first", "second"]) {
    await cluster.runUntil(cluster.client.entity(ballast, id).create());
    holds.push(cluster.client.entity(ballast, id).hold());
    await cluster.advance(50);
  }
  await expect(cluster.runUntil(entity.read(undefined, { timeoutMs: 200 }))).rejects.toThrow(
    "maxMemoryBytes",
  );
  await cluster.runUntil(Promise.all(holds));
  await cluster.advance(5000);
  expect(cluster.records.listKeys("entity/user/")).toEqual([]);
});

test("a volatile entity's purge erases its replies", async () => {
  const { user, mailer } = createUserEntities();
  const volatileUser = { ...user, durable: false };
  const cluster = await startFastForwardCluster({ entities: [volatileUser, mailer] });
  const entity = cluster.client.entity(volatileUser, USER_ID);
  await entity.register(EMAIL, { idempotencyKey: "key" });
  await entity.erase();
  await expect(entity.register(EMAIL, { idempotencyKey: "key" })).rejects.toMatchObject({ code: "purged" });
  expect(await entity.read()).toBeNull();
});

test("a type without purges costs 1 extra read per shard table version, not 1 per entity", async () => {
  const { user, mailer } = createUserEntities();
  const cluster = await startCluster({ entities: [user, mailer] });
  const reads = cluster.storeSpy.recordOperations("get", "purged/");
  await runConcurrently(100, (ordinal) => cluster.client.entity(user, `${ordinal}`).visit());
  expect(new Set(reads.keys)).toEqual(new Set(["purged/user"]));
  expect(reads.keys.length).toBeLessThan(10);
});
