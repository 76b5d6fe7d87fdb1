import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Client, connect, type ConnectOptions } from "shardling/client";
import { CLI, type Server, spawnServer } from "../../examples/local-cluster.ts";
import { HEAP_STATS_EXEC_ARGS } from "./process-stats.ts";

export const HTTP_FLAGS = ["--http", "127.0.0.1:0"];

/** The entry points of one build of Shardling. */
export interface Build {
  cliPath: string;
  connect: typeof connect;
}

interface BenchClusterOptions {
  /** Default: the embedded store in `directory`. */
  storeUrl?: string | undefined;
  /** Default: this checkout. */
  build?: Build;
  /** Returns the flags for Node.js itself. Default: `HEAP_STATS_EXEC_ARGS`. */
  getExecArgs?: (serverName: string, directory: string) => string[];
}

interface Topology {
  nodeCount?: number;
  routerCount?: number;
  /** For both routers and nodes. */
  flags?: string[];
  routerFlags?: string[];
}

/** Routers and nodes as child processes. Disposal closes its clients, kills its servers and deletes `directory`. */
export class BenchCluster implements AsyncDisposable {
  readonly nodes: Server[] = [];
  readonly routers: Server[] = [];
  readonly directory: string;
  readonly storeUrl: string;
  private readonly resources = new AsyncDisposableStack();
  private readonly clients: Client[] = [];
  private readonly modulePath: string;
  private readonly build: Build;
  private readonly getExecArgs: BenchClusterOptions["getExecArgs"];

  constructor(modulePath: string, { storeUrl, build, getExecArgs }: BenchClusterOptions = {}) {
    this.directory = this.resources.use(mkdtempDisposableSync(join(tmpdir(), "shardling-bench-"))).path;
    this.resources.defer(() => this.stop("SIGKILL"));
    this.storeUrl = storeUrl ?? `file:${join(this.directory, "store")}`;
    this.modulePath = modulePath;
    this.build = build ?? { cliPath: CLI, connect };
    this.getExecArgs = getExecArgs;
  }

  /** Adds routers and nodes, named router-1, node-1 and so on. Returns the addresses of the new routers. */
  async start({ nodeCount = 1, routerCount = 1, flags = [], routerFlags = [] }: Topology = {}): Promise<
    string[]
  > {
    const createNames = (role: string, existing: Server[], length: number) =>
      Array.from({ length }, (_, index) => `${role}-${existing.length + index + 1}`);
    const [routers, nodes] = await Promise.all([
      Promise.all(
        createNames("router", this.routers, routerCount).map((name) =>
          this.startServer(name, ["router"], [...flags, ...routerFlags]),
        ),
      ),
      Promise.all(
        createNames("node", this.nodes, nodeCount).map((name) =>
          this.startServer(name, ["node", this.modulePath], flags),
        ),
      ),
    ]);
    this.routers.push(...routers);
    this.nodes.push(...nodes);
    return routers.map((router) => router.address);
  }

  /** Connects to every router, unless `options.routers` is set. */
  async connect(options?: ConnectOptions): Promise<Client> {
    const routers = this.routers.map((router) => router.address);
    const client = await this.build.connect({ routers, connectTimeoutMs: 30_000, ...options });
    this.clients.push(client);
    return client;
  }

  /** Connects each client to 1 of `routers`, in round-robin order. */
  connectMany(
    clientCount: number,
    routers = this.routers.map((router) => router.address),
  ): Promise<Client[]> {
    return Promise.all(
      Array.from({ length: clientCount }, (_, index) =>
        this.connect({ routers: [routers[index % routers.length]!] }),
      ),
    );
  }

  /** Closes the clients, and waits until every server has exited. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    await Promise.all(this.clients.splice(0).map((client) => client.close()));
    await Promise.all([...this.routers, ...this.nodes].map((server) => server.stop(signal)));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.resources.disposeAsync();
  }

  /** `flags` override the defaults. */
  private startServer(name: string, command: string[], flags: string[]): Promise<Server> {
    const execArgs = this.getExecArgs?.(name, this.directory) ?? HEAP_STATS_EXEC_ARGS;
    const defaultFlags = ["--name", name, "--store", this.storeUrl, "--listen", "127.0.0.1:0"];
    return spawnServer([...execArgs, this.build.cliPath, ...command, ...defaultFlags, ...flags]);
  }
}
