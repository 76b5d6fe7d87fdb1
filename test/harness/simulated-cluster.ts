/**
 * Real nodes, routers and clients, each in a simulated process, on a memory network and a memory store in virtual time.
 * Tests create one with simulated/start-cluster.ts. This file does not import vitest, because `npm run simulate` uses it.
 */
import { createClient } from "../../client/create-client.ts";
import type { Client, ConnectOptions } from "../../client/types.ts";
import { type LogFields, silentLog, sleep } from "../../core/runtime.ts";
import { type RouterOptions, runRouter } from "../../router/router.ts";
import type { ServerEnvironment } from "../../server/environment.ts";
import type { NodeOptions } from "../../shard-node/options.ts";
import type { MemoryDatabase } from "../../testing/memory-store.ts";
import { SeededRandom } from "../support/seeded-random.ts";
import { LoadGenerator } from "./simulated/load-generator.ts";
import {
  type InspectionOptions,
  type NodeInspector,
  startInspectableNode,
} from "./simulated/node-internals.ts";
import { SimulatedNetwork } from "./simulated/simulated-network.ts";
import { SimulatedProcess } from "./simulated/simulated-process.ts";
import { STORE_TIMEOUT_ERROR } from "./simulated/simulated-store.ts";
import type { TraceWriter } from "./simulated/simulator.ts";
import { cpuResource } from "./simulated/cpu-resource.ts";
import { sleepResource } from "./simulated/sleep-resource.ts";
import { StoredRecords } from "./simulated/stored-records.ts";
import type { TimingModel } from "./simulated/timing-model.ts";

const ROUTER_PORT = 7400;

/** Returns the parts of the environment to replace for one node, router or client. */
export type EnvironmentOverride = (
  environment: ServerEnvironment,
  host: string,
) => Partial<ServerEnvironment> | undefined;

export interface SimulatedClusterOptions extends InspectionOptions {
  getNodeOptions(process: SimulatedProcess): NodeOptions;
  overrideEnvironment?: EnvironmentOverride | undefined;
  trace?: TraceWriter | undefined;
}

export type ServerRole = "node" | "router";

export interface SimulatedServer {
  readonly role: ServerRole;
  readonly process: SimulatedProcess;
  state: "starting" | "running" | "stopping";
  /** Resolves once the server is running. Never settles if it is killed first. */
  readonly started: Promise<void>;
  /** Defined for nodes. */
  readonly inspector: NodeInspector | undefined;
  /** Shuts down gracefully. */
  stop(): Promise<void>;
  /** Starts a new process on the same host with the same options. Stop or kill this one first. */
  restart(): SimulatedServer;
}

export interface SimulatedClient extends Client {
  readonly process: SimulatedProcess;
}

export const getRouterAddress = (host: string) => `${host}:${ROUTER_PORT}`;

export class SimulatedCluster<Timing extends TimingModel = TimingModel> {
  readonly timing: Timing;
  /** The runtime of the test itself. */
  readonly runtime: Timing["runtime"];
  readonly network: SimulatedNetwork;
  readonly database: MemoryDatabase;
  readonly records: StoredRecords;
  readonly load: LoadGenerator;
  /** For the choices of a test. It is independent of the randomness of the processes. */
  readonly random = new SeededRandom(0);
  /** The live servers by host, oldest first. A server's name is its host. */
  readonly servers = new Map<string, SimulatedServer>();
  readonly clients: SimulatedClient[] = [];
  /** The warnings and errors that any process has logged. */
  readonly logEntries: (LogFields & { host: string; message: string })[] = [];
  private readonly options: SimulatedClusterOptions;
  private wallClockSkewMs = 0;

  constructor(timing: Timing, options: SimulatedClusterOptions) {
    this.timing = timing;
    this.options = options;
    this.runtime = timing.runtime;
    this.network = new SimulatedNetwork(timing);
    this.database = timing.database;
    this.records = new StoredRecords(timing.database);
    this.load = new LoadGenerator(timing.runtime);
  }

  /** The first client. */
  get client(): SimulatedClient {
    return this.clients[0]!;
  }

  get routerAddresses(): string[] {
    return this.listServers("router").map(({ process }) => getRouterAddress(process.host));
  }

  runUntil<Result>(promise: Promise<Result>): Promise<Result> {
    return this.timing.runUntil(promise);
  }

  advance(durationMs: number): Promise<void> {
    return this.timing.advance(durationMs);
  }

  listServers(role: ServerRole, state?: SimulatedServer["state"]): SimulatedServer[] {
    return [...this.servers.values()].filter(
      (server) => server.role === role && (state === undefined || server.state === state),
    );
  }

  /** Returns the most recently started process on `host`. */
  getProcess(host: string): SimulatedProcess {
    const process = this.network.processesByHost.get(host);
    if (!process) throw new Error(`no process has started on host "${host}"`);
    return process;
  }

  /** Starts a process on `host`, and returns the environment for code that runs in it. */
  startProcess(host: string): { process: SimulatedProcess; environment: ServerEnvironment } {
    this.options.trace?.(`${host} starts`);
    const process = new SimulatedProcess(host, this.timing.createProcessRuntime(), this.runtime);
    process.wallClockSkewMs = this.wallClockSkewMs;
    this.network.processesByHost.set(host, process);
    const recordEntry = (fields: LogFields, message: string) =>
      void this.logEntries.push({ ...fields, host, message });
    const environment: ServerEnvironment = {
      runtime: process.runtime,
      log: { ...silentLog, warn: recordEntry, error: recordEntry },
      network: this.network.memory.createHostNetwork(host),
      store: this.timing.connectStore(process, "data"),
      leaseStore: this.timing.connectStore(process, "lease"),
    };
    return {
      process,
      environment: { ...environment, ...this.options.overrideEnvironment?.(environment, host) },
    };
  }

  /** Does not wait for the node to join. */
  startNode(overrides: Partial<NodeOptions> = {}): SimulatedServer {
    const { name = this.createHostName("node") } = overrides;
    return this.startServer("node", name, (environment, process) => {
      const options = { ...this.options.getNodeOptions(process), ...overrides, name };
      const resources: NodeOptions["resources"] = [
        [sleepResource, (durationMs: number) => sleep(environment.runtime, durationMs)],
        [cpuResource, (durationMs: number) => void (process.busyMs += durationMs)],
        ...(options.resources ?? []),
      ];
      return startInspectableNode(environment, { ...options, resources }, this.options);
    });
  }

  /** Does not wait for the router to start. */
  startRouter(options: RouterOptions = {}): SimulatedServer {
    const { name = this.createHostName("router") } = options;
    return this.startServer("router", name, (environment) => ({
      started: runRouter(environment, { ...options, name, listen: getRouterAddress(name) }),
    }));
  }

  async addNode(overrides: Partial<NodeOptions> = {}): Promise<void> {
    await this.runUntil(this.startNode(overrides).started);
    await this.timing.waitAfterJoin();
  }

  /** Returns the address of the new router. */
  async addRouter(options: RouterOptions = {}): Promise<string> {
    const router = this.startRouter(options);
    await this.runUntil(router.started);
    return getRouterAddress(router.process.host);
  }

  /** Drains and stops the named node, by default the oldest. */
  stopNode(name?: string): Promise<void> {
    const node = name === undefined ? this.listServers("node")[0] : this.servers.get(name);
    return this.runUntil(node!.stop());
  }

  /** Adds a node and stops the oldest one, which moves all of its entities. */
  async replaceNode(overrides: Partial<NodeOptions> = {}): Promise<void> {
    await this.addNode(overrides);
    await this.stopNode();
    await this.advance(0);
  }

  /** Like SIGKILL. */
  killServer({ process }: SimulatedServer): void {
    if (!process.isAlive) return;
    this.options.trace?.(`${process.host} exits`);
    process.isAlive = false;
    this.servers.delete(process.host);
    this.network.closeSockets(process.host);
  }

  /** By default the client uses every router. */
  async connectClient(
    options: Partial<ConnectOptions> = {},
    host = this.createHostName("client"),
  ): Promise<SimulatedClient> {
    const { process, environment } = this.startProcess(host);
    const { runtime, network } = environment;
    const connecting = createClient(runtime, network, { routers: this.routerAddresses, ...options });
    const client = Object.assign(await this.runUntil(connecting), { process });
    this.clients.push(client);
    return client;
  }

  /** Connects each client to one router, in round-robin order. */
  async connectClients(clientCount: number): Promise<SimulatedClient[]> {
    const { routerAddresses } = this;
    const clients: SimulatedClient[] = [];
    for (let index = 0; index < clientCount; index++)
      clients.push(await this.connectClient({ routers: [routerAddresses[index % routerAddresses.length]!] }));
    return clients;
  }

  /** Resets the router's streams to clients and refuses new ones. Returns a function that accepts them again. */
  disconnectRouter(name: string): () => void {
    for (const { process } of this.clients)
      for (const stream of this.network.findStreams(name, process.host)) stream.reset("connection reset");
    return this.network.refuseConnections(getRouterAddress(name));
  }

  /** Sets the skew of every current and future process. */
  setWallClockSkew(skewMs: number): void {
    this.wallClockSkewMs = skewMs;
    for (const process of this.network.processesByHost.values()) process.wallClockSkewMs = skewMs;
  }

  /** Runs it on `router`, by default the newest. Never settles if the router is killed first. */
  async runAdminOperation(name: string, input: unknown = {}, router = this.listServers("router").at(-1)!) {
    const { process } = router;
    const services = this.network.memory.servicesByAddress.get(getRouterAddress(process.host))!;
    const { promise, resolve } = Promise.withResolvers<string>();
    process.dispatchEvent(() => resolve(services.handleOperation!(name, JSON.stringify(input))));
    return JSON.parse(await this.runUntil(promise)) as any;
  }

  async listDeadLetters(): Promise<any[]> {
    return (await this.runAdminOperation("listDeadLetters")).deadLetters;
  }

  async stop(): Promise<void> {
    for (const client of this.clients) await this.runUntil(client.close());
    for (const server of [...this.listServers("router"), ...this.listServers("node")])
      await this.runUntil(server.stop());
  }

  private createHostName(prefix: string): string {
    let number = 1;
    while (this.network.processesByHost.has(`${prefix}-${number}`)) number++;
    return `${prefix}-${number}`;
  }

  private startServer(
    role: ServerRole,
    host: string,
    start: (
      environment: ServerEnvironment,
      process: SimulatedProcess,
    ) => { started: Promise<{ stop(): Promise<void> }>; inspector?: NodeInspector },
  ): SimulatedServer {
    const { process, environment } = this.startProcess(host);
    const { started, inspector } = start(environment, process);
    const server: SimulatedServer = {
      role,
      process,
      inspector,
      state: "starting",
      started: started.then(
        () => void (server.state = "running"),
        (error: unknown) => {
          this.killServer(server);
          if (error !== STORE_TIMEOUT_ERROR) throw error;
          // A server exits if the store is unreachable at startup, and its supervisor restarts it.
          return server.restart().started;
        },
      ),
      stop: async () => {
        server.state = "stopping";
        const runningServer = await started;
        // A paused process handles the signal when it resumes.
        await new Promise<void>((resolve) => process.dispatchEvent(resolve));
        await runningServer.stop();
        this.killServer(server);
      },
      restart: () => this.startServer(role, host, start),
    };
    this.servers.set(host, server);
    return server;
  }
}
