import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect } from "vitest";
import {
  ABSENT,
  ALL_KEYS,
  DamagedRecordError,
  listPages,
  type Page,
  type Store,
} from "../../../../store/store.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { isPostgresAvailable, type PostgresServer, startPostgres } from "../../../support/postgres.ts";
import { test } from "../server-fixtures.ts";

const BLOCK_BYTES = 8192;
const CONFLICT = { outcome: "conflict" };

async function collectKeys(pages: AsyncIterable<Page>) {
  const allPages = await Array.fromAsync(pages);
  return {
    intact: allPages.flatMap(({ entries }) => entries.map(({ key }) => key)),
    damaged: allPages.flatMap(({ damaged = [] }) => damaged.map(({ key }) => key)),
  };
}

describe.runIf(isPostgresAvailable)("damage in PostgreSQL", () => {
  let server: PostgresServer;
  beforeAll(async () => void (server = await startPostgres()));
  afterAll(() => server.stop());

  /** `relation` is an SQL expression for the relation's oid. */
  async function flipBitInBlock(relation: string, blockNumber: number): Promise<void> {
    const [{ path }] = await server.runSql(`SELECT pg_relation_filepath(${relation}) AS path`);
    await server.shutDown();
    const file = join(server.dataDirectory, path as string);
    const bytes = readFileSync(file);
    bytes[(blockNumber + 1) * BLOCK_BYTES - 100] ^= 1;
    writeFileSync(file, bytes);
    await server.restart();
  }

  async function createRecords(store: Store, count: number) {
    const keys = Array.from({ length: count }, (_, index) => `account/é${index}`).sort();
    const results = await Promise.all(keys.map((key) => store.put(key, "v".repeat(300), ABSENT)));
    await store.close();
    return { keys, revisions: results.map(getAcceptedRevision) };
  }

  test("a record whose key has a flipped bit is damaged, never absent, until it is replaced", async ({
    connectStore,
  }) => {
    const store = await connectStore(server.url, { cluster: "key" });
    const keys = ["account/b", "account/d"];
    const revisions = (await Promise.all(keys.map((key) => store.put(key, "100", ABSENT)))).map(
      getAcceptedRevision,
    );
    await server.runSql("UPDATE shardling_key.records SET key = set_byte(key, 8, get_byte(key, 8) # 1)");
    const [key] = keys;
    const [damagedRead, absentRead] = await Promise.allSettled([store.get(key), store.get("account/z")]);
    expect(damagedRead).toMatchObject({
      reason: { code: "unreadable", record: { key, revision: revisions[0] } },
    });
    expect(absentRead).toEqual({ status: "fulfilled", value: undefined });
    await expect(store.get("account/c")).rejects.toThrow(DamagedRecordError);
    expect(await store.checkIntegrity()).toEqual(
      keys.map(() => expect.stringContaining("does not match its key")),
    );

    expect(await store.put(key, "0", ABSENT)).toEqual(CONFLICT);
    expect(await store.remove(key, ABSENT)).toEqual(CONFLICT);
    const otherPut = { kind: "put", key: "other", value: "", expected: ABSENT } as const;
    expect(await store.commit([otherPut, { kind: "check", key, expected: ABSENT }])).toEqual(CONFLICT);

    const aliasedCommit = await store.commit([
      { kind: "put", key, value: "lost", expected: revisions[0] },
      { kind: "remove", key: "account/c", expected: revisions[0] },
    ]);
    expect(aliasedCommit).toMatchObject({ outcome: "unknown", cause: { code: "unreadable" } });

    const repair = await store.commit([
      { kind: "put", key, value: "restored", expected: revisions[0] },
      { kind: "remove", key: keys[1], expected: revisions[1] },
    ]);
    expect(repair.outcome).toBe("accepted");
    expect(await collectKeys(store.readSnapshot(ALL_KEYS))).toEqual({ intact: [key], damaged: [] });
    expect(await store.checkIntegrity()).toEqual([]);
  });

  test("a corrupt heap block damages its keys only, in reads, writes, listings and snapshots", async ({
    connectStore,
  }) => {
    const { keys, revisions } = await createRecords(await connectStore(server.url, { cluster: "heap" }), 80);
    const rows = await server.runSql(`SELECT convert_from(key, 'UTF8') AS key FROM shardling_heap.records
      WHERE ctid >= '(1,0)' AND ctid < '(2,0)' ORDER BY key`);
    const damaged = rows.map(({ key }) => key as string);
    expect(damaged.length).toBeGreaterThan(8);
    await flipBitInBlock("'shardling_heap.records'", 1);
    const store = await connectStore(server.url, { cluster: "heap" });

    const reads = await Promise.all(keys.map((key) => store.get(key).catch((error: unknown) => error)));
    expect(reads).toMatchObject(
      keys.map((key, index) =>
        damaged.includes(key)
          ? {
              code: "unreadable",
              record: { key, reason: expect.stringContaining("invalid page in block 1") },
            }
          : { revision: revisions[index] },
      ),
    );
    const writes = await Promise.all(keys.map((key, index) => store.put(key, "new", revisions[index])));
    expect(writes).toMatchObject(
      keys.map((key) =>
        damaged.includes(key)
          ? { outcome: "unknown", cause: { code: "unreadable" } }
          : { outcome: "accepted" },
      ),
    );
    const expectedKeys = { intact: keys.filter((key) => !damaged.includes(key)), damaged };
    expect(await collectKeys(listPages(store, "account/"))).toEqual(expectedKeys);
    expect(await collectKeys(store.readSnapshot(ALL_KEYS))).toEqual(expectedKeys);
    expect(await store.checkIntegrity()).toEqual([expect.stringContaining("invalid page in block 1")]);
  });

  test("a corrupt TOAST block damages the key whose value it holds", async ({ connectStore }) => {
    const writer = await connectStore(server.url, { cluster: "toast" });
    for (const key of ["a", "b", "c"])
      getAcceptedRevision(
        await writer.put(key, randomBytes(key === "b" ? 20_000 : 10).toString("base64"), ABSENT),
      );
    await flipBitInBlock(
      "(SELECT reltoastrelid FROM pg_class WHERE oid = 'shardling_toast.records'::regclass)",
      1,
    );
    const store = await connectStore(server.url, { cluster: "toast" });
    expect(await Promise.allSettled(["a", "b", "c"].map((key) => store.get(key)))).toMatchObject([
      { status: "fulfilled" },
      { reason: { record: { key: "b" } } },
      { status: "fulfilled" },
    ]);
    expect(await collectKeys(store.readSnapshot(ALL_KEYS))).toEqual({ intact: ["a", "c"], damaged: ["b"] });
    expect(await store.checkIntegrity()).toEqual([expect.stringContaining("invalid page in block 1")]);
  });

  test.for([1, 2])(
    "corrupt index block %i makes no key absent, and fails a snapshot",
    async (blockNumber, { connectStore }) => {
      const cluster = `index${blockNumber}`;
      const { keys } = await createRecords(await connectStore(server.url, { cluster }), 600);
      await flipBitInBlock(`'shardling_${cluster}.records_pkey'`, blockNumber);
      const store = await connectStore(server.url, { cluster });
      const readOutcome = (key: string) =>
        store.get(key).then(
          (stored) => (stored ? "intact" : "absent"),
          (error: unknown) => (error instanceof DamagedRecordError ? "damaged" : error),
        );
      const sampledKeys = keys.filter((_, index) => index % 20 === 0);
      expect(new Set(await Promise.all(sampledKeys.map(readOutcome)))).toEqual(
        new Set(["intact", "damaged"]),
      );
      await expect(collectKeys(store.readSnapshot(ALL_KEYS))).rejects.toMatchObject({ code: "unreadable" });
      expect(await store.checkIntegrity()).toEqual([
        expect.stringContaining(`invalid page in block ${blockNumber}`),
      ]);
    },
  );

  test("a row that its index has lost is damaged, and the integrity check names it", async ({
    connectStore,
  }) => {
    const store = await connectStore(server.url, { cluster: "lost" });
    getAcceptedRevision(await store.put("first", "v", ABSENT));
    const [{ path }] = await server.runSql(
      "SELECT pg_relation_filepath('shardling_lost.records_pkey') AS path",
    );
    const indexFile = join(server.dataDirectory, path as string);
    await server.runSql("CHECKPOINT");
    const staleIndex = readFileSync(indexFile);
    getAcceptedRevision(await store.put("second", "v", ABSENT));
    await server.shutDown();
    writeFileSync(indexFile, staleIndex);
    await server.restart();
    const reopened = await connectStore(server.url, { cluster: "lost" });
    await expect(reopened.get("second")).rejects.toThrow(DamagedRecordError);
    expect(await reopened.checkIntegrity()).toEqual([expect.stringMatching(/key second, .* records_pkey/)]);
  });
});
