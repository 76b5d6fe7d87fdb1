/** Data that release 0.1 stored, which every later release must still open. */
import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { decodeTable, TABLE_KEY } from "../../../cluster/shard-table-record.ts";
import { checkStateStore } from "../../../cluster/store-pairing.ts";
import { PeriodicTask } from "../../../core/periodic-task.ts";
import { silentLog, systemRuntime } from "../../../core/runtime.ts";
import type { DomainEvent } from "../../../entity/index.ts";
import { CLI } from "../../../examples/local-cluster.ts";
import { startRouter } from "../../../router/index.ts";
import { decodeEntityRecord } from "../../../store/records/entity-record.ts";
import { ABSENT, ALL_KEYS, listAll, type Store } from "../../../store/store.ts";
import * as entities from "../../fixtures/data/entities.ts";
import { getAcceptedRevision } from "../../store/contract/store-contract.ts";
import { openTestStore, createStoreDirectory } from "../../store/test-store.ts";
import { parseJsonOutput, runCli } from "../../support/cli.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { runNodeJs } from "../../support/subprocess.ts";
import { natsStore, startTestPostgres, stores } from "../../support/stores.ts";
import {
  exportToText,
  createEmptyStore,
  parseHeader,
  importFromText,
  readRecords,
  SAMPLE_BACKUP,
  getSamplePath,
  createStores,
  unpackEmbeddedSample,
} from "../../support/backups.ts";
import { waitUntil } from "../../support/wait-until.ts";

const { archive, card, wallet, AWKWARD_ID, HOUR_MS, KEYED_DEPOSITS, LONG_ID, RICH } = entities;

type Skip = Parameters<typeof startTestPostgres>[0];

/** Each `load` returns the URL of a store with the sample data. */
const serverSamples = [
  {
    name: "a NATS stream",
    load: async (skip: Skip) => {
      const dataDirectory = createStoreDirectory();
      mkdirSync(join(dataDirectory, "s1"));
      execFileSync("tar", ["-xzf", getSamplePath("nats.tar.gz"), "-C", join(dataDirectory, "s1")]);
      return natsStore.url(skip, { dataDirectory });
    },
  },
  {
    name: "a PostgreSQL schema",
    load: async (skip: Skip) => {
      const postgres = await startTestPostgres(skip);
      await postgres.runSql(gunzipSync(readFileSync(getSamplePath("postgres.sql.gz"))).toString());
      return postgres.url;
    },
  },
];
const samples = [
  { name: "an embedded store", load: async () => `file:${unpackEmbeddedSample()}` },
  ...serverSamples,
  ...stores.map(({ name, url }) => ({
    name: `a backup that is imported into ${name}`,
    load: async (skip: Skip) => {
      const storeUrl = await url(skip);
      await importFromText(createStores(await openTestStore(storeUrl)), SAMPLE_BACKUP);
      return storeUrl;
    },
  })),
];

const readWallet = async (store: Store, id: string) =>
  decodeEntityRecord((await store.get(`entity/wallet/${id}`))!.value, id);

test.for(samples)("a cluster resumes from $name", async ({ load }, { skip }) => {
  const url = await load(skip);
  const store = await openTestStore(url);
  expect((await listAll(store, "ledger/wallet/keyed/")).length).toBeGreaterThan(KEYED_DEPOSITS / 4);
  expect((await readWallet(store, "filer")).outbox).toHaveLength(2);
  const emitter = await readWallet(store, "emitter");
  // 90 minutes after the sample was written: its timers are due, and its idempotency keys have not expired.
  const clockOffsetMs = emitter.outbox[0].at + 1.5 * HOUR_MS - Date.now();
  const runtime = {
    ...systemRuntime,
    wallNow: () => Date.now() + clockOffsetMs,
    setWallClockTimeout: (wallMs: number, callback: () => void) =>
      systemRuntime.setWallClockTimeout(wallMs - clockOffsetMs, callback),
  };
  const events: DomainEvent[] = [];
  const cluster = await startCluster({
    storeUrl: url,
    entities: [wallet, card, archive],
    nodeOptions: { onEvent: (event) => void events.push(event) },
    overrideEnvironment: () => ({ runtime }),
  });
  expect((await listAll(store, ALL_KEYS)).filter(({ isFormat1 }) => isFormat1)).toEqual([]);
  const getWallet = (id: string) => cluster.client.entity(wallet, id);
  const getBalance = async (id: string) => (await getWallet(id).state()).balance;

  // No call has activated the entities that have timers and sends, so only the pending-work index can.
  const listWalletsWithTimers = async () =>
    (await listAll(store, "entity/wallet/")).filter(({ value }) => value.includes('"yearly"'));
  await waitUntil(async () =>
    (await listWalletsWithTimers()).every(({ value }) => !value.includes('"once"')),
  );
  await waitUntil(async () => (await getBalance("holder")) === 3);
  await expect
    .poll(() => cluster.client.entity(archive, "all").received(), { timeout: 20_000 })
    .toEqual([1, 2]);
  for (const id of [LONG_ID, AWKWARD_ID]) await waitUntil(async () => (await getBalance(id)) === 11);
  expect(
    (await listWalletsWithTimers()).map(({ key, value }) => decodeEntityRecord(value, key).timers.length),
  ).toEqual([2, 2]);

  expect((await getWallet("rich").state()).note).toStrictEqual(RICH);

  const counts = Array.from({ length: KEYED_DEPOSITS }, (_, index) => index + 1);
  const replies = counts.map((count) => getWallet("keyed").deposit(1, { idempotencyKey: `key/${count}` }));
  expect(await Promise.all(replies)).toEqual(counts);
  expect(await getBalance("keyed")).toBe(KEYED_DEPOSITS);

  expect(await getWallet("closed").deposit(5, { idempotencyKey: "before" })).toBe(5);
  expect(await getWallet("closed").exists()).toBe(false);

  const { deadLetters } = await cluster.runAdminOperation("listDeadLetters");
  expect(deadLetters).toMatchObject([{ id: "payer", method: "deposit", input: 7 }]);

  // The event keeps its id, since release 0.1 may already have published it.
  await waitUntil(() => events.length > 0);
  expect(events).toMatchObject([{ id: `${emitter.recordEpoch}-1`, event: { text: "opened" } }]);
  expect(parseJsonOutput(await runCli(["verify", "--json", "--store", url])).damage).toEqual([]);
});

test.for(serverSamples)(
  "a server does not start on $name while release 0.1 runs on it, and changes no record",
  async ({ load }, { skip }) => {
    const url = await load(skip);
    const store = await openTestStore(url);
    const listRecords = async () =>
      (await listAll(store.adapter, ALL_KEYS)).filter(({ key }) => !key.startsWith("member/"));
    const recordsBefore = await listRecords();
    const memberRecord = JSON.stringify({
      format: 1,
      role: "router",
      name: "old",
      address: "127.0.0.1:1",
      leaseMs: 30_000,
    });
    let revision = getAcceptedRevision(await store.adapter.put("member/old", memberRecord, ABSENT));
    const renewals = new PeriodicTask(systemRuntime, 50, async () => {
      revision = getAcceptedRevision(await store.adapter.put("member/old", memberRecord, revision));
    });
    const startNewRouter = () => startRouter({ store: url, listen: "127.0.0.1:0", log: silentLog });
    await expect(startNewRouter().finally(() => renewals.stop())).rejects.toThrow(
      /0\.1 is running.*stop every 0\.1/,
    );
    expect(await listRecords()).toEqual(recordsBefore);

    getAcceptedRevision(await store.adapter.remove("member/old", revision));
    await (await startNewRouter()).stop();
    // Release 0.1 parses this record first, and exits if it is not JSON.
    const { value } = (await store.adapter.get("cluster/state-store"))!;
    expect(() => JSON.parse(value)).toThrow(SyntaxError);
  },
);

test("the shard table and the store pairing can be read", async () => {
  const store = await openTestStore(`file:${unpackEmbeddedSample()}`);
  const table = decodeTable((await store.get(TABLE_KEY))!.value);
  expect(table.types.card).toEqual({
    id: expect.arrayContaining(["wallet", "number"]),
    shardKey: ["wallet"],
    root: "wallet",
  });
  expect(table.nodes).toMatchObject([{ name: "second" }]);
  await expect(checkStateStore(createStores(store, (await createEmptyStore()).store))).rejects.toThrow(
    "--state-store",
  );
  await checkStateStore(createStores(store));
});

test("the store's export has the backup's records, and an import rebuilds the index that the nodes wrote", async () => {
  const original = await openTestStore(`file:${unpackEmbeddedSample()}`);
  const restored = await createEmptyStore();
  await importFromText(restored.stores, SAMPLE_BACKUP);
  expect(await readRecords(await exportToText(createStores(original)))).toEqual(
    await readRecords(SAMPLE_BACKUP),
  );
  const readIndex = async (store: Store) =>
    (await listAll(store, "wake/")).map(({ key, value }) => [key, JSON.parse(value).slice(1)]);
  expect(await readIndex(restored.store)).toHaveLength(6);
  expect(await readIndex(restored.store)).toEqual(await readIndex(original));
});

test("a backup that release 0.1 took of a running cluster skips sequence numbers, and its import warns", async () => {
  const lines = SAMPLE_BACKUP.trimEnd()
    .split("\n")
    .filter((line) => !line.startsWith('{"sha256"'));
  lines[0] = JSON.stringify({ ...parseHeader(SAMPLE_BACKUP), wasRunning: true });
  const createChecksumLine = (count: number) =>
    JSON.stringify({
      sha256: hash(
        "sha256",
        lines
          .slice(0, count)
          .map((line) => `${JSON.stringify(JSON.parse(line))}\n`)
          .join(""),
      ),
    });
  const backup = [lines[0], createChecksumLine(1), ...lines.slice(1), createChecksumLine(lines.length)].join(
    "\n",
  );
  const { url, store } = await createEmptyStore();
  const { stderr } = await runNodeJs([CLI, "import", "--store", url], { input: backup });
  expect(stderr).toMatch(
    /^imported \d+ entities\nwarning: release 0.1 took this backup from a running cluster/,
  );
  expect(await readWallet(store, "filer")).toMatchObject({
    lastSequence: 2 + 2 ** 32,
    outbox: [{ sequence: 1 }, { sequence: 2 }],
  });
});
