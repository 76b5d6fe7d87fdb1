import { afterAll, beforeAll, describe, expect, vi } from "vitest";
import { ABSENT, ALL_KEYS } from "../../../../store/store.ts";
import { defineAdapterContractTests } from "../../../store/contract/adapter-contract.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { hasPgBouncer, type PgBouncer, startPgBouncer } from "../../../support/pgbouncer.ts";
import { isPostgresAvailable, type PostgresServer, startPostgres } from "../../../support/postgres.ts";
import { TickClock } from "../../../support/tick-clock.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { test } from "../server-fixtures.ts";

/** PgBouncer itself sets `application_name` for each client. */
const SESSION_STATE = `SELECT pg_backend_pid() AS pid,
  ARRAY(SELECT name || '=' || setting FROM pg_settings WHERE source = 'session' AND name <> 'application_name') AS settings,
  ARRAY(SELECT pg_listening_channels()) AS channels,
  ARRAY(SELECT name FROM pg_prepared_statements) AS statements,
  ARRAY(SELECT objid::text FROM pg_locks WHERE locktype = 'advisory') AS locks`;

describe.runIf(isPostgresAvailable && hasPgBouncer())(
  "PostgreSQL behind PgBouncer in transaction mode",
  () => {
    let server: PostgresServer;
    let pooler: PgBouncer;
    beforeAll(async () => {
      server = await startPostgres();
      await server.runSql(`ALTER ROLE shardling SET synchronous_commit = off;
      ALTER ROLE shardling SET default_transaction_isolation = serializable`);
      pooler = await startPgBouncer(server, 4);
    });
    afterAll(async () => {
      await pooler.stop();
      await server.stop();
    });

    describe("contract", () =>
      defineAdapterContractTests(() => pooler.url, { tickRuntime: new TickClock().runtime }));

    test("no operation leaves session state for the next client of the backend", async ({
      connectSqlClient,
      connectStore,
      resources,
    }) => {
      const { url, stop } = await startPgBouncer(server, 1);
      resources.defer(stop);
      const otherClient = await connectSqlClient(url);
      const [{ pid }] = (await otherClient.query(SESSION_STATE)).rows;
      const store = await connectStore(url, { cluster: "leak" });
      const onChange = vi.fn();
      store.watch("a", onChange);
      getAcceptedRevision(await store.put("a", "1", ABSENT));
      await store.commit(["b", "c"].map((key) => ({ kind: "put", key, value: "1", expected: ABSENT })));
      await Promise.all([store.get("a"), store.list(ALL_KEYS, 10), store.checkIntegrity()]);
      await Array.fromAsync(store.readSnapshot(ALL_KEYS));
      await waitUntil(() => onChange.mock.calls.length > 0);
      expect((await otherClient.query(SESSION_STATE)).rows).toEqual([
        { pid, settings: [], channels: [], statements: [], locks: [] },
      ]);
    });

    test("a backend that is new to the client commits synchronously, at READ COMMITTED", async ({
      connectSqlClient,
      connectStore,
      resources,
    }) => {
      const { url, stop } = await startPgBouncer(server, 1);
      resources.defer(stop);
      const store = await connectStore(url, { cluster: "fresh" });
      // A deferred trigger sees the settings that are in effect at the commit.
      await server.runSql(`CREATE TABLE observed (synchronous_commit text, isolation text);
      CREATE FUNCTION observe() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO observed VALUES (current_setting('synchronous_commit'), current_setting('transaction_isolation'));
        RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER observe AFTER INSERT ON shardling_fresh.records INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION observe()`);
      getAcceptedRevision(await store.put("first", "1", ABSENT));
      await (await connectSqlClient(url)).query("DISCARD ALL");
      getAcceptedRevision(await store.put("second", "1", ABSENT));
      const expectedRow = { synchronous_commit: "on", isolation: "read committed" };
      expect(await server.runSql("SELECT * FROM observed")).toEqual([expectedRow, expectedRow]);
    });
  },
);
