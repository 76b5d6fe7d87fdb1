import { hostname } from "node:os";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { CLI } from "../../../examples/local-cluster.ts";
import { counter } from "../../fixtures/counter.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { runCli } from "../../support/cli.ts";
import { freezeReportsWhen } from "../../support/freeze-reports.ts";
import { runConcurrently } from "../../support/sequence.ts";
import { waitUntil } from "../../support/wait-until.ts";

const cluster = useSharedCluster({ entities: [counter], nodeCount: 2 });
const getEnvironment = () => ({ ...process.env, SHARDLING_ROUTER: cluster.routers[0].address });
const runCommand = (...args: string[]) => runCli(args, getEnvironment());
const blockHandoffs = () => cluster.storeSpy.blockOperations("put", "cluster/table", { server: "node-1" });

test("drain returns when the node has no shards, and fails for the last active node", async () => {
  const { stdout } = await runCommand("drain", "node-2", "--json");
  expect(JSON.parse(stdout)).toMatchObject({ moves: 128, moving: 0 });
  expect((await cluster.getStatus()).nodes[1]).toMatchObject({ state: "drained", shards: 0 });
  expect(await runCommand("drain", "node-1")).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("last active node"),
  });
  // Every node of this cluster has the default host label.
  expect((await runCommand("drain", "--host", hostname())).stderr).toContain("it has the last active node");
});

test("moves that exceed --wait-ms exit with 2, and status --check exits with 3 until they finish", async () => {
  const handoffs = blockHandoffs();
  expect(await runCommand("undrain", "node-2", "--wait-ms", "1")).toMatchObject({
    code: 2,
    stdout: expect.stringContaining("Still waiting for 128 shards"),
  });
  expect((await runCommand("status", "--check")).code).toBe(3);
  handoffs.release();
  await cluster.waitUntilStable();
  expect((await runCommand("status", "--check")).code).toBe(0);
});

test("a command exits with 1 if the target node is drained before its moves finish", async () => {
  await cluster.runAdminOperation("drain", { node: "node-2" });
  await cluster.waitUntilStable();
  const handoffs = blockHandoffs();
  const undrainResult = runCommand("undrain", "node-2");
  await waitUntil(() => handoffs.keys.length > 0);
  await cluster.runAdminOperation("drain", { node: "node-2" });
  handoffs.release();
  expect(await undrainResult).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("node-2 has stopped or been drained"),
  });
  await cluster.runAdminOperation("undrain", { node: "node-2" });
  await cluster.waitUntilStable();
});

test("hotspots reports a hot entity with its remedy, and every command escapes its id", async () => {
  const id = "\x1b[2J\u009b\u202eevil";
  await cluster.runAdminOperation("pause");
  const { node } = await cluster.locateEntity(counter, id);
  let isCalling = true;
  const callers = runConcurrently(32, async () => {
    while (isCalling) await cluster.client.entity(counter, id).add();
  });
  await freezeReportsWhen(cluster, [node!, "router-1"], ({ findings }) =>
    findings.some(({ kind }) => kind === "hot-entity"),
  ).finally(() => (isCalling = false));
  await callers;
  const results = await Promise.all([runCommand("hotspots", "--check"), runCommand("hotspots", "--json")]);
  expect(results[0]).toMatchObject({ code: 3, stdout: expect.stringContaining("shardling isolate") });
  const { entities, nodes, routers, shards } = JSON.parse(results[1].stdout);
  expect(entities[0]).toMatchObject({ type: "counter", id, shard: shards[0].shard, node: nodes[0].name });
  expect(entities[0].storeWaitMs).toBeGreaterThan(0);
  expect(routers[0].callsPerSecond).toBeGreaterThan(0);

  await runCommand("isolate", "counter", id);
  const commands = [
    ["inspect", "counter", id],
    ["entities", "counter"],
  ];
  results.push(...(await Promise.all(commands.map((args) => runCommand(...args)))));
  for (const { stdout } of results) {
    expect(stdout).toContain("\\u001b[2J\\u009b\\u202eevil");
    expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Cf}]/u);
  }
  expect((await runCommand("history")).stdout).toMatch(/an operator ran isolate [\da-f]{8}\n/);
});

test("top --json prints JSON Lines, and exits with 0 when its stdout is closed", async () => {
  const child = spawn(process.execPath, [CLI, "top", "--json"], { env: getEnvironment() });
  const [line] = await once(createInterface(child.stdout), "line");
  expect(JSON.parse(line).nodes).toHaveLength(2);
  child.stdout.destroy();
  expect(await once(child, "exit")).toEqual([0, null]);
});
