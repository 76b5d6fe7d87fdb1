/** Opening a schema that release 0.1 created, and may still be using. */
import { readFileSync } from "node:fs";
import type { Client } from "pg";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { openStore } from "../../../../store/open-store.ts";
import { DamagedRecordError } from "../../../../store/store.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { trackSettlement } from "../../../support/outcomes.ts";
import { isPostgresAvailable, type PostgresServer, startPostgres } from "../../../support/postgres.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { test } from "../server-fixtures.ts";

const FORMAT_1_SCHEMA = readFileSync(
  new URL("../../../support/postgres-format-1.sql", import.meta.url),
  "utf8",
);
const INDEX_BUILDS = "pg_stat_progress_create_index WHERE phase = 'waiting for old snapshots'";

describe.runIf(isPostgresAvailable)("upgrading the PostgreSQL schema of release 0.1", () => {
  let server: PostgresServer;
  beforeAll(async () => void (server = await startPostgres()));
  afterAll(() => server.stop());
  const waitForRow = (source: string) => waitUntil(() => server.countRows(source));

  /** Returns a function that writes as release 0.1 does: by a prepared statement, with its lock timeout. */
  async function createFormat1Schema(client: Client, cluster: string) {
    await server.runSql(FORMAT_1_SCHEMA.replaceAll("CLUSTER", cluster));
    await client.query("SET lock_timeout = 1500");
    return async (key: string, expected: number): Promise<number | null> => {
      const text = `SELECT shardling_${cluster}.write_v1($1, $2, $3) AS results`;
      const { rows } = await client.query({ name: "write", text, values: [[key], ["{}"], [expected]] });
      return rows[0].results[0];
    };
  }

  /** An index build waits for this transaction's snapshot. */
  async function holdSnapshot(client: Client) {
    await client.query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    return () => client.query("ROLLBACK");
  }

  async function expectValidIndexes(cluster: string): Promise<void> {
    const indexes = `SELECT indisvalid FROM pg_index WHERE indrelid = 'shardling_${cluster}.records'::regclass`;
    expect(await server.runSql(indexes)).toEqual([{ indisvalid: true }, { indisvalid: true }]);
  }

  test("racing processes upgrade it, and a row gets its key hash when it is rewritten", async ({
    connectSqlClient,
    connectStore,
  }) => {
    const writeFormat1 = await createFormat1Schema(await connectSqlClient(server.url), "race");
    const revision = (await writeFormat1("b", 0))!;
    const [store] = await Promise.all(
      [0, 1, 2, 3, 4].map(() => connectStore(server.url, { cluster: "race" })),
    );
    await expectValidIndexes("race");
    expect(await store.adapter.get("b")).toEqual({ value: "{}", revision });
    expect(await store.checkIntegrity()).toEqual([]);
    expect(getAcceptedRevision(await store.put("b", "v", revision))).toBeGreaterThan(revision);
    await server.runSql("UPDATE shardling_race.records SET key = 'c'");
    await expect(store.get("b")).rejects.toThrow(DamagedRecordError);
  });

  test("release 0.1 keeps writing while the upgrade waits for a lock, builds the index, and afterwards", async ({
    connectSqlClient,
    connectStore,
  }) => {
    const writeFormat1 = await createFormat1Schema(await connectSqlClient(server.url), "live");
    const revisions = [await writeFormat1("k", 0)];
    const updateFormat1 = async () => revisions.push(await writeFormat1("k", revisions.at(-1)!));
    const releaseSnapshot = await holdSnapshot(await connectSqlClient(server.url));
    const lockHolder = await connectSqlClient(server.url);
    await lockHolder.query("BEGIN; LOCK shardling_live.records IN ACCESS SHARE MODE");
    const opening = trackSettlement(connectStore(server.url, { cluster: "live" }));
    await waitForRow("pg_locks WHERE NOT granted AND mode = 'AccessExclusiveLock'");
    await updateFormat1();
    await lockHolder.query("ROLLBACK");
    await waitForRow(INDEX_BUILDS);
    await updateFormat1();
    expect(opening.isSettled).toBe(false);
    await releaseSnapshot();
    const store = await opening;
    await updateFormat1();
    revisions.push(await writeFormat1("created", 0));
    expect(revisions).toEqual([1, 2, 3, 4, 5]);
    expect((await store.adapter.get("k"))?.revision).toBe(4);
  });

  test.for(["client", "backend"])(
    "an upgrade whose %s was terminated during the index build is completed",
    async (cluster, { connectSqlClient, connectStore, createPostgresProxy }) => {
      await createFormat1Schema(await connectSqlClient(server.url), cluster);
      const releaseSnapshot = await holdSnapshot(await connectSqlClient(server.url));
      const { proxy, url: proxyUrl } = await createPostgresProxy(server);
      const firstAttempt = openStore(proxyUrl, { cluster }).catch((error: unknown) => error);
      await waitForRow(INDEX_BUILDS);
      if (cluster === "client") proxy.disconnect();
      else await server.runSql(`SELECT pg_terminate_backend(pid) FROM ${INDEX_BUILDS}`);
      expect(await firstAttempt).toMatchObject({ code: "unavailable" });
      await Promise.all([connectStore(server.url, { cluster }), releaseSnapshot()]);
      await expectValidIndexes(cluster);
    },
  );
});
