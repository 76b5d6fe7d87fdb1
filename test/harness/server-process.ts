import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Server } from "../../examples/local-cluster.ts";
import { reservePorts } from "../support/reserve-ports.ts";
import type { TcpProxy } from "../support/tcp-proxy.ts";
import { waitUntil } from "../support/wait-until.ts";

const MAX_START_ATTEMPTS = 30;
/** A server exits at startup if a concurrent fault has its store down, or if its port was taken in the meantime. */
const RETRYABLE_START_ERROR = /error: cannot (open store|listen on)/;

export type ServerRole = "node" | "router";
/** The exit code, or the signal that killed the process. */
export type ExitStatus = number | NodeJS.Signals;

export interface ServerProxies {
  /** In front of the server. Clients connect to a router's; routers and direct clients connect to a node's. */
  inbound: TcpProxy;
  /** One for each store server. */
  toStore: TcpProxy[];
}

export interface ServerProcessOptions {
  role: ServerRole;
  name: string;
  proxies: ServerProxies | undefined;
  spawn(listenAddress: string): Promise<Server>;
  onLog(line: string): void;
  onUnexpectedExit(status: ExitStatus): void;
}

/** One line of a server's JSON log. */
export interface LogRecord {
  msg: string;
  [field: string]: unknown;
}

/** A named node or router. It can be restarted, and each start is a new child process. */
export class ServerProcess {
  readonly role: ServerRole;
  readonly name: string;
  readonly proxies: ServerProxies | undefined;
  private readonly options: ServerProcessOptions;
  private latestRun: { server: Server; exitStatus: Promise<ExitStatus>; isActive: boolean } | undefined;
  private port = 0;

  constructor(options: ServerProcessOptions) {
    this.options = options;
    this.role = options.role;
    this.name = options.name;
    this.proxies = options.proxies;
  }

  get address(): string {
    return this.proxies?.inbound.address ?? `127.0.0.1:${this.port}`;
  }

  /** False from the moment that `kill`, `stop` or `drain` is called. */
  get isRunning(): boolean {
    return this.latestRun?.isActive ?? false;
  }

  /** The last 1,000 lines that the latest process wrote to stderr. */
  get log(): string[] {
    return this.latestRun?.server.log ?? [];
  }

  async start({ samePort = false } = {}): Promise<this> {
    const { proxies, options } = this;
    const server = await this.spawnWithRetry(samePort);
    const exitStatus = once(server.child, "close").then(([code, signal]) => (signal ?? code) as ExitStatus);
    const run = { server, exitStatus, isActive: true };
    this.latestRun = run;
    if (proxies) proxies.inbound.targetPort = this.port;
    for (const line of server.log) options.onLog(line);
    createInterface(server.child.stderr!).on("line", (line) => options.onLog(line));
    server.child.once("exit", (code, signal) => {
      if (proxies) proxies.inbound.targetPort = undefined;
      if (run.isActive) options.onUnexpectedExit(signal ?? code!);
      run.isActive = false;
    });
    return this;
  }

  /** Resolves with undefined if the server was never started. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<ExitStatus | undefined> {
    if (!this.latestRun) return undefined;
    this.latestRun.isActive = false;
    this.sendSignal(signal);
    return this.waitForExit();
  }

  async kill(): Promise<void> {
    await this.stop("SIGKILL");
  }

  /** Sends SIGTERM, and throws unless the exit code is 0. */
  async drain(): Promise<void> {
    const status = await this.stop();
    if (status !== 0) throw new Error(`${this.name} exited with ${status} after SIGTERM, expected 0`);
  }

  suspend(): void {
    this.sendSignal("SIGSTOP");
  }

  resume(): void {
    this.sendSignal("SIGCONT");
  }

  sendSignal(signal: NodeJS.Signals): void {
    this.latestRun?.server.child.kill(signal);
  }

  /** Resolves when the latest process has exited and `log` is complete. */
  waitForExit(): Promise<ExitStatus> {
    return this.latestRun!.exitStatus;
  }

  /** Returns the records whose message matches `pattern` and that have the given `fields`. */
  findLogRecords(pattern: RegExp, fields: Record<string, unknown> = {}): LogRecord[] {
    return this.log
      .filter((line) => line.startsWith("{"))
      .map((line) => JSON.parse(line) as LogRecord)
      .filter(({ msg }) => pattern.test(msg))
      .filter((record) => Object.entries(fields).every(([name, value]) => record[name] === value));
  }

  waitForLogRecord(pattern: RegExp, fields?: Record<string, unknown>): Promise<LogRecord> {
    return waitUntil(() => this.findLogRecords(pattern, fields)[0], 30_000, `${this.name} to log ${pattern}`);
  }

  private async spawnWithRetry(samePort: boolean): Promise<Server> {
    for (let attempt = 1; ; attempt++) {
      if (!samePort) this.port = (await reservePorts(1))[0]!;
      try {
        return await this.options.spawn(`127.0.0.1:${this.port}`);
      } catch (error) {
        if (attempt === MAX_START_ATTEMPTS || !RETRYABLE_START_ERROR.test(String(error))) throw error;
      }
    }
  }
}
