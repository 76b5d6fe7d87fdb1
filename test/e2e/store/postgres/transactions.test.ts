/** The locking of commits and the lifetime of snapshots, beyond the store contract. */
import { afterAll, beforeAll, describe, expect } from "vitest";
import { createPutStep, encodePlan, planCommits } from "../../../../store/postgres/commit-steps.ts";
import { ABSENT, ALL_KEYS, CONFLICT, listAll, type Operation, type Store } from "../../../../store/store.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { isPostgresAvailable, type PostgresServer, startPostgres } from "../../../support/postgres.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { test } from "../server-fixtures.ts";

const IDLE_SNAPSHOTS = "pg_stat_activity WHERE state = 'idle in transaction' AND query LIKE '%list_v2%'";
const createPut = (key: string, expected = ABSENT): Operation => ({ kind: "put", key, value: "v", expected });

describe.runIf(isPostgresAvailable)("PostgreSQL transactions", () => {
  let server: PostgresServer;
  beforeAll(async () => void (server = await startPostgres()));
  afterAll(() => server.stop());

  /** Returns a snapshot whose first page has been read. */
  async function startSnapshot(store: Store) {
    await Promise.all(Array.from({ length: 1500 }, (_, index) => store.put(`${index}`, "v", ABSENT)));
    const pages = store.readSnapshot(ALL_KEYS)[Symbol.asyncIterator]();
    expect((await pages.next()).value.entries).toHaveLength(1000);
    return pages;
  }

  test("a put waits for a commit that has checked that its key is absent", async ({
    connectSqlClient,
    connectStore,
  }) => {
    const [firstStore, secondStore] = await Promise.all(
      [0, 1].map(() => connectStore(server.url, { cluster: "absent" })),
    );
    const revision = getAcceptedRevision(await firstStore.put("z", "v", ABSENT));
    getAcceptedRevision(await secondStore.put("connected", "v", ABSENT));
    const blocker = await connectSqlClient(server.url);
    await blocker.query("BEGIN; SELECT FROM shardling_absent.records WHERE key = 'z' FOR UPDATE");
    const countWaiting = async () => (await blocker.query("SELECT FROM pg_locks WHERE NOT granted")).rowCount;
    const commit = firstStore.commit([
      { kind: "check", key: "a", expected: ABSENT },
      createPut("z", revision),
    ]);
    await waitUntil(async () => (await countWaiting()) === 1);
    const put = secondStore.put("a", "v", ABSENT);
    await waitUntil(async () => (await countWaiting()) === 2);
    await blocker.query("ROLLBACK");
    expect([(await commit).outcome, (await put).outcome]).toEqual(["accepted", "accepted"]);
  });

  test("batches that mix puts and multi-key commits over the same keys never deadlock", async ({
    connectStore,
  }) => {
    const stores = await Promise.all([0, 1, 2].map(() => connectStore(server.url, { cluster: "mixed" })));
    const keys = Array.from({ length: 60 }, (_, index) => `k/${index}`);
    for (let round = 0; round < 10; round++) {
      const revisions = new Map((await listAll(stores[0], "k/")).map(({ key, revision }) => [key, revision]));
      const createOperation = (index: number): Operation => {
        const key = keys[index % keys.length];
        const expected = revisions.get(key) ?? ABSENT;
        const kind = (["put", "remove", "check"] as const)[(index + round) % 3];
        return kind === "put" ? createPut(key, expected) : { kind, key, expected };
      };
      const results = stores.flatMap((store, storeIndex) =>
        Array.from({ length: 20 }, (_, index) => {
          const start = index * 7 + storeIndex * 13;
          return store.commit((index % 2 ? [start] : [start + 31, start, start + 8]).map(createOperation));
        }),
      );
      const outcomes = (await Promise.all(results)).map(({ outcome }) => outcome);
      expect(new Set(outcomes)).toEqual(new Set(["accepted", "conflict"]));
    }
  });

  test("a batch of only updates gives each its own result, in submission order", async ({ connectStore }) => {
    const store = await connectStore(server.url, { cluster: "bulk" });
    const keys = ["a", "b", "c", "d"];
    const [a, b, c, d] = (await Promise.all(keys.map((key) => store.put(key, "old", ABSENT)))).map(
      getAcceptedRevision,
    );
    await server.runSql("UPDATE shardling_bulk.records SET key = 'e' WHERE key = 'd'");
    const updates = [
      ["d", d],
      ["b", b],
      ["a", a],
      ["a", a],
      ["c", b],
      ["absent", c],
    ] as const;
    const results = await Promise.all(
      updates.map(([key, expected], index) => store.put(key, `${index}`, expected)),
    );
    expect(results.slice(3)).toEqual(Array(3).fill({ outcome: "conflict" }));
    expect(await Promise.all(keys.map((key) => store.get(key)))).toEqual([
      { value: "2", revision: getAcceptedRevision(results[2]) },
      { value: "1", revision: getAcceptedRevision(results[1]) },
      { value: "old", revision: c },
      { value: "0", revision: getAcceptedRevision(results[0]) },
    ]);
  });

  test("a batch of only updates locks its keys in ascending order, not in heap order", async ({
    connectSqlClient,
    connectStore,
  }) => {
    const store = await connectStore(server.url, { cluster: "order" });
    const keys = ["e", "d", "c", "b", "a"];
    const revisions: number[] = [];
    for (const key of keys) revisions.push(getAcceptedRevision(await store.put(key, "old", ABSENT)));
    const blocker = await connectSqlClient(server.url);
    await blocker.query("BEGIN; SELECT FROM shardling_order.records WHERE key = 'c' FOR UPDATE");
    const results = Promise.all(keys.map((key, index) => store.put(key, "new", revisions[index])));
    await waitUntil(async () => (await blocker.query("SELECT FROM pg_locks WHERE NOT granted")).rowCount);
    const { rows } = await blocker.query(
      "SELECT encode(key, 'escape') AS key FROM shardling_order.records ORDER BY 1 FOR UPDATE SKIP LOCKED",
    );
    await blocker.query("ROLLBACK");
    expect(rows.map(({ key }) => key)).toEqual(["c", "d", "e"]);
    (await results).forEach(getAcceptedRevision);
  });

  test("a batch that mixes runs of updates with other writes gives each its own result", async ({
    connectStore,
  }) => {
    const store = await connectStore(server.url, { cluster: "runs" });
    await server.runSql(`SELECT setval('shardling_runs.revisions', ${2 ** 52 + 2 ** 31})`);
    const keys = "abcefghijk".split("");
    const { revisions } = await store.putGroup({ keys, values: keys, expected: keys.map(() => ABSENT) });
    const getRevision = (key: string) => revisions[keys.indexOf(key)] ?? ABSENT;
    // "d" is new, "f" is stale, "i" occurs twice, and the commit locks "h".
    const putKeys = "kjiigfedcba".split("");
    const [commit, group] = await Promise.all([
      store.commit([createPut("h", getRevision("h")), createPut("z")]),
      store.putGroup({
        keys: putKeys,
        values: putKeys.map((_, index) => `${index}`),
        expected: putKeys.map((key) => getRevision(key === "f" ? "a" : key)),
      }),
    ]);
    expect(commit.outcome).toBe("accepted");
    expect([group.revisions[3], group.revisions[5]]).toEqual([CONFLICT, CONFLICT]);
    const expected = putKeys.map((_, index) => ({ value: `${index}`, revision: group.revisions[index] }));
    expect(await Promise.all(putKeys.map((key) => store.get(key)))).toEqual(
      expected.with(3, expected[2]).with(5, { value: "f", revision: getRevision("f") }),
    );
  });

  test("keys that were updated together get no revision twice", async ({ connectStore }) => {
    const store = await connectStore(server.url, { cluster: "shared" });
    const keys = "abcd".split("");
    const history: (readonly number[])[] = [keys.map(() => ABSENT)];
    while (history.length < 4)
      history.push((await store.putGroup({ keys, values: keys, expected: history.at(-1)! })).revisions);
    for (const index of keys.keys())
      expect(new Set(history.map((revisions) => revisions[index])).size).toBe(4);
    const stale = await store.putGroup({ keys, values: keys, expected: history[2] });
    expect(stale.revisions).toEqual(keys.map(() => CONFLICT));
  });

  test("a bulk update looks up each key in turn, even in a table that the planner knows to be tiny", async ({
    connectSqlClient,
    connectStore,
  }) => {
    const store = await connectStore(server.url, { cluster: "plan" });
    getAcceptedRevision(await store.put("a", "v", ABSENT));
    const client = await connectSqlClient(server.url);
    await client.query(`ANALYZE shardling_plan.records; LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0;
      SET auto_explain.log_nested_statements = on; SET auto_explain.log_level = notice`);
    const plans: string[] = [];
    client.on("notice", ({ message }) => plans.push(message!));
    const steps = "abc".split("").map((key) => createPutStep(key, "new", 1));
    await client.query(encodePlan("shardling_plan", planCommits(steps)));
    expect(plans.find((plan) => plan.includes("AS steps"))).toMatch(
      /Nested Loop.*ProjectSet.*Index Scan using records_pkey.*Index Cond/s,
    );
  });

  test("updates are heap-only, so they write to neither index", async ({ connectStore }) => {
    const store = await connectStore(server.url, { cluster: "hot" });
    let revisions = Array<number>(5).fill(ABSENT);
    for (let round = 0; round <= 3; round++)
      revisions = (
        await Promise.all(revisions.map((expected, index) => store.put(`${index}`, `${round}`, expected)))
      ).map(getAcceptedRevision);
    for (const [index, expected] of revisions.entries())
      getAcceptedRevision(await store.put(`${index}`, "last", expected));
    await store.close();
    const statistics =
      "SELECT n_tup_upd, n_tup_hot_upd FROM pg_stat_user_tables WHERE relid = 'shardling_hot.records'::regclass";
    await expect
      .poll(() => server.runSql(statistics), { timeout: 20_000 })
      .toEqual([{ n_tup_upd: "20", n_tup_hot_upd: "20" }]);
  });

  test("a snapshot is exempt from the role's idle timeout", async ({ connectStore }) => {
    await server.runSql(`CREATE ROLE limited LOGIN SUPERUSER PASSWORD '${server.password}';
      ALTER ROLE limited SET idle_in_transaction_session_timeout = 200`);
    const pages = await startSnapshot(
      await connectStore(server.url.replace("//shardling", "//limited"), { cluster: "idle" }),
    );
    await waitUntil(() => server.countRows(`${IDLE_SNAPSHOTS} AND state_change < now() - interval '400 ms'`));
    expect((await pages.next()).value.entries).toHaveLength(500);
    expect((await pages.next()).done).toBe(true);
  });

  test("a snapshot whose connection is lost throws", async ({ connectStore }) => {
    const pages = await startSnapshot(await connectStore(server.url, { cluster: "lost" }));
    await server.runSql(`SELECT pg_terminate_backend(pid, 20000) FROM ${IDLE_SNAPSHOTS}`);
    await expect(pages.next()).rejects.toThrow("PostgreSQL");
  });

  test.for(["return", "close"])("a snapshot's transaction ends on %s", async (action, { connectStore }) => {
    const store = await connectStore(server.url, { cluster: action });
    const pages = await startSnapshot(store);
    expect(await server.countRows(IDLE_SNAPSHOTS)).toBe(1);
    await (action === "return" ? pages.return!() : store.close());
    await waitUntil(async () => (await server.countRows(IDLE_SNAPSHOTS)) === 0);
  });
});
