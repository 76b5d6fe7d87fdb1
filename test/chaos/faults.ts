/** The kinds of fault. Each is injected into one target, lasts a random time, and is then reverted. */
import { setTimeout as sleep } from "node:timers/promises";
import { callAdmin } from "../../cli/admin-client.ts";
import type { ProcessCluster } from "../harness/process-cluster.ts";
import type { ServerProcess } from "../harness/server-process.ts";
import { restartNatsServers } from "../support/nats-supervisor.ts";
import type { SeededRandom } from "../support/seeded-random.ts";
import type { SmallDisk } from "../support/small-disk.ts";
import type { TcpProxy } from "../support/tcp-proxy.ts";
import { retryUntilSuccess } from "../support/wait-until.ts";

const MIN_NODE_COUNT = 3;
const MAX_NODE_COUNT = 5;
/** Shorter than, close to and longer than the default lease of 2,000 ms. */
const DURATION_RANGES_MS = [
  [50, 1500],
  [1500, 3000],
  [3000, 6000],
] as const;

export interface FaultTarget {
  readonly name: string;
}

export const WHOLE_CLUSTER: FaultTarget = { name: "the whole cluster" };

export interface Fault<Target extends FaultTarget = FaultTarget> {
  kind: string;
  /** No other fault may be active at the same time. */
  isExclusive?: boolean;
  listTargets(): Target[] | Promise<Target[]>;
  /** Resolves when the fault has been reverted. */
  inject(target: Target, random: SeededRandom): Promise<void>;
}

type ServerFault = Fault<ServerProcess>;
type StoreServer = ProcessCluster["storeServers"][number];

function sleepForFaultDuration(random: SeededRandom): Promise<void> {
  const [minMs, maxMs] = random.pickItem(DURATION_RANGES_MS);
  return sleep(random.nextUniform(minMs, maxMs));
}

const filterRunning = (servers: (ServerProcess | undefined)[]) =>
  servers.flatMap((server) => (server?.isRunning ? server : []));

function createProcessFaults(targetKind: string, listTargets: ServerFault["listTargets"]): ServerFault[] {
  return [
    {
      kind: `kill ${targetKind}`,
      listTargets,
      async inject(server, random) {
        await server.kill();
        await sleepForFaultDuration(random);
        await server.start();
      },
    },
    {
      kind: `suspend ${targetKind}`,
      listTargets,
      async inject(server, random) {
        server.suspend();
        await sleepForFaultDuration(random);
        server.resume();
      },
    },
  ];
}

function createNetworkFaults(
  connectionKind: string,
  listTargets: ServerFault["listTargets"],
  getProxies: (server: ServerProcess) => TcpProxy[],
): ServerFault[] {
  return (["disconnect", "blackhole"] as const).map((method) => ({
    kind: `${method} ${connectionKind}`,
    listTargets,
    async inject(server, random) {
      const direction = random.pickItem(["requests", "replies", "both"] as const);
      for (const proxy of getProxies(server)) proxy[method](direction);
      await sleepForFaultDuration(random);
      for (const proxy of getProxies(server)) proxy.clearFault();
    },
  }));
}

function createStoreFaults(
  targetKind: string,
  getServer: () => StoreServer | Promise<StoreServer>,
): Fault<StoreServer>[] {
  const listTargets = async () => [await getServer()];
  return [
    {
      kind: `kill ${targetKind}`,
      listTargets,
      async inject(server, random) {
        await server.kill();
        await sleepForFaultDuration(random);
        await server.restart();
      },
    },
    {
      kind: `suspend ${targetKind}`,
      listTargets,
      async inject(server, random) {
        server.pause();
        // 2 durations, so that a NATS leader often resumes after another has been elected.
        await sleepForFaultDuration(random);
        await sleepForFaultDuration(random);
        server.resume();
      },
    },
  ];
}

function createFillDiskFault({ nats, postgres, storeServers }: ProcessCluster, disk: SmallDisk): Fault {
  return {
    kind: "fill disk",
    // Other faults restart store servers, which cannot start on a full disk.
    isExclusive: storeServers.length > 0,
    // The leases may be on the disk, so any node may be evicted.
    listTargets: () => [WHOLE_CLUSTER],
    async inject(_, random) {
      // 2 durations, because a store first uses the space that is already allocated to its files.
      await disk.keepFullDuring(async () => {
        await sleepForFaultDuration(random);
        await sleepForFaultDuration(random);
      });
      if (nats) await restartNatsServers(nats);
      await postgres?.ensureRunning();
    },
  };
}

function createMembershipFaults(cluster: ProcessCluster): ServerFault[] {
  return [
    {
      kind: "drain node",
      listTargets: () => filterRunning(cluster.nodes),
      async inject(node) {
        await node.drain();
        if (filterRunning(cluster.nodes).length < MIN_NODE_COUNT) await node.start();
      },
    },
    {
      kind: "drain router",
      listTargets: () => filterRunning(cluster.routers),
      async inject(router) {
        await router.drain();
        await router.start();
      },
    },
    {
      kind: "join node",
      async listTargets() {
        if (cluster.nodes.length < MAX_NODE_COUNT) await cluster.addServer("node");
        return cluster.nodes.filter((node) => !node.isRunning);
      },
      async inject(node) {
        await node.start();
      },
    },
  ];
}

/** Restarts each node in turn with a higher `version` of the wallet type. */
export function createRollingUpgradeFault(cluster: ProcessCluster): Fault {
  return {
    kind: "rolling upgrade",
    // If the only upgraded node failed, its records would be unreadable on the others, as after a rollback.
    isExclusive: true,
    listTargets: () => [WHOLE_CLUSTER],
    async inject(_, random) {
      await cluster.waitUntilStable();
      process.env.CHAOS_WALLET_VERSION = String(Number(process.env.CHAOS_WALLET_VERSION ?? 1) + 1);
      for (const node of filterRunning(cluster.nodes)) {
        await node.drain();
        await node.start();
        // Transactions now span nodes of both versions.
        await sleep(random.nextUniform(200, 2000));
      }
    },
  };
}

function createAdminFaults(cluster: ProcessCluster): Fault[] {
  type ShardOperation = (
    routerAddress: string,
    shard: { shard: string; node: string | null },
    random: SeededRandom,
  ) => Promise<unknown>;
  const operations: Record<string, ShardOperation> = {
    async move(routerAddress, { shard, node: ownerName }, random) {
      const node = random.pickItem(
        filterRunning(cluster.nodes).filter(({ name }) => name !== ownerName),
      ).name;
      await callAdmin(routerAddress, "move", { shard, node });
      await sleepForFaultDuration(random);
      await callAdmin(routerAddress, "unpin", { shard });
    },
    split: (routerAddress, { shard }) => callAdmin(routerAddress, "split", { shard }),
    rebalance: (routerAddress) => callAdmin(routerAddress, "rebalance"),
  };
  return Object.entries(operations).map(([kind, runOperation]) => ({
    kind,
    listTargets: () => [{ name: "the shard table" }],
    // A concurrent fault can make an attempt fail.
    inject: (_, random) =>
      retryUntilSuccess(async () => {
        const { address } = random.pickItem(filterRunning(cluster.routers));
        const { shards } = await callAdmin(address, "shards");
        const hottestShards = shards
          .sort((left, right) => right.callsPerSecond - left.callsPerSecond)
          .slice(0, 20);
        await runOperation(address, random.pickItem(hottestShards), random);
      }),
  }));
}

export function createFullRestartFault(cluster: ProcessCluster): Fault {
  return {
    kind: "restart everything",
    isExclusive: true,
    listTargets: () => [WHOLE_CLUSTER],
    async inject() {
      const servers = filterRunning(cluster.servers);
      const { storeServers } = cluster;
      await Promise.all([...storeServers, ...servers].map((server) => server.kill()));
      await Promise.all(storeServers.map((server) => server.restart()));
      await Promise.all(servers.map((server) => server.start()));
      await cluster.waitUntilStable();
    },
  };
}

/** `cluster` must have been started with `proxied`. */
export function createFaults(cluster: ProcessCluster): Fault[] {
  const { nats, postgres, disk } = cluster;
  const listNodes = () => filterRunning(cluster.nodes);
  const listRouters = () => filterRunning(cluster.routers);
  const getInboundProxies = (server: ServerProcess) => [server.proxies!.inbound];
  const getStoreProxies = (server: ServerProcess) => server.proxies!.toStore;
  return [
    ...createProcessFaults("node", listNodes),
    ...createProcessFaults("router", listRouters),
    ...createProcessFaults("coordinator", async () => filterRunning([await cluster.getCoordinator()])),
    ...createNetworkFaults("client-router", listRouters, getInboundProxies),
    ...createNetworkFaults("router-node", listNodes, getInboundProxies),
    ...(nats ? createNetworkFaults("node-NATS", listNodes, getStoreProxies) : []),
    ...(nats ? createNetworkFaults("router-NATS", listRouters, getStoreProxies) : []),
    ...(nats ? createStoreFaults("NATS leader", () => nats.waitForLeader()) : []),
    ...(postgres ? createNetworkFaults("node-PostgreSQL", listNodes, getStoreProxies) : []),
    ...(postgres ? createStoreFaults("PostgreSQL", () => postgres) : []),
    ...(disk ? [createFillDiskFault(cluster, disk)] : []),
    ...createMembershipFaults(cluster),
    ...createAdminFaults(cluster),
  ];
}
