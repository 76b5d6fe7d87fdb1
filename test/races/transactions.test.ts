import { expect } from "vitest";
import { getTransactionTarget } from "../../rpc/transaction-target.ts";
import { createArray } from "../support/create-array.ts";
import { captureOutcome } from "./race-scenario.ts";
import { defineCounter, type Step, testTransactionRace as testRace } from "./transaction-scenario.ts";

const INCREMENT_BOTH: Step[] = [
  ["x", "add", 1],
  ["y", "add", 1],
];

testRace("a query arrives after another participant has shown the commit", async (scenario) => {
  const call = scenario.run(INCREMENT_BOTH);
  const commit = await scenario.captureCommit();
  scenario.cluster.network.blockRoute("a", "b");
  commit.execute();
  commit.respond();
  await call;
  expect([...(await scenario.readCounters("y")), ...(await scenario.readCounters("x"))]).toEqual([1, 1]);
});

testRace(
  "a transaction waits for a command that queries an entity which the transaction has locked",
  async (scenario) => {
    const ids = ["x", "y"];
    // The lock order is random, so it tries both directions.
    for (const [id, otherId] of [ids, ids.toReversed()]) {
      const command = scenario.getCounter(id!).copy(otherId!, { timeoutMs: 200 });
      await scenario.sleep(10);
      await Promise.all([scenario.run(INCREMENT_BOTH), command]);
    }
    expect(await scenario.readCounters("x", "y")).toEqual([2, 2]);
  },
);

testRace("a commit is delayed until a participant's new owner has read the record", async (scenario) => {
  const call = scenario.run(INCREMENT_BOTH);
  const commit = await scenario.captureCommit();
  scenario.crashNode("b");
  expect(await scenario.readCounters("x")).toEqual([0]);
  commit.execute();
  commit.respond();
  expect(await call).toEqual([1, 1]);
  expect(await scenario.readCounters("x", "y")).toEqual([1, 1]);
});

testRace(
  "an evicted node starts a commit after a participant's new owner has read the record",
  async (scenario) => {
    const controller = new AbortController();
    const steps: Step[] = [
      ["z", "add", 1],
      ["y", "add", 1],
      ["z", "sleep", 4000],
    ];
    // A coordinator that has gained a shard no longer knows the fence's revision, so it will read the new one.
    await scenario.moveCounter("x", "a");
    await scenario.readCounters("x");
    const call = captureOutcome(scenario.run(steps, { signal: controller.signal }));
    await scenario.sleep(20);
    controller.abort();
    await call;
    scenario.store.blockRequests({ host: "a", connection: "lease" });
    await scenario.waitForOwner("z", (name) => name !== "a");
    expect(await scenario.readCounters("z")).toEqual([0]);
    await scenario.sleep(10_000);
    expect(await scenario.readCounters("y", "z")).toEqual([0, 0]);
  },
);

testRace("a commit is delayed until an owner has stopped waiting for its coordinator", async (scenario) => {
  const call = scenario.run(INCREMENT_BOTH);
  const commit = await scenario.captureCommit();
  const unblock = scenario.cluster.network.blockRoute("a", "b");
  expect(await scenario.readCounters("x")).toEqual([0]);
  commit.execute();
  commit.respond();
  await scenario.sleep(50);
  expect(await scenario.readCounters("y", "x")).toEqual([0, 0]);
  unblock();
  expect(await call).toEqual([1, 1]);
});

for (const stage of [
  "while its transaction runs",
  "before its commit executes",
  "after its commit executes",
]) {
  testRace(`the coordinator dies ${stage}`, async (scenario) => {
    const isRunning = stage.startsWith("while");
    const call = scenario.run([...INCREMENT_BOTH, ["x", "sleep", isRunning ? 100 : 0]]);
    const commit = await (isRunning ? scenario.sleep(50) : scenario.captureCommit());
    if (stage.startsWith("after")) commit?.execute();
    scenario.crashNode("a");
    await Promise.all(["x", "y"].map((id) => scenario.getCounter(id).add(10, { timeoutMs: 2000 })));
    if (stage.startsWith("before")) commit?.execute();
    await call;
    expect(await scenario.readCounters("x", "y")).toEqual([11, 11]);
  });
}

for (const order of ["before", "after"]) {
  testRace(`a commit executes ${order} its coordinator has got a timeout for it`, async (scenario) => {
    const call = scenario.run(INCREMENT_BOTH);
    const commit = await scenario.captureCommit();
    if (order === "before") commit.execute();
    commit.timeOut();
    expect(await call).toEqual([1, 1]);
    if (order === "after") commit.execute();
    expect(
      await scenario.run([
        ["x", "get"],
        ["y", "get"],
      ]),
    ).toEqual([1, 1]);
  });
}

testRace(
  "a late write of an evicted owner changes a record that a transaction only reads",
  async (scenario) => {
    void captureOutcome(scenario.getCounter("x").add(5, { timeoutMs: 100 }));
    const lateWrite = await scenario.store.captureNextRequest({
      host: "b",
      kind: "put",
      keyPrefix: "entity/",
    });
    scenario.crashNode("b");
    expect(await scenario.run([["x", "get"]])).toEqual([0]);
    lateWrite.execute();
    expect(
      await scenario.run([
        ["x", "get"],
        ["y", "add", 1],
      ]),
    ).toEqual([5, 1]);
  },
);

testRace("a transaction is re-sent while its first attempt is running", async (scenario) => {
  const call = scenario.run([...INCREMENT_BOTH, ["x", "sleep", 1500]]);
  await scenario.sleep(20);
  scenario.cluster.network.findStreams("a", "router")[0]!.close();
  await call;
  await scenario.sleep(5000);
  expect(await scenario.readCounters("x", "y")).toEqual([1, 1]);
});

testRace(
  "a participant and then the partition move while a transaction holds its locks",
  async (scenario) => {
    const call = scenario.run([...INCREMENT_BOTH, ["z", "sleep", 2000]]);
    await scenario.sleep(20);
    await scenario.moveCounter("x", "c");
    await scenario.cluster.servers.get("a")!.stop();
    expect(await call).toEqual([1, 1, undefined]);
    expect(await scenario.readCounters("x", "y")).toEqual([1, 1]);
  },
);

testRace(
  "a stuck participant delays only the transactions that name it, which are not applied",
  async (scenario) => {
    const slow = scenario.run([["x", "sleep", 10_000]]);
    await scenario.sleep(1100);
    const blocked = captureOutcome(scenario.run(INCREMENT_BOTH, { timeoutMs: 2000 }));
    for (const expected of [1, 2, 3])
      expect(await scenario.run([["y", "add", 1]], { timeoutMs: 100 })).toEqual([expected]);
    expect(await blocked).toEqual({ code: "timeout", applied: "no" });
    await slow;
    expect(await scenario.readCounters("x", "y")).toEqual([0, 3]);
  },
);

testRace(
  "a command in a transaction uses ctx.call to read an entity that is not locked",
  async (scenario) => {
    // Without locks on what they read, these would swap the values, which no serial order does.
    await scenario.getCounter("x").add(1);
    const outcomes = await Promise.all(
      [scenario.run([["x", "copy", "y"]]), scenario.run([["y", "copy", "x"]])].map(captureOutcome),
    );
    expect(await scenario.readCounters("x", "y")).toEqual([1, 0]);
    expect(outcomes).toMatchObject([{ code: "invalid_input" }, { code: "invalid_input" }]);
  },
);

testRace("a participant's node has a newer version than the coordinator", async (scenario) => {
  const { cluster, entities } = scenario;
  Object.assign(entities, { counter: defineCounter(2), extra: undefined });
  await cluster.startNode({ name: "new" }).started;
  await scenario.moveCounter("x", "new");
  const call = scenario.run(INCREMENT_BOTH);
  await scenario.sleep(1000);
  for (const name of ["a", "b", "c"]) await cluster.servers.get(name)!.stop();
  expect(await call).toEqual([1, 1]);
  expect(await scenario.readCounters("x", "y")).toEqual([1, 1]);
});

testRace("a transaction declares 1 entity twice", async (scenario) => {
  expect(
    await scenario.run(
      [
        ["x", "add", 1],
        ["x", "add", 1],
      ],
      { timeoutMs: 100 },
    ),
  ).toEqual([1, 2]);
});

testRace(
  "a partition reloads after its transaction has run, while another of the round still runs",
  async (scenario) => {
    const keysByPartition = Map.groupBy(
      createArray(500, String),
      (key) => getTransactionTarget("script", key).id,
    );
    const [firstKeys, secondKeys] = [...keysByPartition.values()].filter(({ length }) => length >= 3);
    const run = (keys: string[], ...steps: Step[]) => scenario.run(steps, { idempotencyKey: keys.pop() });
    for (const keys of [firstKeys!, secondKeys!]) await run(keys, ["z", "add", 0]);
    const earlierCall = run(firstKeys!, ["z", "add", 1]);
    const commit = await scenario.captureCommit();
    const calls = [run(firstKeys!, ["x", "add", 1]), run(secondKeys!, ["y", "add", 1], ["y", "sleep", 80])];
    await scenario.sleep(25);
    commit.timeOut();
    await Promise.all([earlierCall, ...calls]);
    expect(await scenario.readCounters("x", "y", "z")).toEqual([1, 1, 1]);
  },
);

testRace("a participant moves, and replaces a page that the transaction then reads", async (scenario) => {
  await scenario.getCounter("x").setText("a");
  await scenario.sleep(500);
  const call = scenario.run([
    ["x", "sleep", 8000],
    ["x", "getLetter"],
  ]);
  await scenario.sleep(20);
  await scenario.moveCounter("x", "c");
  await scenario.getCounter("x").setText("b");
  expect(await call).toEqual([undefined, "b"]);
});

for (const round of ["the same", "the previous"]) {
  testRace(
    `a transaction takes a unique key that its predecessor in ${round} round has released`,
    async (scenario) => {
      await scenario.getCounter("x").setKey("key");
      const release = scenario.run([
        ["x", "setKey"],
        ["z", "add", 1],
      ]);
      const commit = round === "the same" ? undefined : await scenario.captureCommit();
      const take = scenario.run([
        ["z", "get"],
        ["y", "setKey", "key"],
      ]);
      await scenario.sleep(50);
      commit?.execute();
      commit?.respond();
      expect(await Promise.all([release, take])).toEqual([
        [undefined, 1],
        [1, undefined],
      ]);
    },
  );
}
