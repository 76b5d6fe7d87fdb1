import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, vi } from "vitest";
import { openStore } from "../../../../store/open-store.ts";
import { ABSENT, listAll } from "../../../../store/store.ts";
import { defineAdapterContractTests } from "../../../store/contract/adapter-contract.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { createStoreDirectory } from "../../../store/test-store.ts";
import { isPostgresAvailable, type PostgresServer, startPostgres } from "../../../support/postgres.ts";
import { TickClock } from "../../../support/tick-clock.ts";
import { test } from "../server-fixtures.ts";

const POLL_OPTIONS = { timeout: 20_000 };
const createRange = (count: number) => Array.from({ length: count }, (_, index) => index);

describe.runIf(isPostgresAvailable)("PostgreSQL", () => {
  let server: PostgresServer;
  beforeAll(async () => void (server = await startPostgres()));
  afterAll(() => server.stop());
  const createUrl = (credentials: string) => server.url.replace(/(?<=\/\/).*(?=@)/, credentials);

  describe("contract", () =>
    defineAdapterContractTests(() => server.url, { tickRuntime: new TickClock().runtime }));

  test("connections create the schema simultaneously", async ({ connectStore }) => {
    const stores = await Promise.all(createRange(6).map(() => connectStore(server.url, { cluster: "race" })));
    const results = await Promise.all(stores.map((store) => store.put("k", "v", ABSENT)));
    expect(results.filter(({ outcome }) => outcome === "accepted")).toHaveLength(1);
  });

  test("batches that create, change and remove the same keys in opposite orders never deadlock", async ({
    connectStore,
  }) => {
    const stores = await Promise.all(createRange(2).map(() => connectStore(server.url)));
    const keys = createRange(600).map((index) => `crossing/${index}`);
    for (const round of createRange(8)) {
      const revisionByKey = new Map(
        (await listAll(stores[0], "crossing/")).map(({ key, revision }) => [key, revision]),
      );
      const writes = [keys, keys.toReversed()].flatMap((order, storeIndex) =>
        order.map((key) =>
          revisionByKey.has(key) && (keys.indexOf(key) + round) % 3 === 0
            ? stores[storeIndex].remove(key, revisionByKey.get(key)!)
            : stores[storeIndex].put(key, "v", revisionByKey.get(key) ?? ABSENT),
        ),
      );
      const outcomes = (await Promise.all(writes)).map(({ outcome }) => outcome);
      expect(outcomes.sort()).toEqual([...keys.map(() => "accepted"), ...keys.map(() => "conflict")]);
    }
  });

  test("writes to one key in one batch take effect in the order given", async ({ connectStore }) => {
    const store = await connectStore(server.url);
    const firstRevision = getAcceptedRevision(await store.put("twice", "0", ABSENT));
    const results = await Promise.all([
      store.remove("twice", firstRevision),
      store.put("twice", "1", firstRevision),
      store.put("twice", "2", ABSENT),
      store.put("twice", "3", ABSENT),
    ]);
    expect(results.map(({ outcome }) => outcome)).toEqual(["accepted", "conflict", "accepted", "conflict"]);
    expect(await store.get("twice")).toEqual({ value: "2", revision: getAcceptedRevision(results[2]) });
  });

  test("reads and listings that are too large for 1 response are returned completely", async ({
    connectStore,
  }) => {
    const store = await connectStore(server.url);
    const keys = createRange(4).map((index) => `large/${index}`);
    const createValue = (key: string) => key.repeat(450_000);
    for (const key of keys) getAcceptedRevision(await store.put(key, createValue(key), ABSENT));
    const read = await Promise.all(
      keys.map(async (key) => (await store.get(key))?.value === createValue(key)),
    );
    expect(read).toEqual([true, true, true, true]);
    const { entries, cursor } = await store.list("large/", 10);
    expect(entries).toHaveLength(3);
    expect((await store.list("large/", 10, cursor)).entries.map(({ key }) => key)).toEqual(["large/3"]);
  });

  test("a role that only owns its schema is sufficient, and its unsafe defaults are overridden", async ({
    connectStore,
  }) => {
    await server.runSql(`CREATE ROLE app LOGIN PASSWORD 'p@ss/1'; CREATE SCHEMA shardling_own AUTHORIZATION app;
      ALTER ROLE app SET synchronous_commit = off; ALTER ROLE app SET default_transaction_isolation = serializable`);
    const store = await connectStore(createUrl("app:p%40ss%2F1"), { cluster: "own" });
    await server.runSql(`ALTER TABLE shardling_own.records ADD seen text
      DEFAULT current_setting('synchronous_commit') || ', ' || current_setting('transaction_isolation')`);
    getAcceptedRevision(await store.put("k", "v", ABSENT));
    expect(await server.runSql("SELECT seen FROM shardling_own.records")).toEqual([
      { seen: "on, read committed" },
    ]);
    await expect(openStore(createUrl("app:p%40ss%2F1"), { cluster: "other" })).rejects.toThrow(
      "permission denied",
    );
  });

  test("a wrong password never appears in an error", async () => {
    await expect(openStore(createUrl("shardling:hunter2"))).rejects.toThrow(
      /^cannot open store "postgres:..[\d.:]+\/postgres": PostgreSQL: password authentication failed for user "shardling"$/,
    );
  });

  test("a write that waits for another session's lock has an unknown outcome, and leaves no statement waiting", async ({
    connectSqlClient,
    connectStore,
  }) => {
    const store = await connectStore(server.url, { cluster: "locked" });
    const lockHolder = await connectSqlClient(server.url);
    await lockHolder.query("BEGIN; LOCK shardling_locked.records");
    expect((await store.put("k", "v", ABSENT)).outcome).toBe("unknown");
    await expect.poll(() => server.countRows("pg_locks WHERE NOT granted"), POLL_OPTIONS).toBe(0);
    await lockHolder.query("ROLLBACK");
    getAcceptedRevision(await store.put("k", "v", ABSENT));
  });

  test("a stall of the client's event loop causes no timeout", async ({ connectStore }) => {
    const store = await connectStore(server.url);
    const write = store.put("stalled", "v", ABSENT);
    await new Promise(setImmediate);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2200);
    getAcceptedRevision(await write);
  });

  test("a paused server gives every queued write an unknown outcome, and does not block close", async ({
    clock,
    connectStore,
    resources,
  }) => {
    const [store, otherStore] = await Promise.all(createRange(2).map(() => connectStore(server.url)));
    const revision = getAcceptedRevision(await store.put("frozen/k", "v", ABSENT));
    await otherStore.get("frozen/k");
    server.pause();
    resources.defer(() => server.resume());
    const [read, results] = await clock.runWithTickMs(10, () =>
      Promise.all([
        store.get("frozen/k").catch((error) => error.code),
        Promise.all(createRange(5000).map((index) => store.put(`frozen/${index}`, "v", ABSENT))),
      ]),
    );
    expect(new Set(results.map((result) => (result as { cause: unknown }).cause)).size).toBe(1);
    expect([results[0], read]).toMatchObject([{ outcome: "unknown", cause: { code: "timeout" } }, "timeout"]);
    await otherStore.close();
    server.resume();
    await expect.poll(() => store.get("frozen/k"), POLL_OPTIONS).toEqual({ value: "v", revision });
  });

  test("a crash of the server loses no data or watch, and repeats no revision", async ({ connectStore }) => {
    const store = await connectStore(server.url, { cluster: "crash" });
    const onChange = vi.fn();
    store.watch("k", onChange);
    const keptRevision = getAcceptedRevision(await store.put("kept", "v", ABSENT));
    const removedRevision = getAcceptedRevision(await store.put("k", "v", ABSENT));
    getAcceptedRevision(await store.remove("k", removedRevision));
    await server.kill();
    expect((await store.put("lost", "v", ABSENT)).outcome).toBe("unknown");
    await expect(store.get("kept")).rejects.toThrow("PostgreSQL");
    await server.restart();
    expect(await store.get("kept")).toEqual({ value: "v", revision: keptRevision });
    onChange.mockClear();
    expect(getAcceptedRevision(await store.put("k", "v", ABSENT))).toBeGreaterThan(removedRevision);
    await expect.poll(() => onChange, POLL_OPTIONS).toHaveBeenCalled();
  });

  test("TLS is used when the URL requires it, and the certificate is verified", async ({ connectStore }) => {
    await expect(openStore(`${server.url}?sslmode=require`)).rejects.toThrow("does not support SSL");
    const directory = createStoreDirectory();
    const request =
      "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key -out server.crt";
    const names = "-subj /CN=shardling -addext subjectAltName=IP:127.0.0.1";
    execFileSync("openssl", `${request} ${names}`.split(" "), { cwd: directory, stdio: "pipe" });
    const [cert, key] = ["server.crt", "server.key"].map((name) => join(directory, name));
    server.write("server.crt", readFileSync(cert, "utf8"));
    server.write("server.key", readFileSync(key, "utf8"));
    const hbaPath = server.write("certificates.conf", "hostssl all all 127.0.0.1/32 cert");
    await server.restartCleanly(["ssl=on", "ssl_ca_file=server.crt", `hba_file=${hbaPath}`]);

    const url = `${createUrl("shardling")}?sslcert=${cert}&sslkey=${key}`;
    getAcceptedRevision(await (await connectStore(`${url}&sslrootcert=${cert}`)).put("tls", "v", ABSENT));
    expect((await (await connectStore(`${url}&sslmode=no-verify`)).get("tls"))?.value).toBe("v");
    await expect(openStore(`${url}&sslmode=require`)).rejects.toThrow("self-signed certificate");
    await expect(openStore(`${url}&sslmode=disable`)).rejects.toThrow("no encryption");
  });

  test("a server that does not sync, or is a standby, is rejected, also by a store that was open", async ({
    connectStore,
  }) => {
    await server.restartCleanly();
    const store = await connectStore(server.url);
    await server.restartCleanly(["fsync=off"]);
    await expect(openStore(server.url)).rejects.toThrow("fsync = off");
    expect((await store.put("unsynced", "v", ABSENT)).outcome).toBe("unknown");
    server.write("standby.signal", "");
    await server.restart();
    await expect(openStore(server.url)).rejects.toThrow("standby");
    await expect(store.get("k")).rejects.toThrow("standby");
  });
});
