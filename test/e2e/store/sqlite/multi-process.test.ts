/** Several processes and threads on the same embedded store. */
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { expect, test } from "vitest";
import { sumBy } from "../../../../core/collections/sum.ts";
import { ABSENT, ALL_KEYS } from "../../../../store/store.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { createStoreDirectory, openTestStore } from "../../../store/test-store.ts";
import { startStoreProcesses } from "../store-process.ts";

const POLL_OPTIONS = { timeout: 20_000, interval: 5 };

test("a worker thread opens and closes a store that the main thread continues to use", async () => {
  const url = `file:${createStoreDirectory()}`;
  const store = await openTestStore(url);
  const moduleUrl = new URL("../../../../dist/store/open-store.js", import.meta.url);
  const source = `import(${JSON.stringify(moduleUrl)}).then(async ({ openStore }) => {
    const store = await openStore(${JSON.stringify(url)});
    await store.put("k", "from the worker", 0);
    await store.close();
  })`;
  expect(await once(new Worker(source, { eval: true }), "exit")).toEqual([0]);
  const stored = await store.get("k");
  expect(stored?.value).toBe("from the worker");
  getAcceptedRevision(await store.put("k", "from the main thread", stored!.revision));
});

test("processes open a new store simultaneously, and exit once they close it", async () => {
  const children = await startStoreProcesses(
    `file:${createStoreDirectory()}/new`,
    Array(5).fill("increment-once"),
  );
  expect(await Promise.all(children.map(({ exitCode }) => exitCode))).toEqual([0, 0, 0, 0, 0]);
  expect(children.flatMap(({ lines }) => lines).sort()).toEqual(["1", "2", "3", "4", "5"]);
});

test("processes open a store while its last user closes it", async () => {
  const children = await startStoreProcesses(
    `file:${createStoreDirectory()}`,
    Array(3).fill("open-repeatedly"),
  );
  expect(await Promise.all(children.map(({ exitCode }) => exitCode))).toEqual([0, 0, 0]);
});

test("writers that are killed during a write lose no acknowledged write and block no other writer", async () => {
  const url = `file:${createStoreDirectory()}`;
  const children = await startStoreProcesses(url, Array(4).fill("increment-forever"));
  const getAcknowledgedCounts = () => children.flatMap(({ lines }) => lines.map(Number));
  for (const child of children) {
    const previousCount = getAcknowledgedCounts().length;
    await expect.poll(() => getAcknowledgedCounts().length, POLL_OPTIONS).toBeGreaterThan(previousCount + 50);
    await child.kill();
  }
  expect(new Set(getAcknowledgedCounts()).size).toBe(getAcknowledgedCounts().length);
  const store = await openTestStore(url);
  const stored = await store.get("count");
  expect(Number(stored?.value)).toBeGreaterThanOrEqual(Math.max(...getAcknowledgedCounts()));
  getAcceptedRevision(await store.put("after", "", ABSENT));
});

test("every snapshot has whole commits and all acknowledged ones, while writers are paused and killed", async () => {
  const url = `file:${createStoreDirectory()}`;
  const store = await openTestStore(url);
  const children = await startStoreProcesses(url, Array(3).fill("transfer-forever"));
  const getReceiptKeys = () => children.flatMap(({ lines }) => lines);
  const checkSnapshot = async () => {
    const acknowledgedKeys = getReceiptKeys();
    const entries = (await Array.fromAsync(store.readSnapshot(ALL_KEYS))).flatMap((page) => page.entries);
    const receiptKeys = new Set(entries.map(({ key }) => key).filter((key) => key.startsWith("receipt/")));
    const balances = entries.map(({ value }) => Number(value));
    expect(sumBy(balances, (balance) => Math.max(balance, 0))).toBe(receiptKeys.size);
    expect(sumBy(balances, (balance) => balance)).toBe(0);
    expect(acknowledgedKeys.filter((key) => !receiptKeys.has(key))).toEqual([]);
  };
  for (const child of children) {
    for (let round = 0; round < 3; round++) {
      const previousCount = getReceiptKeys().length;
      await expect.poll(() => getReceiptKeys().length, POLL_OPTIONS).toBeGreaterThan(previousCount + 40);
      await checkSnapshot();
      child.sendSignal("SIGSTOP");
      await checkSnapshot();
      child.sendSignal("SIGCONT");
    }
    await child.kill();
  }
  await checkSnapshot();
  expect(await store.checkIntegrity()).toEqual([]);
});

test("a process whose main thread blocks with writes in flight delays no other writer", async () => {
  const url = `file:${createStoreDirectory()}`;
  const [blocked] = await startStoreProcesses(url, ["block-while-writing"]);
  await expect.poll(() => blocked.lines, POLL_OPTIONS).toEqual(["blocking"]);
  const store = await openTestStore(url);
  getAcceptedRevision(await store.put("k", "", ABSENT));
  await expect.poll(() => store.get("blocked/1999"), POLL_OPTIONS).toMatchObject({ value: "x" });
});

test("while another process holds the write lock, leases renew and writes fail with the cause", async () => {
  const url = `file:${createStoreDirectory()}`;
  await openTestStore(url);
  const [holder] = await startStoreProcesses(url, ["hold-write-lock"]);
  await expect.poll(() => holder.lines, POLL_OPTIONS).toEqual(["locked"]);
  const store = await openTestStore(url);
  const write = store.put("k", "v", ABSENT);
  getAcceptedRevision(await store.put("member/a", "", ABSENT));
  expect(await write).toMatchObject({
    outcome: "unknown",
    cause: { message: expect.stringMatching(/records\.sqlite: another process holds its lock/) },
  });
  await holder.kill();
  getAcceptedRevision(await store.put("k", "v", ABSENT));
});

test("the WAL stays bounded while several processes write continuously", async () => {
  const children = await startStoreProcesses(
    `file:${createStoreDirectory()}`,
    Array(3).fill("overwrite-large-value"),
  );
  expect(await Promise.all(children.map(({ exitCode }) => exitCode))).toEqual([0, 0, 0]);
  // Together they write 120 MB.
  for (const { lines } of children) expect(Number(lines[0])).toBeLessThan(40e6);
});
