import { expect, test } from "vitest";
import { type FixedLatencyCluster, startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";

async function startCluster() {
  const cluster = await startFixedLatencyCluster({ nodeCount: 2, leaseMs: 30_000 });
  await cluster.advance(10_000);
  return cluster;
}

/** Returns a function that ends the fault. */
async function blockConnections(cluster: FixedLatencyCluster, name: string) {
  const { nodes } = await cluster.runAdminOperation("status");
  const { address } = nodes.find((node) => node.name === name)!;
  const acceptConnections = cluster.network.refuseConnections(address);
  for (const stream of cluster.network.findStreams("router-1", name)) stream.reset("reset");
  return { address, acceptConnections };
}

async function collectFindingKinds(cluster: FixedLatencyCluster, durationMs: number): Promise<string[]> {
  const kinds = new Set<string>();
  for (let elapsedMs = 0; elapsedMs < durationMs; elapsedMs += 100) {
    for (const { kind } of (await cluster.runAdminOperation("status")).health.findings) kinds.add(kind);
    await cluster.advance(100);
  }
  return [...kinds];
}

test("a running node that refuses connections is an outage until it accepts one", async () => {
  const cluster = await startCluster();
  const { address, acceptConnections } = await blockConnections(cluster, "node-2");
  expect(await collectFindingKinds(cluster, 2000)).toEqual([]);
  await cluster.advance(2000);
  const cause = expect.stringMatching(`node node-2 .* at ${address}: .+`);
  expect((await cluster.runAdminOperation("status")).health).toMatchObject({
    state: "down",
    ready: false,
    findings: [{ kind: "node-unreachable", node: "node-2", address, cause }],
  });
  acceptConnections();
  await cluster.advance(2000);
  expect((await cluster.runAdminOperation("status")).health).toMatchObject({ ready: true, findings: [] });
});

test("a killed node is down, and never unreachable", async () => {
  const cluster = await startCluster();
  cluster.killServer(cluster.servers.get("node-2")!);
  expect(await collectFindingKinds(cluster, 8000)).toEqual(["node-down"]);
});

test.for([3000, 5000, 8000])(
  "a node whose event loop is blocked for %i ms is never unreachable",
  async (blockMs) => {
    const cluster = await startCluster();
    const resumeNode = cluster.getProcess("node-2").pause();
    expect(await collectFindingKinds(cluster, blockMs)).not.toContain("node-unreachable");
    resumeNode();
    expect(await collectFindingKinds(cluster, 5000)).not.toContain("node-unreachable");
  },
);

test("a rolling restart has no unreachable node", async () => {
  const cluster = await startCluster();
  await cluster.replaceNode();
  expect(await collectFindingKinds(cluster, 8000)).toEqual([]);
  expect(cluster.logEntries.filter((entry) => "finding" in entry)).toEqual([]);
});
