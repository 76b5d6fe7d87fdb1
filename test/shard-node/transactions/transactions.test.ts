import { describe, expect, test } from "vitest";
import {
  defineEntity,
  defineTransaction,
  DuplicateKeyError,
  type Middleware,
} from "../../../entity/index.ts";
import { createTestCluster, type TestCluster, type TestClusterOptions } from "../../../testing/index.ts";
import { createArray } from "../../support/create-array.ts";
import { account, InsufficientFunds, script, type Step, transfer } from "./bank.ts";

const readCents = ({ client }: TestCluster, ids: string[]) =>
  Promise.all(ids.map((id) => client.entity(account, id).getCents()));
const FAILING_STEP: Step = ["z", "withdraw", 1000];

// With 3 nodes, most participants are remote.
describe.each([1, 3])("with %i nodes", (nodeCount) => {
  const startCluster = (definitions: object = {}, options: Partial<TestClusterOptions> = {}) =>
    createTestCluster({
      entities: { account, transfer, script, ...definitions },
      nodeCount,
      onEvent() {},
      ...options,
    });

  test("a transaction commits all changes, and a declared error undoes all", async () => {
    await using cluster = await startCluster();
    expect(await cluster.client.runTransaction(transfer, { from: "a", to: "b", cents: 30 })).toBe(130);
    const error = await cluster.client
      .runTransaction(transfer, { from: "a", to: "c", cents: 71 })
      .catch((thrown) => thrown);
    expect(InsufficientFunds.is(error) && [error.cause.missing, error.applied]).toEqual([1, "no"]);
    await cluster.restart();
    expect(await readCents(cluster, ["a", "b"])).toEqual([70, 130]);
    expect(await cluster.client.entity(account, "c").getState()).toMatchObject({ cents: 100, exists: false });
  });

  test("an entity that is declared twice is 1 participant", async () => {
    await using cluster = await startCluster();
    expect(await cluster.client.runTransaction(transfer, { from: "a", to: "a", cents: 30 })).toBe(130);
    expect(await readCents(cluster, ["a"])).toEqual([100]);
  });

  test("concurrent transfers in both directions and plain commands keep the total", async () => {
    await using cluster = await startCluster();
    const { client } = cluster;
    const ids = createArray(6, String);
    const calls = createArray(300, (index) => {
      const input = {
        from: ids[index % 6]!,
        to: ids[(index * 7 + (index >> 3)) % 6]!,
        cents: 1 + (index % 90),
      };
      if (index % 10 === 0) return client.entity(account, input.from).deposit(1);
      const options = index % 2 ? { idempotencyKey: `key${index}` } : {};
      return client
        .runTransaction(transfer, input, options)
        .catch((error) => expect(error).toBeInstanceOf(InsufficientFunds));
    });
    await Promise.all(calls);
    await cluster.restart();
    const cents = await readCents(cluster, ids);
    expect([cents.reduce((a, b) => a + b), cents.some((value) => value < 0)]).toEqual([630, false]);
  });

  test("an idempotency key applies a transaction once, and is scoped to its name", async () => {
    await using cluster = await startCluster();
    const input = { from: "a", to: "b", cents: 1 };
    const runTransaction = (idempotencyKey: string, cents = 1) =>
      cluster.client.runTransaction(transfer, { ...input, cents }, { idempotencyKey });
    expect(await Promise.all([runTransaction("k"), runTransaction("k"), runTransaction("k")])).toEqual([
      101, 101, 101,
    ]);
    await cluster.restart();
    expect(await runTransaction("k")).toBe(101);
    await expect(runTransaction("k", 2)).rejects.toMatchObject({ code: "invalid_input" });
    expect(await cluster.client.runTransaction(script, [["b", "getCents"]], { idempotencyKey: "k" })).toEqual(
      [101],
    );
  });

  test("a transient error does not occupy the idempotency key", async () => {
    await using cluster = await startCluster();
    const runTransaction = (steps: Step[]) =>
      cluster.client.runTransaction(script, steps, { idempotencyKey: "k" });
    await expect(
      runTransaction([
        ["a", "deposit", 1],
        ["b", "failTransiently"],
      ]),
    ).rejects.toMatchObject({ code: "unavailable", applied: "no" });
    expect(await runTransaction([["a", "deposit", 2]])).toEqual([102]);
  });

  test("collections, indexes, timers, sends and events commit with the transaction, or not at all", async () => {
    const events: unknown[] = [];
    await using cluster = await startCluster({}, { onEvent: ({ event }) => void events.push(event) });
    const { client } = cluster;
    const steps: Step[] = [
      ["a", "record", "line"],
      ["b", "deposit", 1],
      ["b", "deposit", 1],
      ["c", "startEffects", "c"],
      ["a", "getHistory"],
    ];
    const readEffects = async () => {
      await cluster.advance(2000);
      const queryIds = async (key: number) =>
        (await client.queryIndex(account, "byCents", { key })).items.map(({ id }) => id);
      return [
        await client.entity(account, "a").getHistory(),
        [await queryIds(101), await queryIds(102)],
        (await client.entity(account, "c").getState()).notes,
        events,
      ];
    };
    await expect(client.runTransaction(script, [...steps, FAILING_STEP])).rejects.toThrow(InsufficientFunds);
    expect(await readEffects()).toEqual([[], [[], []], [], []]);
    expect((await client.runTransaction(script, steps)).at(-1)).toEqual(["line"]);
    expect(await readEffects()).toEqual([["line"], [[], ["b"]], ["send", "timer"], ["event"]]);
  });

  test("a transaction reads and extends collections that have pages, with changes that exceed 1 frame part", async () => {
    await using cluster = await startCluster();
    const ids = ["a", "b", "c", "d"];
    const line = '😀"'.repeat(8000);
    const grow = defineTransaction({
      name: "grow",
      entities: (_input: undefined, entity) => ({ accounts: ids.map((id) => entity(account, id)) }),
      async run({ accounts }) {
        for (const item of accounts) for (let index = 0; index < 12; index++) await item.record(line);
        return Promise.all(accounts.map((item) => item.countIntactLines(line)));
      },
    });
    await cluster.restart({ entities: [account, grow] });
    expect(await cluster.client.runTransaction(grow)).toEqual([12, 12, 12, 12]);
    expect(await cluster.client.runTransaction(grow)).toEqual([24, 24, 24, 24]);
    expect(await cluster.client.entity(account, "d").countIntactLines(line)).toBe(24);
  });

  test("a unique key passes from 1 participant to another, and is never held twice", async () => {
    await using cluster = await startCluster();
    const { client } = cluster;
    const runTransaction = (...steps: Step[]) => client.runTransaction(script, steps);
    await client.entity(account, "a").setSeat("14C");
    await expect(runTransaction(["b", "setSeat", "14C"], ["a", "setSeat"])).rejects.toThrow(
      DuplicateKeyError,
    );
    await expect(runTransaction(["b", "setSeat", "1A"], ["c", "setSeat", "1A"])).rejects.toThrow(
      DuplicateKeyError,
    );
    await runTransaction(["a", "setSeat"], ["b", "setSeat", "14C"]);
    await cluster.advance(1000);
    expect((await client.queryIndex(account, "bySeat", { key: "14C" })).items).toMatchObject([{ id: "b" }]);
    const contenders = await Promise.allSettled([
      ...["d", "e", "f"].map((id) => runTransaction([id, "setSeat", "2B"])),
      client.entity(account, "g").setSeat("2B"),
    ]);
    expect(contenders.filter(({ status }) => status === "fulfilled")).toHaveLength(1);
  });

  test.each([false, true])(
    "a deletion (purge: %s) cancels the timers, and the entity can be created again",
    async (purge) => {
      await using cluster = await startCluster();
      const { client } = cluster;
      await client.runTransaction(script, [
        ["a", "startEffects", "b"],
        ["a", "record", "line"],
      ]);
      await Promise.all([
        client.runTransaction(script, [
          ["a", "close", purge],
          ["b", "deposit", 100],
        ]),
        client.runTransaction(script, [["a", "deposit", 1]]),
      ]);
      await cluster.advance(10_000);
      expect(
        await client.runTransaction(script, [
          ["a", "getState"],
          ["a", "getHistory"],
        ]),
      ).toMatchObject([{ cents: 101, notes: [] }, []]);
    },
  );

  test("sent transactions run once and in order, and report their results", async () => {
    await using cluster = await startCluster();
    await cluster.client.entity(account, "a").sendTransfers([
      { from: "a", to: "b", cents: 100 },
      { from: "b", to: "c", cents: 200 },
      { from: "b", to: "c", cents: 1 },
      { from: "c", to: "a", cents: 5 },
    ]);
    await cluster.advance(1000);
    expect((await cluster.client.entity(account, "a").getState()).notes).toEqual([
      200,
      300,
      "transfer: InsufficientFunds",
      5,
    ]);
    expect(await readCents(cluster, ["a", "b", "c"])).toEqual([5, 0, 295]);
  });

  test("a transaction that hangs delays no other entity, answers queries, and frees its entities at its deadline", async () => {
    const started = Promise.withResolvers<void>();
    const hang = defineTransaction({
      name: "hang",
      entities: (_input: undefined, entity) => ({ a: entity(account, "a"), b: entity(account, "b") }),
      async run({ a }) {
        await a.deposit(1);
        started.resolve();
        await new Promise(() => {});
      },
    });
    await using cluster = await startCluster({ hang });
    const { client } = cluster;
    let hasEnded = false;
    const hanging = client
      .runTransaction(hang, undefined, { timeoutMs: 1200 })
      .finally(() => (hasEnded = true));
    const unrelated = client.runTransaction(transfer, { from: "c", to: "d", cents: 1 });
    await started.promise;
    expect([await unrelated, await readCents(cluster, ["a"]), hasEnded]).toEqual([101, [100], false]);
    const blocked = client.runTransaction(transfer, { from: "a", to: "b", cents: 1 });
    await expect(hanging).rejects.toMatchObject({ code: "timeout" });
    expect([await blocked, await readCents(cluster, ["a"])]).toEqual([101, [99]]);
  });

  test("records of more than 4 MiB fail the transaction", async () => {
    await using cluster = await startCluster();
    const ids = createArray(40, String);
    for (const id of ids) await cluster.client.entity(account, id).note("x".repeat(500_000));
    const runTransaction = (count: number) =>
      cluster.client.runTransaction(
        script,
        ids.slice(0, count).map((id): Step => [id, "deposit", 1]),
      );
    for (const count of [9, 40])
      await expect(runTransaction(count)).rejects.toMatchObject({ code: "too_large", applied: "no" });
    expect(await runTransaction(8)).toEqual(createArray(8, () => 101));
  });
});

describe("bad input fails, and changes nothing", () => {
  const volatile = defineEntity({ name: "volatile", durable: false, initial: () => 0 });
  const unhosted = defineEntity({ name: "unhosted", initial: () => 0 });
  const depositAnd = (declare: (entity: any) => object, run: (participants: any) => unknown = () => {}) =>
    defineTransaction({
      name: "subject",
      entities: (_input: undefined, entity) => ({ a: entity(account, "a"), ...declare(entity) }),
      run: async (participants) => (await participants.a.deposit(1), run(participants)),
    });
  const declareB = (entity: any) => ({ b: entity(account, "b") });

  test.each<[string, ReturnType<typeof depositAnd>, string, RegExp]>([
    [
      "101 entities",
      depositAnd((entity) => ({ list: createArray(100, (index) => entity(account, `${index}`)) })),
      "too_large",
      /more than 100/,
    ],
    [
      "a volatile entity",
      depositAnd((entity) => ({ b: entity(volatile, "b") })),
      "invalid_input",
      /volatile is volatile/,
    ],
    [
      "a type that is not hosted",
      depositAnd((entity) => ({ b: entity(unhosted, "b") })),
      "unknown_type",
      /"unhosted"/,
    ],
    ["a value that is no entity", depositAnd(() => ({ b: "b" })), "invalid_input", /"b" for "b"/],
    ["an invalid id", depositAnd((entity) => ({ b: entity(account, "") })), "invalid_input", /id is empty/],
    [
      "an undeclared entity",
      depositAnd(
        () => ({}),
        ({ b }) => b.deposit(1),
      ),
      "rejected",
      /undefined/,
    ],
    [
      "an unknown method",
      depositAnd(declareB, ({ b }) => b.depost(1).catch(() => {})),
      "unknown_method",
      /depost/,
    ],
    [
      "a caught ctx.call",
      depositAnd(declareB, ({ b }) => b.readOther("c")),
      "invalid_input",
      /cannot use ctx.call/,
    ],
    [
      "a caught failure",
      depositAnd(declareB, ({ b }) => b.withdraw(101).catch(() => {})),
      "rejected",
      /InsufficientFunds/,
    ],
    [
      "a failure that is not awaited",
      depositAnd(declareB, ({ b }) => void b.record("").then(() => void b.withdraw(101))),
      "rejected",
      /InsufficientFunds/,
    ],
    [
      "a call after a purge",
      depositAnd(declareB, ({ b }) => b.close(true).then(() => b.deposit(1))),
      "invalid_input",
      /after purging/,
    ],
  ])("%s", async (_title, subject, code, message) => {
    await using cluster = await createTestCluster({ entities: [account, volatile, subject] });
    await expect(cluster.client.runTransaction(subject)).rejects.toMatchObject({
      code,
      applied: "no",
      message: expect.stringMatching(message),
    });
    expect(await readCents(cluster, ["a", "b"])).toEqual([100, 100]);
  });

  test("an invalid argument, an unknown name and a duplicate name", async () => {
    await using cluster = await createTestCluster({ entities: [account, transfer] });
    await expect(
      cluster.client.runTransaction(transfer, { from: "a", to: "b", cents: -1 }),
    ).rejects.toMatchObject({ code: "invalid_input" });
    await expect(cluster.client.runTransaction(script, [])).rejects.toThrow(
      /no method "script"; it has transfer/,
    );
    await expect(cluster.client.runTransaction(account as never)).rejects.toThrow(
      /takes a transaction definition/,
    );
    await expect(createTestCluster({ entities: [account, transfer, { ...transfer }] })).rejects.toThrow(
      /two different transactions/,
    );
  });
});

test("a transaction may have 100 entities", async () => {
  await using cluster = await createTestCluster({ entities: [account, script], nodeCount: 2 });
  const runs = createArray(8, (run) => createArray(100, (index): Step => [`${run}-${index}`, "deposit", 1]));
  const replies = await Promise.all(runs.map((steps) => cluster.client.runTransaction(script, steps)));
  expect(new Set(replies.flat())).toEqual(new Set([101]));
});

test("middleware wraps run and each call, which see the transaction's caller; a denial occupies no key", async () => {
  const seen: string[] = [];
  const authorize: Middleware = (ctx, _input, next) => {
    seen.push(`${ctx.type} ${ctx.method} ${ctx.transaction}`);
    if (ctx.type === "account" && ctx.metadata.user !== "alice") throw new Error("access denied");
    return next();
  };
  await using cluster = await createTestCluster({ entities: [account, script], middleware: [authorize] });
  const runTransaction = (user: string) =>
    cluster.client.runTransaction(script, [["a", "describeCall"]], {
      idempotencyKey: "k",
      metadata: { user },
    });
  await expect(runTransaction("mallory")).rejects.toThrow(/access denied/);
  expect(seen).toEqual(["shardling.transaction script script", "account describeCall script"]);
  expect(await runTransaction("alice")).toEqual([
    { caller: { kind: "client" }, metadata: { user: "alice" }, transaction: "script" },
  ]);
});

test("a client sees its own transaction through a cached query", async () => {
  const cached = defineEntity({
    name: "cached",
    initial: () => 0,
    commands: { increment: (ctx) => ++ctx.state },
    queries: { get: { cache: { ttlMs: 600_000 }, run: (ctx) => ctx.state } },
  });
  const increment = defineTransaction({
    name: "increment",
    entities: (id: string, entity) => ({ target: entity(cached, id) }),
    run: ({ target }) => target.increment(),
  });
  await using cluster = await createTestCluster({ entities: [cached, increment] });
  expect(await cluster.client.entity(cached, "a").get()).toBe(0);
  await cluster.client.runTransaction(increment, "a");
  expect(await cluster.client.entity(cached, "a").get()).toBe(1);
});

test("a live query sees a transaction's commit", async () => {
  await using cluster = await createTestCluster({ entities: [account, transfer], nodeCount: 3 });
  const values = cluster.client.watch(account, "b", "getCents");
  expect((await values.next()).value).toBe(100);
  await cluster.client.runTransaction(transfer, { from: "a", to: "b", cents: 1 });
  expect((await values.next()).value).toBe(101);
});
