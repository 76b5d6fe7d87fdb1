import { type Command, InvalidArgumentError } from "commander";
import type { Log } from "../core/runtime.ts";
import type { RunningServer } from "../server/options.ts";
import { DEFAULT_ROUTER_ADDRESS } from "../transport/address.ts";
import { addServerSecurityFlags, createInsecureListenFlag, getServerSecurityOptions } from "./credentials.ts";
import { createFlag, createNumberFlag } from "./flags.ts";
import { addHealthCommand } from "./health.ts";
import { addLimitFlags, getRateLimits } from "./limits.ts";
import { printLine } from "./output.ts";
import { formatAddresses, type ServerSpec, startServer } from "./server-spec.ts";
import { waitForShutdownSignal } from "./shutdown-signal.ts";
import { addStoreFlags, type StoreFlags } from "./store-flags.ts";
import type { WorkerCountFlag } from "./workers/worker-plan.ts";

const DEV_NODE_COUNT = 3;
const DEFAULT_INSPECTOR_PORT = 9229;

interface ServerFlags extends StoreFlags {
  listen: string;
  http?: string;
  name?: string;
  hostLabel?: string;
  zone?: string;
  workers?: WorkerCountFlag;
  logLevel: string;
  maxMemoryMb?: number;
}

interface DevFlags extends ServerFlags {
  inspect?: boolean;
  inspectPort?: number;
}

interface NodeFlags extends ServerFlags {
  advertise?: string;
  weight?: number;
  leaseMs?: number;
  blockTimeoutMs?: number;
  drainTimeoutMs?: number;
  codeVersion?: string;
}

function addServerCommand(program: Command, usage: string, description: string, listen: string): Command {
  return addStoreFlags(program.command(usage).description(description))
    .addOption(
      createFlag("--listen <host:port>", "the address to listen on; port 0 selects a free port").default(
        listen,
      ),
    )
    .addOption(
      createFlag("--http <host:port>", "serve probes and metrics, and on a router calls and the dashboard"),
    )
    .addOption(
      createFlag("--log-level <level>", "the minimum level to log")
        .choices(["debug", "info", "warn", "error", "silent"])
        .default("info"),
    );
}

/** Adds the flags that `node` and `router` have, and `dev` does not. */
function addMemberFlags(command: Command): Command {
  return addServerSecurityFlags(command)
    .addOption(createFlag("--name <name>", "the name in status output and logs (default: its address)"))
    .addOption(createFlag("--host-label <label>", "the machine that it runs on (default: the host name)"))
    .addOption(createFlag("--zone <label>", "the availability zone that it runs in"))
    .addOption(
      createFlag("--workers <count>", 'run this many supervised processes; "auto" is 1 per core').argParser(
        parseWorkerCount,
      ),
    );
}

/** Runs until SIGTERM or SIGINT, then drains and exits. */
async function runUntilShutdown(
  logLevel: string,
  start: (log: Log) => Promise<Pick<RunningServer, "stop">>,
): Promise<never> {
  const shutdownSignal = waitForShutdownSignal();
  const { createStderrLog } = await import("../server/log.ts");
  const server = await start(createStderrLog(logLevel));
  await shutdownSignal;
  await server.stop();
  // The user's module may hold timers or sockets of its own.
  process.exit(0);
}

function parsePort(text: string): number {
  const port = /^\d+$/.test(text) ? Number(text) : NaN;
  // Node.js refuses the other ports for its inspector.
  if (port === 0 || (port >= 1024 && port <= 65_535)) return port;
  throw new InvalidArgumentError("It must be 0, or an integer from 1024 to 65535.");
}

function parseWorkerCount(text: string): WorkerCountFlag {
  if (text === "auto") return text;
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a positive integer, or "auto".');
}

/** Returns the options that nodes and routers share, with any other flags as they are. */
function getServerOptions<Flags extends ServerFlags>(
  { logLevel: _logLevel, workers: _workers, maxMemoryMb, ...flags }: Flags,
  command: Command,
) {
  return {
    ...flags,
    ...getServerSecurityOptions(command),
    maxMemoryBytes: maxMemoryMb && maxMemoryMb * 2 ** 20,
  };
}

async function runServer(spec: ServerSpec, { logLevel, workers }: ServerFlags): Promise<never> {
  if (workers !== undefined)
    return (await import("./workers/run-workers.ts")).runWorkers(spec, workers, logLevel);
  return runUntilShutdown(logLevel, async (log) => {
    const server = await startServer(spec, { log });
    const advertise = spec.role === "node" ? spec.options.advertise : undefined;
    const advertised = advertise === undefined ? "" : `, advertised as ${advertise}`;
    printLine(`${spec.role} ${server.name} ${formatAddresses(server)}${advertised}`);
    return server;
  });
}

async function startDev(
  module: string,
  { inspect, inspectPort, ...flags }: DevFlags,
  log: Log,
): Promise<Pick<RunningServer, "stop">> {
  const { store, stateStore, cluster, insecure, logLevel } = flags;
  const { DevNodes } = await import("./dev.ts");
  const { startRouter } = await import("../router/index.ts");
  const nodes = new DevNodes({
    module,
    store,
    stateStore,
    cluster,
    insecure,
    nodes: DEV_NODE_COUNT,
    logLevel,
    inspect:
      inspect || inspectPort !== undefined
        ? { host: "127.0.0.1", port: inspectPort ?? DEFAULT_INSPECTOR_PORT }
        : undefined,
  });
  const router = await startRouter({ ...flags, name: "router", log });
  await nodes.start().catch(async (error: unknown) => {
    await router.stop();
    await nodes.stop();
    throw error;
  });
  printLine(`router ${formatAddresses(router)}, with ${DEV_NODE_COUNT} nodes`);
  return { stop: () => router.stop().then(() => nodes.stop()) };
}

export function addServerCommands(program: Command): void {
  addServerCommand(
    program,
    "dev <module>",
    `run 1 router and ${DEV_NODE_COUNT} nodes, and reload them when the module changes`,
    DEFAULT_ROUTER_ADDRESS,
  )
    .addOption(createInsecureListenFlag())
    .addOption(
      createFlag("--inspect", `let a debugger attach to the nodes on 127.0.0.1:${DEFAULT_INSPECTOR_PORT}`),
    )
    .addOption(
      createFlag("--inspect-port <port>", "like --inspect, on this port; 0 selects a free one").argParser(
        parsePort,
      ),
    )
    .action((path: string, flags: DevFlags) =>
      runUntilShutdown(flags.logLevel, (log) => startDev(path, flags, log)),
    );

  addMemberFlags(
    addServerCommand(
      program,
      "node <module>",
      "host every entity that a .ts or .js module exports",
      "127.0.0.1:0",
    ),
  )
    .addOption(
      createFlag("--advertise <host[:port]>", "the address that routers connect to (default: --listen)"),
    )
    .addOption(
      createNumberFlag("--weight <number>", "its share of the shards, relative to other nodes (default: 1)"),
    )
    .addOption(
      createNumberFlag(
        "--lease-ms <ms>",
        "the time without a lease renewal after which it is evicted (default: 2000)",
      ),
    )
    .addOption(
      createNumberFlag(
        "--block-timeout-ms <ms>",
        "quarantine a handler that does not yield for this long, and exit (default: 8000)",
      ),
    )
    .addOption(
      createNumberFlag(
        "--drain-timeout-ms <ms>",
        "how long it waits for running tasks and workflow steps when it stops (default: 20000)",
      ),
    )
    .addOption(
      createFlag(
        "--code-version <version>",
        "a change of it releases quarantined methods (default: a hash of the module and its imports)",
      ),
    )
    .addOption(
      createNumberFlag(
        "--max-memory-mb <mb>",
        "the limit for activations, queued calls, deliveries and wakeups (default: 40% of the heap limit above 24 MiB)",
      ),
    )
    .action((modulePath: string, flags: NodeFlags, command: Command) =>
      runServer({ role: "node", modulePath, options: getServerOptions(flags, command) }, flags),
    );

  addMemberFlags(
    addLimitFlags(
      addServerCommand(program, "router", "forward calls to the nodes that own them", DEFAULT_ROUTER_ADDRESS),
    ),
  )
    .addOption(
      createNumberFlag(
        "--max-memory-mb <mb>",
        "the limit on buffered calls, replies and live queries (default: 25% of the heap limit)",
      ),
    )
    .action((flags: ServerFlags, command: Command) => {
      const options = { ...getServerOptions(flags, command), limits: getRateLimits(command) };
      return runServer({ role: "router", options }, flags);
    });

  addHealthCommand(program);
}
