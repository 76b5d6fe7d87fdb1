import { expect, onTestFinished, test } from "vitest";
import { systemRuntime } from "../../../core/runtime.ts";
import { type Call, type Reply, Status } from "../../../proto/frames.ts";
import { Connection } from "../../../rpc/routing/connection.ts";
import { dialGrpc } from "../../../transport/grpc/client.ts";
import { counter } from "../../fixtures/counter.ts";
import type { InProcessCluster } from "../../harness/in-process-cluster.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";
import { sqliteStore } from "../../support/stores.ts";
import { waitUntil } from "../../support/wait-until.ts";
import { defineOverflowTests, startTwoNodes } from "./overflow-suite.ts";

/** Uses the stream protocol directly, because the SDK never resends a call that it has a reply for. */
async function openRawStream({ routers }: InProcessCluster) {
  const connection = new Connection(systemRuntime, { dial: dialGrpc }, routers[0].address, { onOpen() {} });
  onTestFinished(() => connection.close());
  await waitUntil(() => connection.state === "open");
  return (fields: Partial<Call>) =>
    new Promise<Reply>((onReply) => {
      const call = {
        type: "counter",
        id: "a",
        method: "add",
        input: "",
        idempotencyKey: "",
        metadata: "",
        sequence: 1,
        mark: 1,
        ...fields,
      };
      connection.send({ call: call as Call, deadline: systemRuntime.now() + 30_000, onReply });
    });
}

test("the dedup entries of 600 clients spill, and resent calls get the first reply after passivation and a handoff", async () => {
  const { cluster, passivateEntity, writeUntilSpilled } = await startTwoNodes();
  const sendCall = await openRawStream(cluster);
  const addAll = async (resent: boolean) =>
    (await runConcurrently(600, (ordinal) => sendCall({ caller: `caller-${ordinal}`, resent }))).map(
      ({ payload }) => Number(payload),
    );
  expect(await addAll(false)).toEqual(createSequence(600));
  await writeUntilSpilled("caller-");
  expect(await cluster.client.entity(counter, "a").add()).toBe(601);
  await passivateEntity();
  const overflowReads = cluster.storeSpy.recordOperations("get", "child/");
  expect(await addAll(true)).toEqual(createSequence(600));
  await cluster.moveEntity(counter, "a", "node-2");
  expect(await addAll(true)).toEqual(createSequence(600));
  expect(overflowReads.keys).not.toHaveLength(0);

  // A delayed duplicate below its client's low watermark never runs, although its reply has been pruned.
  expect((await sendCall({ caller: "caller-1", sequence: 2, mark: 2 })).payload).toBe("602");
  expect((await sendCall({ caller: "caller-1", resent: true })).status).toBe(Status.refused);
  expect(await cluster.client.entity(counter, "a").count()).toBe(602);
});

defineOverflowTests([sqliteStore]);
