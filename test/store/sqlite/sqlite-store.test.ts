import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { pathToFileURL } from "node:url";
import { afterAll, describe, expect, test } from "vitest";
import { ABSENT, ALL_KEYS, listAll } from "../../../store/store.ts";
import { defineAdapterContractTests } from "../contract/adapter-contract.ts";
import { getAcceptedRevision } from "../contract/store-contract.ts";
import { createStoreDirectory, openTestStore } from "../test-store.ts";

const POLL_OPTIONS = { timeout: 20_000, interval: 5 };

describe("SQLite", () => {
  const directory = mkdtempSync(join(tmpdir(), "shardling-store-"));
  afterAll(() => rmSync(directory, { recursive: true }));
  defineAdapterContractTests(() => `file:${directory}`);
});

test("relative, absolute and file:/// URLs refer to the same private directory", async () => {
  const directory = join(createStoreDirectory(), "new dir.db");
  getAcceptedRevision(await (await openTestStore(`file:${directory}`)).put("k", "v", ABSENT));
  for (const url of [`file:${relative(".", directory)}`, pathToFileURL(directory).href]) {
    expect((await (await openTestStore(url)).get("k"))?.value).toBe("v");
  }
  for (const path of [directory, join(directory, "default")]) expect(statSync(path).mode & 0o777).toBe(0o700);
});

test("a burst of listings is spread over several turns of the event loop", async () => {
  const store = await openTestStore(`file:${createStoreDirectory()}`);
  let completedCount = 0;
  const nextTurn = new Promise((resolve) => setImmediate(() => resolve(completedCount)));
  await Promise.all(Array.from({ length: 100 }, () => store.list("k/", 1).then(() => completedCount++)));
  expect(await nextTurn).toBe(8);
});

test("deleting records shrinks the file of an open store", async () => {
  const directory = createStoreDirectory();
  const store = await openTestStore(`file:${directory}`);
  const getFileBytes = () => statSync(join(directory, "default/data/records.sqlite")).size;
  const keys = Array.from({ length: 4000 }, (_, index) => `k/${index}`);
  const results = await Promise.all(keys.map((key) => store.put(key, "x".repeat(10_000), ABSENT)));
  await expect.poll(getFileBytes, POLL_OPTIONS).toBeGreaterThan(30e6);
  await Promise.all(
    keys.map(
      async (key, index) =>
        index % 100 && getAcceptedRevision(await store.remove(key, getAcceptedRevision(results[index]))),
    ),
  );
  await expect.poll(getFileBytes, POLL_OPTIONS).toBeLessThan(2e6);
  expect(await listAll(store, "k/")).toHaveLength(40);
});

test.for(["member/a", "cluster/a"])("a commit cannot include both %s and entity data", async (clusterKey) => {
  const store = await openTestStore(`file:${createStoreDirectory()}`);
  const operations = [clusterKey, "entity/a"].map((key) => ({
    kind: "put",
    key,
    value: "",
    expected: ABSENT,
  }));
  expect(await store.commit(operations)).toMatchObject({
    outcome: "unknown",
    cause: { code: "invalid_input" },
  });
  expect(await listAll(store, ALL_KEYS)).toEqual([]);
});

test("under continuous writes, the oldest are copied to their rows, and every key stays readable", async () => {
  const directory = createStoreDirectory();
  const store = await openTestStore(`file:${directory}`);
  const createValue = (index: number) => `${index}`.padEnd(400_000, "x");
  // 80 MB is enough to start a pass, and too little to make writes wait for one.
  for (let index = 0; index < 200; index++)
    getAcceptedRevision(await store.put(`k/${index}`, createValue(index), ABSENT));
  using database = new DatabaseSync(join(directory, "default/data/records.sqlite"), { readOnly: true });
  const hasFirstRow = database.prepare("SELECT 1 FROM records WHERE key = 'k/0'");
  // The writes keep the journal from being drained as idle.
  for (let index = 0; !hasFirstRow.get(); index++) await store.put(`other/${index}`, "", ABSENT);
  for (let index = 0; index < 200; index++)
    expect((await store.get(`k/${index}`))?.value === createValue(index)).toBe(true);
});
