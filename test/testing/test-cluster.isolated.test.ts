import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { setTimeout as realSleep } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { defineEntity } from "../../entity/index.ts";
import { createTestCluster } from "../../testing/index.ts";
import { DAY_MS } from "../support/durations.ts";

const counter = defineEntity({
  name: "counter",
  initial: () => ({ count: 0 }),
  commands: {
    add: (ctx, amount: number) => (ctx.state.count += amount),
    async addFileSize(ctx, path: string) {
      await realSleep(20);
      return (ctx.state.count += (await readFile(path)).length);
    },
    hang: () => new Promise(() => {}),
    returnFunction: () => () => {},
  },
  queries: { count: (ctx) => ctx.state.count, now: (ctx) => ctx.now },
});

const visit = defineEntity({
  name: "visit",
  durable: false,
  idleMs: 60_000,
  initial: () => ({ count: 0 }),
  commands: { add: (ctx) => ++ctx.state.count },
});

async function setUpCluster(options = {}) {
  const cluster = await createTestCluster({ entities: [counter, visit], ...options });
  onTestFinished(cluster.close);
  return { ...cluster, entity: cluster.client.entity(counter, "a") };
}

test("calls complete without advancing the clock, and use the real codec", async () => {
  const { entity, client } = await setUpCluster({ now: new Date("2030-01-01") });
  expect(await Promise.all([entity.add(1), entity.add(2)])).toEqual([1, 3]);
  await expect(entity.returnFunction()).rejects.toMatchObject({ code: "invalid_input" });
  await expect(client.entity<typeof counter>("nothing" as never, "a").count()).rejects.toMatchObject({
    code: "unknown_type",
  });
  expect(await entity.now()).toBe(Date.parse("2030-01-01"));
});

test("clusters share no state", async () => {
  const [first, second] = await Promise.all([setUpCluster(), setUpCluster()]);
  await first.entity.add(1);
  expect(await second.entity.count()).toBe(0);
});

test("advancing 365 days expires idempotency keys and logs no warning", async () => {
  const log = { debug() {}, info() {}, warn: vi.fn(), error: vi.fn() };
  const { entity, advance } = await setUpCluster({ now: 0, log });
  await entity.add(5, { idempotencyKey: "k" });
  await advance(DAY_MS);
  expect(await entity.add(5, { idempotencyKey: "k" })).toBe(5);
  await Promise.all([advance(300 * DAY_MS), advance(64 * DAY_MS)]);
  expect(await entity.now()).toBe(365 * DAY_MS);
  expect(await entity.add(5, { idempotencyKey: "k" })).toBe(10);
  expect([...log.warn.mock.calls, ...log.error.mock.calls]).toEqual([]);
});

test("an entity is passivated after idleMs", async () => {
  const { client, advance } = await setUpCluster();
  const page = client.entity(visit, "page");
  await page.add();
  await advance(59_999);
  expect(await page.add()).toBe(2);
  await advance(67_000);
  expect(await page.add()).toBe(1);
});

test("a handler may await real I/O, and settle waits for it", async () => {
  const { entity, settle } = await setUpCluster();
  void entity.addFileSize(import.meta.filename);
  await settle();
  expect(await entity.count()).toBe((await readFile(import.meta.filename)).length);
});

test("a handler that hangs times out, in real time or when the clock is advanced", async () => {
  const { entity, advance } = await setUpCluster();
  await expect(entity.hang(undefined, { timeoutMs: 30 })).rejects.toMatchObject({ code: "timeout" });
  const errorCode = entity.hang(undefined, { timeoutMs: DAY_MS }).catch((error) => error.code);
  await advance(DAY_MS);
  expect(await errorCode).toBe("timeout");
  expect(await entity.add(1)).toBe(1);
});

test("the cluster works with fake global timers", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { entity, advance } = await setUpCluster();
  await advance(1000);
  expect(await entity.add(1)).toBe(1);
});

test("invalid options and use after close are rejected", async () => {
  await expect(createTestCluster({ entities: [] })).rejects.toThrow("no entities");
  await expect(createTestCluster({ entities: [counter], now: NaN })).rejects.toThrow("now must be");
  const { entity, advance, close } = await setUpCluster();
  for (const durationMs of [-1, NaN, Infinity, "1"])
    await expect(advance(durationMs as never)).rejects.toThrow("0 or more");
  await close();
  await expect(advance(1)).rejects.toThrow("closed");
  await expect(entity.count()).rejects.toThrow("closed");
});

test("the cluster loads no gRPC, database or logger module, and does not keep the process alive", async () => {
  const script = `
    import { createRequire } from "node:module";
    import { createTestCluster } from "./testing/index.ts";
    import { defineEntity } from "./entity/index.ts";
    await createTestCluster({ entities: [defineEntity({ name: "a", initial: () => 0 })] });
    console.log(Object.keys(createRequire(process.cwd() + "/").cache).join("\\n"));`;
  const flags = ["--input-type=module", "--eval", script];
  const { stdout } = await promisify(execFile)(process.execPath, flags);
  expect(stdout).toContain("protobufjs");
  expect(stdout).not.toMatch(/node_modules\/(@grpc|@nats-io|lmdb|@lmdb|pg|pino)\b/);
});
