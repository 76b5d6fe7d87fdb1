import { expect, onTestFinished, vi } from "vitest";
import { DuplicateKeyError } from "../../entity/index.ts";
import { Status } from "../../proto/frames.ts";
import { hashIndexKey } from "../../rpc/index-protocol.ts";
import { APPLY_INDEX_UPDATES } from "../../rpc/system-methods.ts";
import { PeerClient } from "../../shard-node/node/peer-client.ts";
import { getClaimKey } from "../../store/records/index-row.ts";
import { ABSENT } from "../../store/store.ts";
import { defineMember, type Member } from "../fixtures/member.ts";
import { completeRequest } from "../harness/simulated/simulated-store.ts";
import { createArray } from "../support/create-array.ts";
import { captureRejection } from "../support/outcomes.ts";
import { captureOutcome, type RaceScenario, testRace } from "./race-scenario.ts";

const member = defineMember();
const WITH_INDEXES = { otherEntities: [member] };
const WITHOUT_INDEXES = { otherEntities: [defineMember({ indexes: {} })], nodeNames: ["a"] };
const CLAIM_KEY = getClaimKey("member", { index: "byEmail", rowKey: hashIndexKey("member", "byEmail", "x") });
const RECORD_WRITE = { kind: "put", keyPrefix: "entity/member/first" } as const;

const update = ({ cluster }: RaceScenario, id: string, fields: Member, timeoutMs?: number) =>
  cluster.client.entity(member, id).update(fields, { timeoutMs });

async function findIds(scenario: RaceScenario, index: string, key: string): Promise<string[]> {
  await scenario.sleep(200);
  return (await scenario.cluster.client.queryIndex(member, index, { key })).items.map(({ id }) => id);
}

async function deployIndexes(scenario: RaceScenario): Promise<void> {
  await scenario.cluster.startNode({ name: "b", entities: [scenario.definition, member] }).started;
  await scenario.getNode("a").stop();
}

/** Takes the next batch of index updates off the network. The returned function delivers it through the latest sender. */
function delayNextBatch(): () => Promise<void> {
  const spy = vi
    .spyOn(PeerClient.prototype, "send")
    .mockClear()
    .mockImplementationOnce(() => {});
  onTestFinished(() => spy.mockRestore());
  return async () => {
    const [{ call, deadline }] = spy.mock.calls[0]!;
    expect(call.method).toBe(APPLY_INDEX_UPDATES);
    // With another caller id, the dedup table cannot be what refuses it.
    const delayedCall = { ...call, caller: "delayed" };
    const sender = spy.mock.contexts.at(-1) as PeerClient;
    // The monotonic clocks of simulated processes differ by less than the added time.
    const reply = await new Promise((onReply) =>
      sender.send({ call: delayedCall, deadline: deadline + 2e6, onReply }),
    );
    expect(reply).toMatchObject({ status: Status.ok });
  };
}

testRace(
  "a batch of index updates arrives after a later batch of the same node",
  async (scenario) => {
    const deliverBatch = delayNextBatch();
    await update(scenario, "first", { team: "red" });
    await update(scenario, "first", { team: undefined });
    await scenario.sleep(11_000);
    await deliverBatch();
    expect(await findIds(scenario, "byTeam", "red")).toEqual([]);
  },
  WITH_INDEXES,
);

testRace(
  "a former owner's index update arrives after the new owner has removed the row",
  async (scenario) => {
    const deliverBatch = delayNextBatch();
    await update(scenario, "first", { team: "red" });
    await scenario.moveShard("b");
    await update(scenario, "first", { team: undefined });
    await scenario.sleep(200);
    await deliverBatch();
    expect(await findIds(scenario, "byTeam", "red")).toEqual([]);
  },
  WITH_INDEXES,
);

testRace(
  "a write that takes a unique key commits after its command was rejected and the key is free again",
  async (scenario) => {
    const capturedWrite = scenario.store.captureNextRequest(RECORD_WRITE);
    const rejection = captureRejection(update(scenario, "first", { email: "x" }));
    const write = await capturedWrite;
    await update(scenario, "second", { email: "x" });
    write.timeOut();
    expect(DuplicateKeyError.is(await rejection)).toBe(true);
    await update(scenario, "second", { email: undefined });
    await scenario.sleep(200);
    expect(scenario.cluster.database.read(CLAIM_KEY)).toBeUndefined();
    write.execute();
    expect(await findIds(scenario, "byEmail", "x")).toEqual([]);
  },
  WITH_INDEXES,
);

testRace(
  "an entity takes its former key again while the removal of that claim is in flight",
  async (scenario) => {
    await update(scenario, "first", { email: "x" });
    const capturedRemoval = scenario.store.captureNextRequest({ kind: "remove", keyPrefix: CLAIM_KEY });
    await update(scenario, "first", { email: "y" });
    const removal = await capturedRemoval;
    await update(scenario, "first", { email: "x" });
    completeRequest(removal);
    await expect(update(scenario, "second", { email: "x" })).rejects.toThrow(DuplicateKeyError);
  },
  WITH_INDEXES,
);

testRace(
  "an entity takes a released key before its former holder reads the claim to remove it",
  async (scenario) => {
    await update(scenario, "first", { email: "x" });
    const capturedRead = scenario.store.captureNextRequest({ kind: "peek", keyPrefix: CLAIM_KEY });
    await update(scenario, "first", { email: "y" });
    const read = await capturedRead;
    await update(scenario, "second", { email: "x" });
    completeRequest(read);
    await scenario.sleep(200);
    await expect(update(scenario, "third", { email: "x" })).rejects.toThrow(DuplicateKeyError);
  },
  WITH_INDEXES,
);

for (const isCrash of [true, false]) {
  testRace(
    `a storage failure applies a claim without its record, and the node ${isCrash ? "crashes" : "retries"}`,
    async (scenario) => {
      const capturedWrite = scenario.store.captureNextRequest(RECORD_WRITE);
      const outcome = captureOutcome(update(scenario, "first", { email: "x" }, 500));
      const write = await capturedWrite;
      scenario.cluster.timing.store.write(CLAIM_KEY, '{"id":"first"}', ABSENT);
      if (isCrash) scenario.crashNode("a");
      write.timeOut();
      await outcome;
      if (isCrash) await update(scenario, "second", { email: "x" });
      expect(await findIds(scenario, "byEmail", "x")).toEqual([isCrash ? "second" : "first"]);
    },
    WITH_INDEXES,
  );
}

testRace(
  "a command takes the unique key of an entity that the backfill has not visited",
  async (scenario) => {
    await update(scenario, "first", { email: "x" });
    const capturedListing = scenario.store.captureNextRequest({ kind: "list", keyPrefix: "entity/member/" });
    await deployIndexes(scenario);
    const listing = await capturedListing;
    const outcome = captureOutcome(update(scenario, "second", { email: "x" }));
    await scenario.sleep(500);
    completeRequest(listing);
    expect(await outcome).toEqual({ code: "rejected", applied: "no" });
  },
  WITHOUT_INDEXES,
);

testRace(
  "a backfill has visited every entity while a row is still undelivered",
  async (scenario) => {
    await update(scenario, "first", { team: "red" });
    const capturedWrite = scenario.store.captureNextRequest({
      kind: "put",
      keyPrefix: "entity/shardling.index/",
    });
    await deployIndexes(scenario);
    await capturedWrite;
    await expect(findIds(scenario, "byTeam", "red")).rejects.toMatchObject({ code: "unavailable" });
  },
  WITHOUT_INDEXES,
);

testRace(
  "a backfill stops at 128 entities while their rows are undelivered",
  async (scenario) => {
    const ids = createArray(140, (index) => `m${index}`);
    await Promise.all(ids.map((id) => update(scenario, id, { team: "red" })));
    scenario.store.blockRequests({ kind: "put", keyPrefix: "entity/shardling.index/" });
    await deployIndexes(scenario);
    await scenario.sleep(3000);
    const { database } = scenario.cluster;
    expect(ids.filter((id) => database.read(`entity/member/${id}`)!.value.includes('"rows"'))).toHaveLength(
      128,
    );
  },
  WITHOUT_INDEXES,
);

testRace(
  "the write of an evicted node without the index commits after the backfill has visited its entity",
  async (scenario) => {
    await update(scenario, "first", {});
    const capturedWrite = scenario.store.captureNextRequest(RECORD_WRITE);
    const outcome = captureOutcome(update(scenario, "first", { team: "red" }, 100));
    const write = await capturedWrite;
    await outcome;
    scenario.crashNode("a");
    await scenario.cluster.startNode({ name: "b", entities: [scenario.definition, member] }).started;
    expect(await findIds(scenario, "byTeam", "red")).toEqual([]);
    write.execute();
    expect(scenario.cluster.records.readEntities("member").get("first")!.state).toEqual({});
  },
  WITHOUT_INDEXES,
);

testRace(
  "an evicted node reads the new shard table while an index update waits for its batch",
  async (scenario) => {
    delayNextBatch();
    await update(scenario, "second", { team: "red" });
    await scenario.sleep(50);
    await update(scenario, "first", { team: "red" });
    await scenario.sleep(8000);
    scenario.store.blockRequests({ host: "a", keyPrefix: "member/" });
    await scenario.waitUntilOwner("b");
    await update(scenario, "first", { team: undefined });
    await scenario.sleep(5000);
    expect(await findIds(scenario, "byTeam", "red")).toEqual(["second"]);
  },
  WITH_INDEXES,
);
