/** Runs routers and nodes as child processes on loopback, through the CLI. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const CLI = fileURLToPath(new URL("dist/cli/main.js", import.meta.resolve("shardling/package.json")));
const MAX_LOG_LINE_COUNT = 1000;

const runningChildren = new Set<ChildProcess>();
process.on("exit", () => runningChildren.forEach((child) => child.kill("SIGKILL")));

export interface Server {
  address: string;
  /** Undefined unless the server was started with `--http`. */
  httpAddress: string | undefined;
  child: ChildProcess;
  /** The last 1,000 lines of stderr. */
  log: string[];
  /** Resolves with the exit code, or with null if the signal killed the process. */
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

/** Runs Node.js with `args`, and resolves when the program prints "listening on HOST:PORT". */
export async function spawnServer(args: string[], env: NodeJS.ProcessEnv = {}): Promise<Server> {
  const child = spawn(process.execPath, args, {
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  runningChildren.add(child);
  const exitCode = once(child, "close").then(([code]) => {
    runningChildren.delete(child);
    return code as number | null;
  });
  const log: string[] = [];
  createInterface(child.stderr).on("line", (line) => {
    if (log.push(line) > MAX_LOG_LINE_COUNT) log.shift();
  });
  const [, address, httpAddress] = await new Promise<RegExpExecArray>((resolve, reject) => {
    createInterface(child.stdout).on("line", (line) => {
      const match = /listening on ([^\s,]+)(?:, HTTP on ([^\s,]+))?/.exec(line);
      if (match) resolve(match);
    });
    void exitCode.then((code) =>
      reject(new Error(`${args.join(" ")} exited with code ${code} before listening:\n${log.join("\n")}`)),
    );
  });
  return {
    address: address!,
    httpAddress,
    child,
    log,
    stop(signal = "SIGTERM") {
      child.kill(signal);
      return exitCode;
    },
  };
}

export class LocalCluster implements AsyncDisposable {
  readonly module: string;
  readonly store: string;
  /** Flags for Node.js itself. */
  readonly execArgs: string[];
  private readonly servers: Server[] = [];

  constructor(modulePath: string, storeUrl: string, execArgs: string[] = []) {
    this.module = modulePath;
    this.store = storeUrl;
    this.execArgs = execArgs;
  }

  /** `flags` override the defaults. */
  startNode(name: string, ...flags: string[]): Promise<Server> {
    return this.startServer("node", this.module, "--name", name, ...flags);
  }

  startRouter(name: string, ...flags: string[]): Promise<Server> {
    return this.startServer("router", "--name", name, ...flags);
  }

  /** Resolves with each server's exit code. */
  stopAll(signal?: NodeJS.Signals): Promise<(number | null)[]> {
    return Promise.all(this.servers.splice(0).map((server) => server.stop(signal)));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stopAll();
  }

  private async startServer(command: string, ...args: string[]): Promise<Server> {
    const defaultFlags = ["--store", this.store, "--listen", "127.0.0.1:0"];
    const server = await spawnServer([...this.execArgs, CLI, command, ...defaultFlags, ...args]);
    this.servers.push(server);
    return server;
  }
}
