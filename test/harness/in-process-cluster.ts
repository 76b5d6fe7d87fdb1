/** Real routers, nodes and clients in the test's process, connected by gRPC on loopback and backed by a real store. */
import { afterAll, beforeAll, onTestFinished } from "vitest";
import type { AdminContext } from "../../admin/context.ts";
import { type AdminOperations, type OperationResult, runAdminOperation } from "../../admin/operations.ts";
import { createClient } from "../../client/create-client.ts";
import { type Client, connect, type ConnectOptions } from "../../client/index.ts";
import { HealthMonitor } from "../../cluster/health/health-monitor.ts";
import { ShardTableCache } from "../../cluster/shard-table-cache.ts";
import type { EntityId } from "../../core/ids.ts";
import { type Log, type LogFields, type Runtime, silentLog, systemRuntime } from "../../core/runtime.ts";
import type { EntityDefinition } from "../../entity/index.ts";
import { planMove } from "../../placement/operator-steps.ts";
import { applySteps } from "../../placement/steps.ts";
import { runRouter } from "../../router/router.ts";
import { type ServerEnvironment, startWithSystemEnvironment } from "../../server/environment.ts";
import type { RunningServer, ServerOptions } from "../../server/options.ts";
import { runNode } from "../../shard-node/node/run-node.ts";
import type { NodeOptions } from "../../shard-node/options.ts";
import { resolveNodeSettings } from "../../shard-node/settings.ts";
import type { ChecksummedStore } from "../../store/checksummed-store.ts";
import { openStore } from "../../store/open-store.ts";
import type { SecurityOptions } from "../../transport/auth/server-security.ts";
import { dialGrpc } from "../../transport/grpc/client.ts";
import { createRuntimeWithDelays } from "../support/runtimes.ts";
import { StoreSpy } from "../support/store-spy.ts";
import { TcpProxy } from "../support/tcp-proxy.ts";
import { waitUntil } from "../support/wait-until.ts";
import { acquireStore, type PooledStore } from "./pooled-store.ts";

/** Returns the members of the environment to replace for the server named `server`, such as its runtime. */
type EnvironmentOverride = (environment: ServerEnvironment, server: string) => Partial<ServerEnvironment>;

export interface InProcessClusterOptions {
  entities: NodeOptions["entities"];
  /** The nodes are named node-1, node-2 and so on. Default: 1. */
  nodeCount?: number;
  /** The routers are named router-1, router-2 and so on. Default: 1. */
  routerCount?: number;
  /** Default: an empty embedded store, through 1 connection that all servers share. */
  storeUrl?: string;
  /** The tokens and certificates of every node and router. */
  security?: SecurityOptions;
  /** The options of every node. */
  nodeOptions?: Partial<NodeOptions>;
  /** The options of `InProcessCluster.client`. */
  clientOptions?: ConnectOptions;
  /** The runtime of every node, router and client. Default: `systemRuntime`. */
  runtime?: Runtime;
  /** Makes servers poll their token and certificate files 20 times as often. */
  reloadsCredentialsQuickly?: boolean;
  overrideEnvironment?: EnvironmentOverride;
}

export interface LogLine {
  server: string;
  level: keyof Log;
  fields: LogFields;
  message: string;
}

/** Long enough that no node is evicted on a loaded machine. */
const LEASE_MS = 10_000;
const QUICK_RELOAD_RUNTIME = createRuntimeWithDelays((delayMs) => delayMs / 20);

export class InProcessCluster {
  readonly nodes: RunningServer[] = [];
  readonly routers: RunningServer[] = [];
  readonly storeSpy = new StoreSpy();
  readonly logs: LogLine[] = [];
  /** Connected to the routers that `start` created. */
  client!: Client;

  /** The store, without interception by `storeSpy`. */
  store!: ChecksummedStore;
  tableCache!: ShardTableCache;
  private options!: InProcessClusterOptions;
  private pooledStore: PooledStore | undefined;
  private isStoreUrlExposed = false;
  private stopPromise: Promise<void> | undefined;
  private readonly clients: Client[] = [];
  private readonly reloadTasks: { stop(): Promise<void> }[] = [];

  /** Reading it prevents reuse of the default store, because another process may then still be using it after `stop`. */
  get storeUrl(): string {
    this.isStoreUrlExposed = true;
    return this.getStoreUrl();
  }

  async start(options: InProcessClusterOptions): Promise<this> {
    this.options = options;
    const { nodeCount = 1, routerCount = 1, storeUrl } = options;
    if (storeUrl === undefined) this.pooledStore = await acquireStore();
    this.store = this.pooledStore?.connection ?? (await openStore(this.getStoreUrl()));
    this.tableCache = new ShardTableCache(systemRuntime, this.store, silentLog);
    while (this.nodes.length < nodeCount) await this.addNode();
    if (nodeCount > 0) await this.waitUntilStable();
    while (this.routers.length < routerCount) await this.addRouter();
    if (routerCount > 0) this.client = await this.connect(options.clientOptions);
    return this;
  }

  async addNode(overrides: Partial<NodeOptions> = {}): Promise<RunningServer> {
    const { entities, security, nodeOptions } = this.options;
    const name = `node-${this.nodes.length + 1}`;
    const options = { entities, name, leaseMs: LEASE_MS, ...security, ...nodeOptions, ...overrides };
    const settings = resolveNodeSettings(options);
    const node = await this.startServer(options, (environment) => runNode(environment, settings));
    this.nodes.push(node);
    return node;
  }

  async addRouter(overrides: ServerOptions = {}): Promise<RunningServer> {
    const name = `router-${this.routers.length + 1}`;
    const options = { name, listen: "127.0.0.1:0", ...this.options.security, ...overrides };
    const router = await this.startServer(options, (environment) => runRouter(environment, options));
    this.routers.push(router);
    return router;
  }

  async connect(overrides: ConnectOptions = {}): Promise<Client> {
    const { runtime } = this.options;
    const options = { routers: this.routers.map((router) => router.address), ...overrides };
    const client = await (runtime
      ? createClient(runtime, { dial: (address) => dialGrpc(address, options) }, options)
      : connect(options));
    this.clients.push(client);
    return client;
  }

  /** Runs an admin operation on the store, without a router, and waits for the moves that it starts. */
  async runAdminOperation<Name extends keyof AdminOperations>(
    name: Name,
    input: object = {},
  ): Promise<OperationResult<Name>> {
    const { store, tableCache } = this;
    const environment = { runtime: systemRuntime, log: silentLog, store };
    // It does not poll, so it has no ages: every member that has a record is listed.
    const healthMonitor = new HealthMonitor(environment, tableCache, () => undefined);
    await healthMonitor.stop();
    const context = { ...environment, tableCache, healthMonitor } as unknown as AdminContext;
    const result: any = await runAdminOperation(context, name, input);
    if (result.moves > 0 && !result.dryRun)
      await waitUntil(async () => (await this.runAdminOperation("progress", result)).moving === 0);
    return result;
  }

  getStatus() {
    return this.runAdminOperation("status");
  }

  locateEntity({ name }: EntityDefinition, id: EntityId) {
    return this.runAdminOperation("locate", { type: name, id });
  }

  /** Waits until every shard has an owner and no handoff is in progress. */
  async waitUntilStable(): Promise<void> {
    await waitUntil(async () => {
      const { total, moving, unowned } = (await this.getStatus()).shards;
      return total > 0 && moving + unowned === 0;
    });
  }

  /** Moves the entity's shard to the node named `nodeName`, and waits for the handoff to complete. */
  async moveEntity(definition: EntityDefinition, id: EntityId, nodeName: string): Promise<void> {
    const { point: keyHash } = await this.locateEntity(definition, id);
    await this.tableCache.update((table) => applySteps(table, planMove(table, keyHash, nodeName)));
    await waitUntil(async () => {
      const { node, movingTo } = await this.locateEntity(definition, id);
      return node === nodeName && movingTo === null;
    });
  }

  stop(): Promise<void> {
    return (this.stopPromise ??= this.stopOnce());
  }

  private async stopOnce(): Promise<void> {
    this.storeSpy.releaseAll();
    await Promise.all(this.clients.map((client) => client.close()));
    await Promise.all([...this.routers, ...this.nodes, ...this.reloadTasks].map((server) => server.stop()));
    await this.tableCache?.close();
    await this.store?.close();
    await (this.isStoreUrlExposed ? this.pooledStore?.destroy() : this.pooledStore?.release());
  }

  private getStoreUrl(): string {
    return this.pooledStore?.url ?? this.options.storeUrl!;
  }

  private startServer(
    options: ServerOptions & { name: string },
    runServer: (environment: ServerEnvironment) => ReturnType<typeof runNode>,
  ): Promise<RunningServer> {
    const server = options.name;
    const log = this.createLog(server);
    const usesDefaultStore = options.store === undefined && options.cluster === undefined;
    const sharedConnection = usesDefaultStore ? this.pooledStore?.connection : undefined;
    return startWithSystemEnvironment({ store: this.getStoreUrl(), log, ...options }, (systemEnvironment) => {
      if (this.options.reloadsCredentialsQuickly)
        this.reloadTasks.push(systemEnvironment.security!.startReloading(QUICK_RELOAD_RUNTIME, log));
      const environment = {
        ...systemEnvironment,
        runtime: this.options.runtime ?? systemRuntime,
        store: this.storeSpy.wrapStore(sharedConnection ?? systemEnvironment.store, server),
        leaseStore: this.storeSpy.wrapStore(sharedConnection ?? systemEnvironment.leaseStore, server),
      };
      return runServer({ ...environment, ...this.options.overrideEnvironment?.(environment, server) });
    });
  }

  private createLog(server: string): Log {
    const createWriter = (level: keyof Log) => (fields: LogFields, message: string) =>
      void this.logs.push({ server, level, fields, message });
    return {
      debug: createWriter("debug"),
      info: createWriter("info"),
      warn: createWriter("warn"),
      error: createWriter("error"),
    };
  }
}

/** Returns an `overrideEnvironment` option that gives `runtime` to node-1 only. */
export function overrideFirstNodeRuntime(runtime: Runtime): EnvironmentOverride {
  return (_environment, server) => (server === "node-1" ? { runtime } : {});
}

/** Call it inside a test. The cluster stops when the test ends. */
export function startCluster(options: InProcessClusterOptions): Promise<InProcessCluster> {
  const cluster = new InProcessCluster();
  onTestFinished(() => cluster.stop());
  return cluster.start(options);
}

/** Call it at the top of a file or suite. All its tests share the cluster. */
export function useSharedCluster(options: InProcessClusterOptions): InProcessCluster {
  const cluster = new InProcessCluster();
  beforeAll(() => cluster.start(options));
  afterAll(() => cluster.stop());
  return cluster;
}

/** Call it inside a test. Starts a proxy to the loopback port of `target`, which is an address or a URL. */
export async function startTcpProxy(target: string): Promise<TcpProxy> {
  const proxy = await TcpProxy.open(Number.parseInt(target.split(":").at(-1)!));
  onTestFinished(() => proxy.close());
  return proxy;
}
