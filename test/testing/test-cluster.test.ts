import { expect, test, vi } from "vitest";
import { defineEntity, defineResource, RetryableError } from "../../entity/index.ts";
import { type BackgroundFailure, createTestCluster } from "../../testing/index.ts";
import { booking, gateway, SeatTaken } from "../fixtures/booking.ts";
import { createSequence } from "../support/sequence.ts";

const profileV1 = defineEntity({
  name: "profile",
  initial: () => ({ name: "", remindedAt: 0 }),
  commands: {
    rename: (ctx, name: string) => void (ctx.state.name = name),
    scheduleReminder: (ctx, afterMs: number) => ctx.schedule("reminder", { method: "remind", afterMs }),
    remind: (ctx) => void (ctx.state.remindedAt = ctx.now),
  },
  queries: { get: (ctx) => ({ ...ctx.state }) },
});
const profileV2 = defineEntity({
  name: "profile",
  version: 2,
  initial: () => ({ names: [] as string[] }),
  migrate: (old: { name: string }) => ({ names: old.name.split(" ") }),
  queries: { getNames: (ctx) => [...ctx.state.names] },
});
const visit = defineEntity({
  name: "visit",
  durable: false,
  initial: () => 0,
  commands: { add: (ctx) => ++ctx.state },
});
const agent = defineEntity({
  name: "agent",
  initial: () => 0,
  commands: {
    sendReserve: (ctx) => ctx.send(booking, "b").reserve(),
    sendCharge: (ctx, id: string) => ctx.send(booking, id).charge("sent"),
    emit: (ctx) => ctx.emit("happened"),
  },
});

function throwBug(): never {
  throw new TypeError("a bug");
}

test("seeded state of an old version is migrated, and that of the current version is not", async () => {
  await using cluster = await createTestCluster({
    entities: [profileV2],
    seed: [
      { definition: profileV2, id: "old", version: 1, state: { name: "Ada Lovelace" } },
      { definition: profileV2, id: "new", state: { names: ["Grace Hopper"] } },
    ],
  });
  expect(await cluster.client.entity(profileV2, "old").getNames()).toEqual(["Ada", "Lovelace"]);
  expect(await cluster.client.entity(profileV2, "new").getNames()).toEqual(["Grace Hopper"]);
});

const seeded = { definition: profileV1, id: "a", state: 0 };
test.for<[string, object]>([
  ["nodeCount must be an integer from 1 to 16; got 0", { nodeCount: 0 }],
  ["seed[0].definition must be", { seed: [{ ...seeded, definition: "profile" }] }],
  ["(visit) is volatile", { seed: [{ ...seeded, definition: visit }] }],
  ["seed[0].version must be an integer of at least 1; got 0", { seed: [{ ...seeded, version: 0 }] }],
  ["profile", { seed: [{ ...seeded, id: { user: "a" } }] }],
  ["seed[0].state", { seed: [{ ...seeded, state: () => {} }] }],
  ['seed[1] repeats profile "a"', { seed: [seeded, seeded] }],
])("invalid options are refused: %s", async ([message, options]) => {
  await expect(createTestCluster({ entities: [profileV1], ...options })).rejects.toThrow(message);
});

test.for([1, 3])(
  "a restart of %i nodes keeps durable state and timers, and loses volatile state",
  async (nodeCount) => {
    await using cluster = await createTestCluster({ entities: [profileV1, visit], nodeCount, now: 0 });
    const profiles = createSequence(12).map((number) => cluster.client.entity(profileV1, `${number}`));
    for (const [index, profile] of profiles.entries()) await profile.scheduleReminder(10 ** (index % 9));
    await cluster.client.entity(visit, "a").add();
    await cluster.restart();
    await cluster.advance(10 ** 8);
    expect(await Promise.all(profiles.map(async (profile) => (await profile.get()).remindedAt))).toEqual(
      profiles.map((_, index) => 10 ** (index % 9)),
    );
    await cluster.client.entity(visit, "b").add();
    await cluster.restart();
    expect(await cluster.client.entity(visit, "b").add()).toBe(1);
  },
);

test("a restart deploys new definitions, and reports a timer whose method they lack", async () => {
  await using cluster = await createTestCluster({ entities: [profileV1] });
  await cluster.client.entity(profileV1, "a").rename("Ada Lovelace");
  await cluster.client.entity(profileV1, "a").scheduleReminder(1000);
  await expect(cluster.restart({ entities: [] })).rejects.toThrow("no entities");
  await cluster.restart({ entities: [profileV2] });
  expect(await cluster.client.entity(profileV2, "a").getNames()).toEqual(["Ada", "Lovelace"]);
  await expect(cluster.advance(1000)).rejects.toThrow('profile has no command "remind"');
});

test("entities are spread over the nodes, and settle waits for sends between them", async () => {
  let openCount = 0;
  const nodeNumber = defineResource({ open: () => ++openCount });
  const probe = defineEntity({
    name: "probe",
    initial: () => 0,
    queries: { getNode: (ctx) => ctx.use(nodeNumber) },
  });
  await using cluster = await createTestCluster({ entities: [probe, agent, booking] });
  await cluster.restart({ nodeCount: 3 });
  const ids = createSequence(30).map(String);
  const nodeNumbers = await Promise.all(ids.map((id) => cluster.client.entity(probe, id).getNode()));
  expect(new Set(nodeNumbers)).toEqual(new Set([1, 2, 3]));
  for (const id of ids) await cluster.client.entity(agent, id).sendCharge(id);
  await cluster.settle();
  expect(await Promise.all(ids.map((id) => cluster.client.entity(booking, id).getItems()))).toEqual(
    ids.map(() => ["sent"]),
  );
});

test("a caller's error has the handler's stack", async () => {
  await using cluster = await createTestCluster({ entities: [booking] });
  await expect(cluster.client.entity(booking, "a").crash()).rejects.toMatchObject({
    stack: expect.stringMatching(/Caused by: TypeError: .*\n.*booking\.ts/),
  });
});

test("a failing timer rejects advance once, with the handler's stack", async () => {
  await using cluster = await createTestCluster({ entities: [booking], resources: [[gateway, throwBug]] });
  await cluster.client.entity(booking, "a").scheduleCharge();
  await expect(cluster.advance(1000)).rejects.toMatchObject({
    message: expect.stringContaining('a timer of booking "a" failed: charge on booking "a" threw: a bug'),
    cause: { stack: expect.stringContaining("throwBug") },
  });
  await cluster.advance(1);
});

test("a failing event sink and a send whose target lacks its method reject settle", async () => {
  const emptyBooking = defineEntity({ name: "booking", initial: () => 0 });
  await using cluster = await createTestCluster({
    entities: [agent, emptyBooking],
    onEvent: vi.fn().mockImplementationOnce(throwBug),
  });
  await cluster.client.entity(agent, "a").emit();
  await expect(cluster.settle()).rejects.toThrow(/an event of agent "a" failed: .*a bug/);
  await cluster.client.entity(agent, "a").sendReserve();
  await expect(cluster.settle()).rejects.toThrow(/a send of agent "a" failed: .*"reserve"/);
});

test("close reports a dead letter that nothing has waited for", async () => {
  await using cluster = await createTestCluster({ entities: [agent, booking] });
  await cluster.client.entity(agent, "a").sendReserve();
  await expect(cluster.close()).rejects.toThrow(/a send of agent "a" failed: .*SeatTaken/);
});

test("restart reports the failure of a send that nothing has waited for", async () => {
  await using cluster = await createTestCluster({ entities: [agent, booking], nodeCount: 2 });
  await cluster.client.entity(agent, "a").sendReserve();
  await expect(cluster.restart()).rejects.toThrow('a send of agent "a" failed');
});

test("onBackgroundFailure replaces the rejection, and dead letters are listed", async () => {
  const failures: BackgroundFailure[] = [];
  await using cluster = await createTestCluster({
    entities: [agent, booking],
    resources: [[gateway, vi.fn().mockRejectedValueOnce(new RetryableError("busy"))]],
    onBackgroundFailure: (failure) => failures.push(failure),
  });
  await cluster.client.entity(agent, "a").sendCharge("b");
  await cluster.client.entity(agent, "a").sendReserve();
  await cluster.advance(1000);
  expect(failures).toMatchObject([
    { kind: "send", type: "agent", id: "a", method: "charge", error: { code: "unavailable" } },
    { kind: "send", method: "reserve", error: expect.any(SeatTaken) },
  ]);
  expect(await cluster.listDeadLetters()).toMatchObject([
    { type: "agent", id: "a", kind: "send", subject: 'booking "b"', method: "reserve" },
  ]);
});

test("an error that onBackgroundFailure throws rejects settle", async () => {
  await using cluster = await createTestCluster({
    entities: [agent, booking],
    onBackgroundFailure: throwBug,
  });
  await cluster.client.entity(agent, "a").sendReserve();
  await expect(cluster.settle()).rejects.toThrow("a bug");
});
