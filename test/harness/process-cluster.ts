/** Nodes and routers as child processes with default settings, and optionally their store. It needs no vitest. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { callAdmin, type OperationResult } from "../../cli/admin-client.ts";
import { CLI, spawnServer } from "../../examples/local-cluster.ts";
import { createNatsUrl, type NatsCluster, startNatsCluster } from "../support/nats.ts";
import { type PostgresServer, startPostgres } from "../support/postgres.ts";
import type { SmallDisk } from "../support/small-disk.ts";
import { TcpProxy } from "../support/tcp-proxy.ts";
import { retryUntilSuccess } from "../support/wait-until.ts";
import { ServerProcess, type ServerProxies, type ServerRole } from "./server-process.ts";

/** Matches the message that the coordinator logs for an eviction. The record's `node` field is the evicted node. */
export const EVICTION_LOG_PATTERN = /evicted a node whose lease expired/;

/** "nats" is 3 servers. "postgres" is PostgreSQL as the state store, with the embedded store for the cluster's records. */
export type StoreKind = "embedded" | "nats" | "postgres";
type ClusterStatus = OperationResult<"status">;

export interface ProcessClusterOptions {
  /** A store for the cluster to create and remove, or the URL of one that the caller manages. */
  store: StoreKind | { url: string };
  /** The module that exports the entity definitions. */
  modulePath: string;
  /** Default: 0. */
  nodeCount?: number;
  /** Default: 0. */
  routerCount?: number;
  /** Puts a `TcpProxy` on every connection. The proxies run in this process, so do not measure latency with them. */
  proxied?: boolean;
  /** Holds the data of the state store. The caller removes it after `stop`. */
  disk?: SmallDisk | undefined;
  onLog?: (server: ServerProcess, line: string) => void;
}

export interface ServerOverrides {
  /** Default: node-1, node-2, … and router-1, router-2, … */
  name?: string;
  flags?: string[];
  /** Arguments for Node.js that replace the CLI and its command. The program gets the same flags as the CLI would. */
  program?: string[];
}

interface RunningStore {
  /** For `--store`. */
  url: string;
  nats?: NatsCluster;
  postgres?: PostgresServer;
  stop?(): Promise<void> | void;
}

function createEmbeddedStore(): RunningStore {
  const directory = mkdtempSync(join(tmpdir(), "shardling-process-cluster-"));
  const stop = () => {
    process.off("exit", stop);
    rmSync(directory, { recursive: true, force: true });
  };
  process.on("exit", stop);
  return { url: `file:${directory}`, stop };
}

async function startStore(kind: StoreKind, disk: SmallDisk | undefined): Promise<RunningStore> {
  if (kind === "embedded")
    return disk ? { url: `file:${join(disk.directory, "store")}` } : createEmbeddedStore();
  if (kind === "nats") {
    const nats = await startNatsCluster(3, disk && { dataDirectory: disk.directory });
    return { url: nats.url, nats, stop: () => nats.stop() };
  }
  const postgres = await startPostgres(disk && { parentDirectory: disk.directory });
  const embeddedStore = createEmbeddedStore();
  return { url: embeddedStore.url, postgres, stop: () => postgres.stop().then(() => embeddedStore.stop?.()) };
}

export class ProcessCluster implements AsyncDisposable {
  readonly servers: ServerProcess[] = [];
  /** Describes each process that exited without `kill`, `stop` or `drain`. */
  readonly unexpectedExits: string[] = [];
  readonly storeUrl: string;
  readonly nats: NatsCluster | undefined;
  readonly postgres: PostgresServer | undefined;
  private readonly options: ProcessClusterOptions;
  private readonly resources = new AsyncDisposableStack();

  private constructor(options: ProcessClusterOptions, store: RunningStore) {
    this.options = options;
    this.storeUrl = store.url;
    this.nats = store.nats;
    this.postgres = store.postgres;
    this.resources.defer(() => store.stop?.());
  }

  /** If there are both nodes and routers, this waits until the cluster is stable. */
  static async start(options: ProcessClusterOptions): Promise<ProcessCluster> {
    const { nodeCount = 0, routerCount = 0, store, disk } = options;
    await using rollback = new AsyncDisposableStack();
    const runningStore = typeof store === "string" ? await startStore(store, disk) : store;
    const cluster = rollback.use(new ProcessCluster(options, runningStore));
    for (let index = 0; index < nodeCount; index++) await cluster.addServer("node");
    for (let index = 0; index < routerCount; index++) await cluster.addServer("router");
    await Promise.all(cluster.servers.map((server) => server.start()));
    if (nodeCount > 0 && routerCount > 0) await cluster.waitUntilStable();
    rollback.move();
    return cluster;
  }

  get disk(): SmallDisk | undefined {
    return this.options.disk;
  }

  get storeServers() {
    return this.postgres ? [this.postgres] : (this.nats?.servers ?? []);
  }

  get nodes(): ServerProcess[] {
    return this.servers.filter(({ role }) => role === "node");
  }

  get routers(): ServerProcess[] {
    return this.servers.filter(({ role }) => role === "router");
  }

  /** Adds a server without starting it. */
  async addServer(role: ServerRole, overrides: ServerOverrides = {}): Promise<ServerProcess> {
    const proxies = this.options.proxied ? await this.openProxies() : undefined;
    const {
      name = `${role}-${this.servers.filter((server) => server.role === role).length + 1}`,
      program = role === "node" ? [CLI, role, this.options.modulePath] : [CLI, role],
    } = overrides;
    const flags = ["--name", name, ...this.getStoreFlags(proxies), ...(overrides.flags ?? [])];
    if (proxies && role === "node") flags.push("--advertise", proxies.inbound.address);
    const server: ServerProcess = new ServerProcess({
      role,
      name,
      proxies,
      spawn: (listenAddress) => spawnServer([...program, "--listen", listenAddress, ...flags]),
      onLog: (line) => this.options.onLog?.(server, line),
      onUnexpectedExit: (status) =>
        this.unexpectedExits.push(`${name} exited with ${status}:\n${server.log.slice(-20).join("\n")}`),
    });
    this.servers.push(server);
    return server;
  }

  async startNode(overrides?: ServerOverrides): Promise<ServerProcess> {
    return (await this.addServer("node", overrides)).start();
  }

  /** Returns the output of `status --json` from the first router that replies. */
  getStatus(): Promise<ClusterStatus> {
    const runningRouters = this.routers.filter((router) => router.isRunning);
    return Promise.any(runningRouters.map(({ address }) => callAdmin(address, "status")));
  }

  async getCoordinator(): Promise<ServerProcess | undefined> {
    const coordinator = (await this.getStatus()).nodes.find((node) => node.coordinator);
    return this.nodes.find(({ name }) => name === coordinator?.name);
  }

  /** Waits until exactly the running nodes are listed, each owns shards, and no shard is moving or unowned. */
  waitUntilStable(): Promise<ClusterStatus> {
    const joinNames = (nodes: { name: string }[]) => String(nodes.map(({ name }) => name).sort());
    return retryUntilSuccess(async () => {
      const status = await this.getStatus();
      const { nodes, shards } = status;
      const isStable =
        joinNames(nodes) === joinNames(this.nodes.filter((node) => node.isRunning)) &&
        nodes.every((node) => node.state === "active" && node.shards > 0) &&
        shards.moving + shards.unowned === 0;
      if (isStable) return status;
      throw new Error(`the cluster is not stable: ${JSON.stringify({ nodes, shards })}`);
    });
  }

  /** An evicted incarnation never rejoins, so each eviction removes one of the incarnations of `earlierStatus`. */
  async listEvictedSince(earlierStatus: ClusterStatus): Promise<string[]> {
    const incarnations = new Set((await this.waitUntilStable()).nodes.map((node) => node.incarnation));
    return earlierStatus.nodes.filter((node) => !incarnations.has(node.incarnation)).map(({ name }) => name);
  }

  async killServers(): Promise<void> {
    await Promise.all(this.servers.map((server) => server.kill()));
  }

  async stop(): Promise<void> {
    await this.killServers();
    await this.resources.disposeAsync();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  getStoreFlags(proxies?: ServerProxies): string[] {
    const proxyAddresses = proxies?.toStore.map(({ address }) => address).join(",");
    if (this.nats && proxyAddresses) return ["--store", createNatsUrl(proxyAddresses)];
    const stateStoreUrl = this.postgres?.url.replace(/(?<=@)[^/]+/, (address) => proxyAddresses ?? address);
    return ["--store", this.storeUrl, ...(stateStoreUrl ? ["--state-store", stateStoreUrl] : [])];
  }

  /** The NATS store connects only to the servers in its URL, so it cannot bypass these proxies. */
  private async openProxies(): Promise<ServerProxies> {
    const openProxy = async (targetPort?: number) =>
      this.resources.adopt(await TcpProxy.open(targetPort), (proxy) => proxy.close());
    const toStore = await Promise.all(this.storeServers.map(({ port }) => openProxy(port)));
    return { inbound: await openProxy(), toStore };
  }
}
