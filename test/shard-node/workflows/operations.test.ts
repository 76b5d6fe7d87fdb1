import { expect, test } from "vitest";
import {
  defineEntity,
  defineWorkflow,
  type EntityDefinition,
  RetryableError,
} from "../../../entity/index.ts";
import { getWorkflowType } from "../../../rpc/workflow-protocol.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { sendHttpRequest } from "../../support/http-requests.ts";
import { DAY_MS } from "./fixtures.ts";

const type = getWorkflowType("flow");

async function startSimulatedRun(
  run: Parameters<typeof defineWorkflow>[0]["run"],
  ...entities: EntityDefinition[]
) {
  const flow = defineWorkflow({ name: "flow", run });
  const cluster = await startFixedLatencyCluster({ entities: [flow, ...entities] });
  const writtenKeys: string[] = [];
  cluster.database.onWrite((key) => key.includes(type) && writtenKeys.push(key.split("/")[0]!));
  const handle = await cluster.runUntil(cluster.client.startWorkflow(flow, "1"));
  const listFindings = async () => (await cluster.runAdminOperation("status")).health.findings;
  const getStatus = async () => (await cluster.runUntil(handle.getStatus())).status;
  return { cluster, handle, writtenKeys, listFindings, getStatus };
}

test("a run costs 1 write for its start and for each step, and 2 for its index entry", async () => {
  const { cluster, writtenKeys, getStatus } = await startSimulatedRun(async (ctx) => {
    for (const name of ["a", "b", "c"]) await ctx.runStep(name, () => name);
  });
  await cluster.advance(10_000);
  expect(await getStatus()).toBe("completed");
  expect(writtenKeys).toEqual(["wake", "entity", "entity", "entity", "entity", "wake"]);
});

test("a query does not replay a sleeping run that was passivated", async () => {
  let replayCount = 0;
  const { cluster, getStatus } = await startSimulatedRun((ctx) => (replayCount++, ctx.sleep("nap", DAY_MS)));
  await cluster.advance(3000);
  // Only its wakeup remains.
  expect(cluster.listServers("node")[0]!.inspector!.getMemoryBudget()!.usedBytes).toBeLessThan(300);
  expect(await getStatus()).toBe("waiting");
  expect(replayCount).toBe(1);
});

test("a step that keeps failing is a finding until it succeeds", async () => {
  let isDown = true;
  const { cluster, listFindings, getStatus } = await startSimulatedRun((ctx) =>
    ctx.runStep("charge", () => isDown && Promise.reject(new Error("the provider is down")), {
      retry: { maxAttempts: Infinity, initialDelayMs: 8000, maxDelayMs: 8000 },
    }),
  );
  await cluster.advance(65_000);
  expect(await listFindings()).toMatchObject([{ kind: "stuck-workflows", type, count: 1 }]);
  isDown = false;
  await cluster.advance(12_000);
  expect([await getStatus(), await listFindings()]).toEqual(["completed", []]);
});

test("a paused run is a finding on any owner, and the replay of its dead letter retries it", async () => {
  let secondName = "a";
  const { cluster, listFindings, getStatus } = await startSimulatedRun(async (ctx) => {
    for (const name of ["a", secondName]) await ctx.runStep(name, () => name);
  });
  await cluster.replaceNode();
  await cluster.advance(5000);
  const cause = expect.stringContaining('the step name "a" is repeated');
  expect(await listFindings()).toMatchObject([{ kind: "paused-workflows", type, count: 1, cause }]);
  expect(cluster.logEntries).toContainEqual(expect.objectContaining({ id: "1", error: cause }));
  secondName = "b";
  await cluster.runAdminOperation("resolveDeadLetters", { type, id: "1", action: "replay" });
  await cluster.advance(5000);
  expect([await getStatus(), await listFindings()]).toEqual(["completed", []]);
});

test("a call that expires pauses the run, and a retry sends it again", async () => {
  let isDown = true;
  const ledger = defineEntity({
    name: "ledger",
    initial: () => 0,
    commands: { add: (ctx) => (isDown ? Promise.reject(new RetryableError("it is down")) : ++ctx.state) },
  });
  const { cluster, handle } = await startSimulatedRun(
    (ctx) => ctx.callEntity("book", ledger, "a").add(),
    ledger,
  );
  await cluster.advance(100);
  cluster.setWallClockSkew(8 * DAY_MS);
  await expect(cluster.runUntil(handle.getResult())).rejects.toThrow(
    'call "book" (ledger.add) has no reply: no acknowledgement within 7 days',
  );
  isDown = false;
  await cluster.runUntil(handle.retry());
  expect(await cluster.runUntil(handle.getResult())).toBe(1);
});

test("runs and steps are counted in metrics", async () => {
  const flow = defineWorkflow({ name: "flow", run: (ctx) => ctx.runStep("a", () => 1) });
  const { client, nodes } = await startCluster({ entities: [flow], nodeOptions: { http: "127.0.0.1:0" } });
  await (await client.startWorkflow(flow, "1")).getResult();
  const { body } = await sendHttpRequest(nodes[0].httpAddress!, "/metrics", { method: "GET" });
  expect(body.match(/^shardling_node_workflow.* [1-9].*/gm)).toEqual([
    'shardling_node_workflow_runs_total{workflow="flow",event="started"} 1',
    'shardling_node_workflow_runs_total{workflow="flow",event="completed"} 1',
    'shardling_node_workflow_steps_total{workflow="flow",outcome="completed"} 1',
  ]);
});
