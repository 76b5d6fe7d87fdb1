/** Real NATS servers on loopback. Outside vitest, call `provisionNats` from nats-binary.ts first. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { jetstreamManager, type JetStreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { Subjects } from "../../store/nats/subjects.ts";
import { findNatsBinary } from "./nats-binary.ts";
import { reservePorts } from "./reserve-ports.ts";
import { retryUntilSuccess } from "./wait-until.ts";

export const isNatsAvailable = findNatsBinary() !== undefined;

/** Lets users of the global account request the servers' `sync_interval`. */
const SYNC_REQUEST_MAPPINGS = `
mappings { "$SYS.REQ.SERVER.PING.JSZ": "$SYS.REQ.ACCOUNT.PING.STATZ" }
accounts { "$SYS" { mappings { "$SYS.REQ.ACCOUNT.$G.STATZ": "$SYS.REQ.SERVER.PING.JSZ" } } }`;

/** Returns the store URL for these HOST:PORT addresses. Debian's nats-server has a durability defect, hence the option. */
export function createNatsUrl(...addresses: string[]): string {
  return `nats://${addresses.join(",")}?durability=assumed`;
}

const pendingCleanups = new Set<() => void>();
process.on("exit", () => pendingCleanups.forEach((cleanUp) => cleanUp()));

export interface NatsOptions {
  jetstream?: boolean;
  /** Added to each server's configuration file. */
  config?: string;
  /** Added to each server's `jetstream` block. Default: `sync_interval: always`. */
  jetstreamConfig?: string;
  /** Whether a client can request the servers' `sync_interval`. Default: true. */
  allowsSyncCheck?: boolean;
  /** Each server stores its data in a subdirectory of it, which `stop` does not delete. Default: a temporary directory. */
  dataDirectory?: string;
}

export class NatsServer {
  private child?: ChildProcess;
  isPaused = false;
  /** The end of the current process's log. */
  log = "";
  readonly name: string;
  readonly port: number;
  private readonly binaryPath: string;
  readonly configFile: string;
  readonly storeDirectory: string;

  constructor(name: string, port: number, binaryPath: string, configFile: string, storeDirectory: string) {
    this.name = name;
    this.port = port;
    this.binaryPath = binaryPath;
    this.configFile = configFile;
    this.storeDirectory = storeDirectory;
  }

  get address(): string {
    return `127.0.0.1:${this.port}`;
  }

  get url(): string {
    return createNatsUrl(this.address);
  }

  /** Undefined while the server is down. */
  get pid(): number | undefined {
    return this.child?.pid;
  }

  async kill(signal: "SIGKILL" | "SIGTERM" = "SIGKILL"): Promise<void> {
    const child = this.child;
    if (!child) return;
    child.kill(signal);
    this.resume();
    await once(child, "exit");
  }

  pause(): void {
    this.isPaused = this.child?.kill("SIGSTOP") ?? false;
  }

  resume(): void {
    this.child?.kill("SIGCONT");
    this.isPaused = false;
  }

  /** Kills the server if it is running, and starts it with the same port and data. */
  async restart(): Promise<void> {
    await this.kill();
    const child = spawn(this.binaryPath, ["-c", this.configFile], { stdio: ["ignore", "ignore", "pipe"] });
    this.child = child;
    this.log = "";
    await new Promise<void>((resolve, reject) => {
      child.stderr.on("data", (chunk) => {
        this.log = this.log.slice(-8000) + chunk;
        if (this.log.includes("Server is ready")) resolve();
      });
      child.once("error", reject);
      child.once("exit", () => {
        this.child = undefined;
        reject(new Error(`nats-server exited before it was ready:\n${this.log}`));
      });
    });
  }

  async restartWithConfigChange(oldText: string, newText: string): Promise<void> {
    const config = readFileSync(this.configFile, "utf8");
    if (!config.includes(oldText))
      throw new Error(`the configuration of ${this.name} does not contain ${oldText}`);
    writeFileSync(this.configFile, config.replace(oldText, newText));
    await this.restart();
  }
}

export interface NatsCluster {
  /** A store URL that lists every server. It has a query, so append options with "&". */
  url: string;
  servers: NatsServer[];
  /** Waits until a listRunningServers server leads the stream of that Shardling cluster. */
  waitForLeader(cluster?: string): Promise<NatsServer>;
  /** Runs `task` with a listRunningServers server's JetStream API. */
  withManager<T>(task: (manager: JetStreamManager) => Promise<T>): Promise<T>;
  stop(): Promise<void>;
}

export function startNats(options: NatsOptions = {}): Promise<NatsCluster> {
  return startNatsCluster(1, options);
}

export async function startNatsCluster(serverCount = 3, options: NatsOptions = {}): Promise<NatsCluster> {
  const {
    jetstream = true,
    config = "",
    jetstreamConfig = "sync_interval: always",
    allowsSyncCheck = true,
  } = options;
  const binary = findNatsBinary();
  if (!binary) throw new Error("nats-server was not found; put version 2.12 or later on PATH");
  const directory = mkdtempSync(join(tmpdir(), "shardling-nats-"));
  const ports = await reservePorts(serverCount * 2);
  const routes = JSON.stringify(ports.slice(serverCount).map((port) => `nats://127.0.0.1:${port}`));
  const servers = ports.slice(0, serverCount).map((port, index) => {
    const name = `s${index + 1}`;
    const storeDirectory = join(options.dataDirectory ?? directory, name);
    const lines = [
      `server_name: ${name}`,
      `listen: "127.0.0.1:${port}"`,
      jetstream ? `jetstream { store_dir: ${JSON.stringify(storeDirectory)}\n${jetstreamConfig}\n}` : "",
      serverCount > 1
        ? `cluster { name: test, listen: "127.0.0.1:${ports[serverCount + index]}", routes: ${routes} }`
        : "",
      jetstream && allowsSyncCheck ? SYNC_REQUEST_MAPPINGS : "",
      config,
    ];
    writeFileSync(join(directory, `${name}.conf`), lines.join("\n"));
    return new NatsServer(name, port, binary.path, join(directory, `${name}.conf`), storeDirectory);
  });
  const killAll = () => Promise.all(servers.map((server) => server.kill()));
  const cleanUp = () => {
    void killAll();
    rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
    pendingCleanups.delete(cleanUp);
  };
  pendingCleanups.add(cleanUp);

  const listRunningServers = () => servers.filter((server) => server.pid !== undefined && !server.isPaused);
  const nats: NatsCluster = {
    url: createNatsUrl(...servers.map(({ address }) => address)),
    servers,
    async withManager(task) {
      if (listRunningServers().length === 0) throw new Error("no NATS server is listRunningServers");
      const connection = await connect({
        servers: listRunningServers().map(({ address }) => address),
        reconnect: false,
      });
      try {
        return await task(await jetstreamManager(connection, { checkAPI: false, timeout: 1000 }));
      } finally {
        await connection.close();
      }
    },
    waitForLeader: (cluster = "default") =>
      retryUntilSuccess(async () => {
        const info = await nats.withManager((manager) =>
          manager.streams.info(new Subjects(cluster).streamName),
        );
        const leader = listRunningServers().find(
          ({ name }) => serverCount === 1 || name === info.cluster?.leader,
        );
        if (!leader) throw new Error("the stream has no leader");
        return leader;
      }),
    stop: () => killAll().then(cleanUp),
  };
  try {
    await Promise.all(servers.map((server) => server.restart()));
    if (serverCount > 1 && jetstream)
      await retryUntilSuccess(() => nats.withManager((manager) => createProbeStream(manager, serverCount)));
  } catch (error) {
    await nats.stop();
    throw error;
  }
  return nats;
}

/** Succeeds once the cluster can place a replica on every server. */
async function createProbeStream(manager: JetStreamManager, serverCount: number): Promise<void> {
  await manager.streams.add({ name: "READY", num_replicas: serverCount });
  await manager.streams.delete("READY");
}
