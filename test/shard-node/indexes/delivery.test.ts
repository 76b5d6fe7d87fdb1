import { expect, test } from "vitest";
import { decodeEntityRecord } from "../../../store/records/entity-record.ts";
import { defineMember } from "../../fixtures/member.ts";
import { startMemberCluster } from "../../harness/simulated/member-cluster.ts";

const RECORD_KEY = "entity/member/first";

async function startWithDeliveredUpdate() {
  const memberCluster = await startMemberCluster();
  const { cluster, update, findIds } = memberCluster;
  await update("first", { team: "red" });
  expect(await findIds("byTeam", "red")).toEqual(["first"]);
  const readOutbox = () => decodeEntityRecord(cluster.database.read(RECORD_KEY)!.value, RECORD_KEY).outbox;
  return { ...memberCluster, readOutbox };
}

test("a change of an index row costs 1 write of the record, and a later one removes the delivered update", async () => {
  const { cluster, update, findIds, readOutbox } = await startWithDeliveredUpdate();
  let writeCount = 0;
  cluster.database.onWrite((key) => void (writeCount += Number(key === RECORD_KEY)));
  await update("first", { team: "blue" });
  expect(await findIds("byTeam", "blue")).toEqual(["first"]);
  expect(writeCount).toBe(1);
  expect(readOutbox()).toHaveLength(2);
  expect((await cluster.runAdminOperation("listPendingWork", { minAgeMs: 0 })).rows).toEqual([]);
  await cluster.advance(61_000);
  expect(readOutbox()).toEqual([]);
});

test("a new owner repeats a delivered update, and stores its removal at once", async () => {
  const { cluster, findIds, readOutbox } = await startWithDeliveredUpdate();
  await cluster.replaceNode({ entities: [defineMember()] });
  await cluster.advance(5000);
  expect(readOutbox()).toEqual([]);
  expect(await findIds("byTeam", "red")).toEqual(["first"]);
});

test("a node's second scan of the pending-work index writes no record of an entity that is in use", async () => {
  const { cluster } = await startWithDeliveredUpdate();
  const writtenKeys: string[] = [];
  cluster.database.onWrite((key) => void writtenKeys.push(key));
  await cluster.advance(20_000);
  expect(writtenKeys.filter((key) => key.endsWith("/member/first"))).toEqual([]);
});
