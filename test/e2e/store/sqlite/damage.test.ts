/** The embedded store's files, damaged byte by byte, as the CLI and a cluster see them. */
import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import {
  cpSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Log, silentLog } from "../../../../core/runtime.ts";
import { openStore } from "../../../../store/open-store.ts";
import { PAGE_BYTES } from "../../../../store/sqlite/database.ts";
import { ABSENT, ALL_KEYS, listPages } from "../../../../store/store.ts";
import { wallet } from "../../../fixtures/data/entities.ts";
import { InProcessCluster, startCluster } from "../../../harness/in-process-cluster.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { createStoreDirectory, openTestStore } from "../../../store/test-store.ts";
import { createEmptyStore, createStores, importFromText, SAMPLE_BACKUP } from "../../../support/backups.ts";
import { expectOneLineError, runCli } from "../../../support/cli.ts";
import { canMountDisk, mountSmallDisk } from "../../../support/small-disk.ts";
import { startStoreProcesses } from "../store-process.ts";

const ALICE_KEY = "entity/wallet/alice";
const POLL_OPTIONS = { timeout: 20_000 };

const getRecordsFile = (url: string) => join(url.slice("file:".length), "default/data/records.sqlite");

const templateDirectory = mkdtempSync(join(tmpdir(), "shardling-store-"));
afterAll(() => rmSync(templateDirectory, { recursive: true }));
beforeAll(async () => {
  const cluster = await new InProcessCluster().start({
    entities: [wallet],
    storeUrl: `file:${templateDirectory}`,
  });
  await cluster.client.entity(wallet, "alice").deposit(1_234_567);
  await cluster.client.entity(wallet, "bob").deposit(5);
  await cluster.stop();
});

/** Returns a copy of the store of a stopped cluster, in which alice has 1,234,567 and bob has 5. */
function copyStoppedStore() {
  const directory = createStoreDirectory();
  cpSync(templateDirectory, directory, { recursive: true });
  return { url: `file:${directory}`, file: getRecordsFile(`file:${directory}`) };
}

/** Replaces the occurrences of `search` that `isSelected` accepts, given the bytes that follow each. */
function replaceBytes(
  file: string,
  search: string,
  replacement: string,
  isSelected = (_next: string) => true,
): void {
  const before = readFileSync(file, "latin1");
  const after = before.replaceAll(search, (match, index: number) =>
    isSelected(before.slice(index + match.length, index + match.length + 20)) ? replacement : match,
  );
  expect(after === before).toBe(false);
  writeFileSync(file, after, "latin1");
}

function zeroRootPage(file: string, indexName: string): void {
  const database = new DatabaseSync(file);
  const { rootpage } = database.prepare("SELECT rootpage FROM sqlite_schema WHERE name = ?").get(indexName)!;
  database.close();
  writeFileSync(file, readFileSync(file).fill(0, (rootpage - 1) * PAGE_BYTES, rootpage * PAGE_BYTES));
}

/** In a row the value follows the key; in the index it does not. */
const isInRow = (next: string) => next.includes("#2");
const flipKeyBit = (file: string, isSelected?: typeof isInRow) =>
  replaceBytes(file, ALICE_KEY, "entity/wallet/alicd", isSelected);

test("verify reports no damage in an unmodified store", async () => {
  const { url } = copyStoppedStore();
  expect(await runCli(["verify", "--store", url])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/no damage\n$/),
  });
});

test.for([
  {
    name: "a digit of a balance",
    damage: (file: string) => replaceBytes(file, "1234567", "9234567"),
  },
  { name: "a bit of a key, in the row and the index", damage: (file: string) => flipKeyBit(file) },
  {
    name: "a bit of a key, in the index",
    damage: (file: string) => flipKeyBit(file, (next) => !isInRow(next)),
  },
  {
    name: "a bit of a key's prefix",
    damage: (file: string) => replaceBytes(file, ALICE_KEY, "dntity/wallet/alice"),
  },
])("after a change to $name, the entity is unreadable and verify names it", async ({ damage }) => {
  const { url, file } = copyStoppedStore();
  damage(file);

  const { code, stdout } = await runCli(["verify", "--store", url]);
  expect(code).toBe(3);
  expect(stdout).toContain(`"${ALICE_KEY}"`);
  expect(stdout).not.toContain("bob");
  const { client } = await startCluster({ entities: [wallet], storeUrl: url });
  for (const call of [
    () => client.entity(wallet, "alice").state(),
    () => client.entity(wallet, "alice").deposit(1),
  ])
    await expect(call()).rejects.toMatchObject({ code: "unreadable", applied: "no" });
  expect(await client.entity(wallet, "bob").deposit(1)).toBe(6);
});

test("after a change to a bit of a key in the row alone, the entity keeps its value and verify reports the row", async () => {
  const { url, file } = copyStoppedStore();
  flipKeyBit(file, isInRow);
  expect(await runCli(["verify", "--store", url])).toMatchObject({
    code: 3,
    stdout: expect.stringContaining('"entity/wallet/alicd"'),
  });
  expectOneLineError(await runCli(["export", `${file}.jsonl`, "--store", url]), `"${ALICE_KEY}"`);
  const { client } = await startCluster({ entities: [wallet], storeUrl: url });
  expect(await client.entity(wallet, "alice").state()).toMatchObject({ balance: 1_234_567 });
});

test("export fails on a damaged record, or with --allow-damaged restores it as unreadable", async () => {
  const { url, file } = copyStoppedStore();
  replaceBytes(file, "1234567", "9234567");
  const backupFile = join(createStoreDirectory(), "backup");
  expectOneLineError(await runCli(["export", backupFile, "--store", url]), ALICE_KEY);
  expect(existsSync(backupFile)).toBe(false);
  expect(await runCli(["export", backupFile, "--allow-damaged", "--store", url])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining(`warning: "${ALICE_KEY}" is damaged`),
  });

  const restored = await createEmptyStore();
  expect((await runCli(["import", backupFile, "--store", restored.url])).code).toBe(0);
  expect(await runCli(["verify", "--store", restored.url])).toMatchObject({
    code: 3,
    stdout: expect.stringContaining(ALICE_KEY),
  });
  const { client } = await startCluster({ entities: [wallet], storeUrl: restored.url });
  await expect(client.entity(wallet, "alice").state()).rejects.toMatchObject({ code: "unreadable" });
  expect(await client.entity(wallet, "bob").state()).toMatchObject({ balance: 5 });
});

test("with a damaged index page, verify reports it and export fails", async () => {
  const { url, file } = copyStoppedStore();
  zeroRootPage(file, "sqlite_autoindex_records_1");
  expect(await runCli(["verify", "--store", url])).toMatchObject({
    code: 3,
    stdout: expect.stringContaining("cannot be listed"),
  });
  expectOneLineError(await runCli(["export", `${file}.jsonl`, "--store", url]), "damaged");
});

test("export fails if the store's integrity check finds damage that the snapshot does not show", async () => {
  const { url, file } = copyStoppedStore();
  flipKeyBit(file, (next) => !isInRow(next));
  expectOneLineError(await runCli(["export", `${file}.jsonl`, "--store", url]), "the store is damaged");
});

test("import --replace repairs a store with a damaged key", async () => {
  const { url, file } = copyStoppedStore();
  const backupFile = join(createStoreDirectory(), "backup");
  expect((await runCli(["export", backupFile, "--store", url])).code).toBe(0);
  flipKeyBit(file);
  expect((await runCli(["import", backupFile, "--replace", "--store", url])).code).toBe(0);
  expect((await runCli(["verify", "--store", url])).code).toBe(0);
  const { client } = await startCluster({ entities: [wallet], storeUrl: url });
  expect(await client.entity(wallet, "alice").state()).toMatchObject({ balance: 1_234_567 });
});

test.for([
  { name: "zeroed", damage: (page: Buffer) => page.fill(0) },
  { name: "missing its last row", damage: (page: Buffer) => page.writeUInt16BE(page.readUInt16BE(3) - 1, 3) },
])("a page that is $name makes its own records unreadable, and no others", async ({ damage }) => {
  const url = `file:${createStoreDirectory()}`;
  const keys = Array.from({ length: 500 }, (_, index) => `k/${index}`);
  const writer = await openStore(url);
  const results = await Promise.all(
    keys.map((key) => writer.put(key, `value of ${key};`.repeat(10), ABSENT)),
  );
  await writer.close();
  const bytes = readFileSync(getRecordsFile(url));
  const pageStart = Math.floor(bytes.indexOf("value of k/250;") / PAGE_BYTES) * PAGE_BYTES;
  const page = bytes.subarray(pageStart, pageStart + PAGE_BYTES);
  const lastIndex = Math.max(
    ...page
      .toString("latin1")
      .matchAll(/value of k\/(\d+);/g)
      .map(([, index]) => Number(index)),
  );
  damage(page);
  writeFileSync(getRecordsFile(url), bytes);

  const store = await openTestStore(url);
  await expect(store.get(keys[lastIndex])).rejects.toMatchObject({ code: "unreadable" });
  for (const pages of [
    await Array.fromAsync(listPages(store, "k/")),
    await Array.fromAsync(store.readSnapshot(ALL_KEYS)),
  ]) {
    const damagedKeys = pages.flatMap(({ damaged = [] }) => damaged.map(({ key }) => key));
    expect(damagedKeys).toContain(keys[lastIndex]);
    expect(damagedKeys.length).toBeLessThan(20);
    expect(pages.flatMap(({ entries }) => entries)).toHaveLength(keys.length - damagedKeys.length);
  }
  await expect(importFromText(createStores(store), SAMPLE_BACKUP, { replace: true })).rejects.toThrow(
    "import into a new store",
  );
  const writes = await Promise.all(
    [1, lastIndex, 499].map((index) => store.put(keys[index], "new", getAcceptedRevision(results[index]))),
  );
  expect(writes).toMatchObject([
    { outcome: "accepted" },
    { outcome: "unknown", cause: { code: "unreadable" } },
    { outcome: "accepted" },
  ]);
});

test.for([
  { name: "truncated to zero", damage: (file: string) => truncateSync(file) },
  { name: "truncated to half", damage: (file: string) => truncateSync(file, statSync(file).size / 2) },
  { name: "truncated by one byte", damage: (file: string) => truncateSync(file, statSync(file).size - 1) },
  { name: "overwritten", damage: (file: string) => writeFileSync(file, "x".repeat(10_000)) },
  { name: "deleted", damage: (file: string) => rmSync(file) },
])("a router rejects a file that is $name, names it and leaves it unchanged", async ({ damage }) => {
  const { url, file } = copyStoppedStore();
  damage(file);
  const readFile = () => existsSync(file) && readFileSync(file, "latin1");
  const damagedBytes = readFile();
  expectOneLineError(
    await runCli(["router", "--listen", "127.0.0.1:0", "--store", url]),
    `${file} is damaged`,
  );
  expect(readFile() === damagedBytes).toBe(true);
});

/** A store whose last commits are only in the WAL or in the journal, depending on `role`, and whose other records are only in the main file. */
async function createCrashedStore(role = "increment-row-forever") {
  const url = `file:${createStoreDirectory()}`;
  const store = await openStore(url);
  await store.put("count", "0", ABSENT);
  await Promise.all(
    Array.from({ length: 200 }, (_, index) => store.put(`k/${index}`, "x".repeat(200), ABSENT)),
  );
  await store.close();
  const [child] = await startStoreProcesses(url, [role]);
  await expect.poll(() => child.lines.length, POLL_OPTIONS).toBeGreaterThan(20);
  await child.kill();
  return { url, file: getRecordsFile(url) };
}

/** Twice, as under a supervisor that restarts the process. */
async function expectRejectionWithoutChange(url: string, message: string): Promise<void> {
  const hashFiles = () =>
    ["", "-wal", ".journal"].map((suffix) => hash("sha256", readFileSync(getRecordsFile(url) + suffix)));
  const hashesBefore = hashFiles();
  for (let attempt = 0; attempt < 2; attempt++) await expect(openStore(url)).rejects.toThrow(message);
  expect(hashFiles()).toEqual(hashesBefore);
}

test("after a crash, a truncated file is rejected although its WAL is intact", async () => {
  const { url, file } = await createCrashedStore();
  truncateSync(file, statSync(file).size / 2);
  await expectRejectionWithoutChange(url, `${file} is damaged`);
});

test("after a crash, a WAL that has lost commits is rejected until an operator accepts the loss", async () => {
  const { url, file } = await createCrashedStore();
  const wal = readFileSync(`${file}-wal`);
  wal[3 * PAGE_BYTES] ^= 1;
  writeFileSync(`${file}-wal`, wal);
  await expectRejectionWithoutChange(url, `${file}-wal is damaged or missing`);
  rmSync(`${file}-high-water-mark`);
  expect(await (await openTestStore(url)).get("k/0")).toBeDefined();
});

test("after a crash, a journal that has lost commits is rejected until an operator accepts the loss", async () => {
  const { url, file } = await createCrashedStore("increment-forever");
  replaceBytes(`${file}.journal`, "count", "bount");
  await expectRejectionWithoutChange(url, `${file}.journal is damaged`);
  rmSync(`${file}.journal-high-water-mark`);
  expect(await (await openTestStore(url)).get("k/0")).toBeDefined();
});

test("a store without its journal is rejected", async () => {
  const { url, file } = copyStoppedStore();
  rmSync(`${file}.journal`);
  await expect(openStore(url)).rejects.toThrow(
    `${file}.journal is damaged and was not modified: it is missing`,
  );
});

test("a write that a damaged page keeps out of its row stays readable, and does not block other writes", async () => {
  const { url, file } = copyStoppedStore();
  zeroRootPage(file, "records_by_key_hash");
  const writer = await openStore(url);
  const alice = (await writer.get(ALICE_KEY))!;
  const revision = getAcceptedRevision(await writer.put("new", "uncopyable", ABSENT));
  getAcceptedRevision(await writer.put(ALICE_KEY, "copied to its row", alice.revision));
  await writer.close();
  expect(readFileSync(file).includes("copied to its row")).toBe(true);
  expect(readFileSync(`${file}.journal`).includes("copied to its row")).toBe(false);
  expect(await (await openTestStore(url)).get("new")).toEqual({ value: "uncopyable", revision });
});

test.for(["", "-wal", ".journal"])(
  "no write is acknowledged after records.sqlite%s is deleted",
  async (suffix) => {
    const url = `file:${createStoreDirectory()}`;
    const store = await openTestStore(url);
    getAcceptedRevision(await store.put("before", "", ABSENT));
    rmSync(getRecordsFile(url) + suffix);
    expect(await store.put("after", "", ABSENT)).toMatchObject({
      outcome: "unknown",
      cause: { message: expect.stringContaining("was deleted or replaced") },
    });
  },
);

test("a damaged lease file is rejected, and deleting it loses no entity", async () => {
  const { url, file } = copyStoppedStore();
  const directory = join(file, "..");
  truncateSync(join(directory, "leases.sqlite"));
  await expect(openStore(url)).rejects.toThrow("leases.sqlite is damaged");
  for (const name of readdirSync(directory)) if (name.startsWith("leases.")) rmSync(join(directory, name));
  const { client } = await startCluster({ entities: [wallet], storeUrl: url });
  expect(await client.entity(wallet, "bob").state()).toMatchObject({ balance: 5 });
});

test.runIf(canMountDisk)(
  "a read-only store fails with the cause, logs it once, and resumes automatically",
  async () => {
    const disk = mountSmallDisk(32);
    onTestFinished(() => disk.remove());
    const url = `file:${disk.directory}`;
    const errors: unknown[] = [];
    const log: Log = { ...silentLog, error: (fields) => void errors.push(fields.error) };
    const store = await openTestStore(url, { log });
    const revision = getAcceptedRevision(await store.put("k", "kept", ABSENT));
    const setImmutable = (flag: string) =>
      execFileSync("chattr", [
        flag,
        getRecordsFile(url),
        ...["-wal", ".journal"].map((suffix) => getRecordsFile(url) + suffix),
      ]);

    setImmutable("+i");
    for (let attempt = 0; attempt < 10; attempt++)
      expect((await store.put("k", "new", revision)).outcome).toBe("unknown");
    expect(errors).toEqual([expect.stringMatching(/records\.sqlite: it is read-only/)]);
    expect(await store.get("k")).toEqual({ value: "kept", revision });
    await expect(openStore(url)).rejects.toThrow("it is read-only");
    setImmutable("-i");
    getAcceptedRevision(await store.put("k", "new", revision));
  },
);

test("a journaled write is not reported as a conflict if a corrupt page fails the COMMIT of its batch", async () => {
  const url = `file:${createStoreDirectory()}`;
  const file = getRecordsFile(url);
  const largeValue = "x".repeat(10 * PAGE_BYTES);
  const firstStore = await openStore(url);
  const revision = getAcceptedRevision(await firstStore.put("report/a", largeValue, ABSENT));
  getAcceptedRevision(await firstStore.put("report/b", largeValue, ABSENT));
  await firstStore.close();
  // Page 2 is the pointer map, with 5 bytes for each later page. COMMIT reads it to move the last page into a freed one.
  const bytes = readFileSync(file);
  bytes[PAGE_BYTES + 5 * (bytes.length / PAGE_BYTES - 3)] = 0;
  writeFileSync(file, bytes);

  const store = await openTestStore(url);
  const [result] = await Promise.all([
    store.put(ALICE_KEY, "applied", ABSENT),
    store.remove("report/a", revision),
  ]);
  expect((await store.get(ALICE_KEY))?.value).toBe("applied");
  expect(result).toMatchObject({ outcome: "unknown", cause: { code: "unreadable" } });
});
