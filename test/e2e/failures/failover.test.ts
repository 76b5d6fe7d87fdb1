/** Child processes with default settings, under steady calls that have the default timeout. */
import { connect } from "shardling/client";
import { describe, type TestContext, test } from "vitest";
import { BANK_MODULE_PATH, DepositProbes } from "../../harness/deposit-probes.ts";
import { EVICTION_LOG_PATTERN, ProcessCluster, type StoreKind } from "../../harness/process-cluster.ts";
import { isNatsAvailable } from "../../support/nats.ts";
import { reservePorts } from "../../support/reserve-ports.ts";
import { TcpProxy } from "../../support/tcp-proxy.ts";
import { waitUntil } from "../../support/wait-until.ts";

const ACCOUNT_COUNT = 24;
/** The probes send about 50 deposits per second, except just before a fault. */
const PROBE_PAUSE_MS = 500;

async function startProcessCluster(
  { onTestFinished, skip }: TestContext,
  store: StoreKind,
  { nodeCount = 3, routerCount = 1 } = {},
) {
  skip(store === "nats" && !isNatsAvailable, "nats-server is not available");
  const cluster = await ProcessCluster.start({ store, modulePath: BANK_MODULE_PATH, nodeCount, routerCount });
  onTestFinished(() => cluster.stop());
  return cluster;
}

/** Half of the probes use a routed client, and half a direct one. */
async function startProbes({ onTestFinished }: TestContext, routers: string[]) {
  const clients = await Promise.all([false, true].map((direct) => connect({ routers, direct })));
  const probes = new DepositProbes(clients, ACCOUNT_COUNT);
  probes.meanPauseMs = PROBE_PAUSE_MS;
  onTestFinished(async () => {
    await Promise.all([probes.stop(), ...clients.map((client) => client.close())]);
  });
  await probes.waitForReplies();
  return probes;
}

/** Calls `injectFault` under a load that keeps deposits in flight. */
async function injectUnderLoad(probes: DepositProbes, injectFault: () => Promise<unknown>) {
  probes.meanPauseMs = 10;
  probes.resetMeasurements();
  await probes.waitForReplies();
  await injectFault();
  probes.meanPauseMs = PROBE_PAUSE_MS;
}

async function expectRecovery({ expect }: TestContext, cluster: ProcessCluster, probes: DepositProbes) {
  probes.resetMeasurements();
  await probes.waitForReplies();
  expect([...probes.errors, ...probes.incorrectReplies, ...cluster.unexpectedExits]).toEqual([]);
}

describe.concurrent("failover", { timeout: 90_000 }, () => {
  test.for<StoreKind>(["embedded", "nats"])(
    "%s store: killing a node and then the coordinator fails no call and loses no deposit",
    async (store, context) => {
      const cluster = await startProcessCluster(context, store);
      const probes = await startProbes(context, [cluster.routers[0].address]);
      const coordinator = await cluster.getCoordinator();
      for (const node of [cluster.nodes.find((candidate) => candidate !== coordinator), coordinator]) {
        const statusBefore = await cluster.waitUntilStable();
        await injectUnderLoad(probes, () => node.kill());
        await expectRecovery(context, cluster, probes);
        context.expect(await cluster.listEvictedSince(statusBefore)).toEqual([node.name]);
        // The chaos run counts evictions by this record.
        await waitUntil(() =>
          cluster.nodes.some((server) => server.findLogRecords(EVICTION_LOG_PATTERN, { node: node.name })[0]),
        );
      }
    },
  );

  test("after a restart of every NATS server, the nodes resume and none is evicted", async (context) => {
    const { expect } = context;
    const cluster = await startProcessCluster(context, "nats", { nodeCount: 2 });
    const routers = [cluster.routers[0].address];
    const probes = await startProbes(context, routers);
    const statusBefore = await cluster.waitUntilStable();
    const { servers } = cluster.nats;
    await injectUnderLoad(probes, () => Promise.all(servers.map((server) => server.kill())));
    // The outage must be longer than the 2,000 ms lease, or no node could be evicted.
    const client = await connect({ routers });
    await expect(client.entity("account", "a").balance(undefined, { timeoutMs: 3000 })).rejects.toMatchObject(
      {
        code: "timeout",
      },
    );
    await client.close();
    await Promise.all(servers.map((server) => server.restart()));

    await expectRecovery(context, cluster, probes);
    expect(await cluster.listEvictedSince(statusBefore)).toEqual([]);
    await waitUntil(() =>
      cluster.nodes.some((node) => node.findLogRecords(/renewed the lease after it had expired/)[0]),
    );
  });

  test("clients skip unreachable routers, and follow a node that restarts on a new port", async (context) => {
    const { expect } = context;
    const cluster = await startProcessCluster(context, "embedded", { nodeCount: 1, routerCount: 2 });
    const [firstRouter, secondRouter] = cluster.routers;
    const blackhole = await TcpProxy.open(Number(secondRouter.address.split(":")[1]));
    context.onTestFinished(() => blackhole.close());
    blackhole.blackhole();
    const closedPort = { address: `127.0.0.1:${(await reservePorts(1))[0]}` };
    const addresses = [closedPort, blackhole, firstRouter, secondRouter].map(({ address }) => address);
    const probes = await startProbes(context, addresses);

    await injectUnderLoad(probes, () => firstRouter.kill());
    await expectRecovery(context, cluster, probes);

    const [node] = cluster.nodes;
    const oldAddress = node.address;
    await injectUnderLoad(probes, () => node.kill());
    await node.start();
    await expectRecovery(context, cluster, probes);
    expect(node.address).not.toBe(oldAddress);
    expect((await cluster.waitUntilStable()).nodes).toMatchObject([
      { name: node.name, address: node.address },
    ]);
  });
});
