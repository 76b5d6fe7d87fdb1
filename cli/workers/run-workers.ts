/** Wires the supervisor process of `--workers`. It opens no store and loads no user code. */
import { availableParallelism, totalmem } from "node:os";
import { getHeapLimitBytes, hasExplicitHeapLimit } from "../../core/heap-limit.ts";
import { type Log, systemRuntime } from "../../core/runtime.ts";
import { createStderrLog } from "../../server/log.ts";
import { createMonitoringRoutes } from "../../server/monitoring.ts";
import type { MonitoringSource } from "../../server/monitoring-source.ts";
import { ServerSecurity } from "../../transport/auth/server-security.ts";
import { listenHttp } from "../../transport/http/server.ts";
import { printLine } from "../output.ts";
import { formatAddresses, type ServerSpec } from "../server-spec.ts";
import { waitForShutdownSignal } from "../shutdown-signal.ts";
import { createGroupSource } from "./group-monitoring.ts";
import { getStopTimeoutMs } from "./protocol.ts";
import { spawnWorker } from "./spawn-worker.ts";
import { Supervisor } from "./supervisor.ts";
import { type MachineResources, planWorkers, type WorkerCountFlag } from "./worker-plan.ts";

const MIN_HANG_TIMEOUT_MS = 30_000;

function readMachineResources(): MachineResources {
  return {
    coreCount: availableParallelism(),
    memoryBytes: Math.min(totalmem(), process.constrainedMemory() || Infinity),
    defaultHeapLimitBytes: hasExplicitHeapLimit() ? undefined : getHeapLimitBytes(),
  };
}

/** A node's own watchdog must act first, because it also quarantines the handler that blocks. */
function getHangTimeoutMs(spec: ServerSpec): number {
  const { blockTimeoutMs = 0, leaseMs = 0 } = spec.role === "node" ? spec.options : {};
  return Math.max(MIN_HANG_TIMEOUT_MS, 2 * blockTimeoutMs, 8 * leaseMs);
}

/** The workers of a router share its HTTP address, because they serve calls there. For nodes, the supervisor listens. */
async function serveNodeMonitoring({ role, options }: ServerSpec, source: MonitoringSource, log: Log) {
  if (role === "router" || options.http === undefined) return undefined;
  const security = new ServerSecurity(options);
  security.startReloading(systemRuntime, log);
  return (await listenHttp(systemRuntime, security, options.http, createMonitoringRoutes(source))).address;
}

/** Runs until SIGTERM or SIGINT, then drains the workers and exits. */
export async function runWorkers(spec: ServerSpec, flag: WorkerCountFlag, logLevel: string): Promise<never> {
  const { specs, nodeFlags } = planWorkers(spec, flag, readMachineResources());
  const shutdownSignal = waitForShutdownSignal();
  const log = createStderrLog(logLevel);
  const supervisor: Supervisor = new Supervisor(systemRuntime, log, {
    workerCount: specs.length,
    hangTimeoutMs: getHangTimeoutMs(spec),
    stopTimeoutMs: getStopTimeoutMs(spec),
    spawnWorker: (workerNumber) =>
      spawnWorker({ spec: specs[workerNumber - 1]!, workerNumber, logLevel }, nodeFlags, groupSource),
  });
  const groupSource = createGroupSource(systemRuntime, supervisor, spec.role);
  const monitoringAddress = await serveNodeMonitoring(spec, groupSource, log);
  // A second signal exits at once, which must end the workers too.
  process.on("exit", () => supervisor.killWorkers());

  const workers = await Promise.race([supervisor.start(), shutdownSignal]).catch(async (error: unknown) => {
    await supervisor.stop();
    throw error;
  });
  for (const { name, address, httpAddress } of workers ?? [])
    printLine(
      `${spec.role} ${name} ${formatAddresses({ address, httpAddress: monitoringAddress ?? httpAddress })}`,
    );
  await shutdownSignal;
  process.exit((await supervisor.stop()) ? 0 : 1);
}
