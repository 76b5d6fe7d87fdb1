/** The tests share 1 deployment and 1 client, and run in order. */
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { connect } from "../../client/index.ts";
import { dialAdmin } from "../../transport/grpc/client.ts";
import { secrets } from "../e2e/deploy/compose-file.ts";
import { ComposeProject, type ServiceName } from "./compose-project.ts";
import { startEngine } from "./engine.ts";
import type { TrafficReport } from "./traffic.ts";

const POLL_OPTIONS = { timeout: 90_000, interval: 1000 };

const resources = new AsyncDisposableStack();
let project: ComposeProject;
let report: TrafficReport = { callCount: 0, errors: [] };
let stopTraffic: () => Promise<unknown>;

async function getPublishedAddress(containerId: string): Promise<string> {
  return project.runEngine("port", containerId, "7400");
}

async function listRouterAddresses(): Promise<string[]> {
  return Promise.all((await project.listContainers("router")).map(getPublishedAddress));
}

/** Waits until every shard is served, and the client's calls reach each of `nodeCount` nodes and `routerCount` routers. */
async function expectBusyServers(nodeCount: number, routerCount: number): Promise<void> {
  const admin = dialAdmin((await listRouterAddresses())[0], { token: secrets.ADMIN_TOKEN });
  const countBusyServers = async () => {
    const { health, nodes, routers }: any = await admin.runOperation("status", {}, 20_000);
    const countBusy = (servers: any[]) => servers.filter(({ callsPerSecond }) => callsPerSecond > 0).length;
    return { ready: health.ready, nodes: [nodes.length, countBusy(nodes)], routers: countBusy(routers) };
  };
  await expect
    .poll(countBusyServers, POLL_OPTIONS)
    .toEqual({ ready: true, nodes: [nodeCount, nodeCount], routers: routerCount })
    .finally(() => admin.close());
  expect(report.errors).toEqual([]);
}

async function expectBalances(expectedBalances: number[]): Promise<void> {
  await using client = await connect({ routers: await listRouterAddresses(), token: secrets.CLIENT_TOKEN });
  const readBalances = () =>
    Promise.all(
      expectedBalances.map((_, index) => client.entity<any>("account", `account-${index}`).balance()),
    );
  // The credit of a transfer is delivered after its reply.
  await expect.poll(readBalances, POLL_OPTIONS).toEqual(expectedBalances);
}

beforeAll(async () => {
  const directory = resources.adopt(mkdtempSync(join(tmpdir(), "shardling-containers-")), (path) =>
    rmSync(path, { recursive: true }),
  );
  project = new ComposeProject(resources.use(await startEngine(directory)), directory);
  resources.defer(() => project.remove());
  await project.buildImage();
});
afterEach(async ({ task }) => {
  if (task.result?.state !== "fail") return;
  console.error(await project.runCompose("logs", "--tail", "15"));
  const containerIds = (await project.runCompose("ps", "--quiet", "router", "node")).split("\n");
  console.error(await project.runEngine("inspect", "--format", "{{json .State.Health}}", ...containerIds));
});
afterAll(() => resources.disposeAsync());

test("the services become healthy, and 1 client uses both routers through their DNS name", async () => {
  await project.startServices();
  expect(new Set(await listRouterAddresses()).size).toBe(2);
  const traffic = project.spawnScript(join(import.meta.dirname, "traffic.ts"), [secrets.CLIENT_TOKEN]);
  createInterface(traffic.stdout).on("line", (line) => (report = JSON.parse(line)));
  const trafficExit = once(traffic, "close");
  stopTraffic = () => (traffic.stdin.end(), trafficExit);
  await expectBusyServers(3, 2);
});

test("an added node gets shards, and the client finds an added router", async () => {
  await project.startServices({ node: 4, router: 3 });
  await expectBusyServers(4, 3);
});

test("killing a node and a router fails no call", async () => {
  const containerIds = [
    (await project.listContainers("node"))[0],
    (await project.listContainers("router"))[0],
  ];
  await project.runEngine("kill", ...containerIds);
  await project.runEngine("rm", "--force", ...containerIds);
  await expectBusyServers(3, 2);
});

test("a rolling restart onto --workers 2 fails no call, and each old container exits with 0", async () => {
  project.setOverrides({ environment: { SHARDLING_WORKERS: "2" }, mem_limit: "1g" });
  for (const serviceName of ["router", "node"] satisfies ServiceName[]) {
    const oldContainerIds = await project.listContainers(serviceName);
    for (const containerId of oldContainerIds) {
      await project.startServices({ [serviceName]: oldContainerIds.length + 1 });
      await project.runEngine("stop", containerId);
      expect(await project.runEngine("inspect", "--format", "{{.State.ExitCode}}", containerId)).toBe("0");
      await project.runEngine("rm", containerId);
    }
  }
  // The client has 1 connection to each router container, and so uses 1 of its workers.
  await expectBusyServers(6, 2);
});

test("the workers divide the container's memory limit, and killed ones are restarted inside it", async () => {
  for (const serviceName of ["router", "node"] satisfies ServiceName[]) {
    const [containerId] = await project.listContainers(serviceName);
    const runShell = (script: string) => project.runEngine("exec", containerId, "sh", "-c", script);
    // Half of what the supervisor leaves of 1 GiB, for each of 2 workers. The brackets keep grep from matching itself.
    const listWorkerPids = async () =>
      (await runShell("grep -ls 'max-heap-size=23[2]' /proc/[0-9]*/cmdline; true")).match(/\d+/g) ?? [];
    const oldPids: string[] = await listWorkerPids();
    expect(oldPids).toHaveLength(2);
    await runShell(`kill -KILL ${oldPids.join(" ")}`);
    await expect
      .poll(async () => (await listWorkerPids()).filter((pid) => !oldPids.includes(pid)), POLL_OPTIONS)
      .toHaveLength(2);
  }
  await expectBusyServers(6, 2);
});

test("every balance is exact", async () => {
  expect(await stopTraffic()).toEqual([0, null]);
  const { callCount, errors, expectedBalances } = report;
  console.log(`${callCount} deposits and transfers, ${errors.length} errors`);
  expect(errors).toEqual([]);
  expect(callCount).toBeGreaterThan(1000);
  await expectBalances(expectedBalances!);
});

test("the volumes keep every balance when all containers are replaced", async () => {
  project.setOverrides({});
  await project.runCompose("down");
  await project.startServices();
  await expectBalances(report.expectedBalances!);
});
