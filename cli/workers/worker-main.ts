/** The entry point of a worker process. See protocol.ts. */
import cluster from "node:cluster";
import { getErrorMessage } from "../../core/errors.ts";
import { systemRuntime } from "../../core/runtime.ts";
import { createStderrLog } from "../../server/log.ts";
import type { MonitoringSource } from "../../server/monitoring-source.ts";
import { ignoreClosedStdout } from "../output.ts";
import { startServer } from "../server-spec.ts";
import { waitForShutdownSignal } from "../shutdown-signal.ts";
import { openIpcChannel } from "./ipc-channel.ts";
import {
  getStopTimeoutMs,
  SETTINGS_VARIABLE,
  type SupervisorApi,
  type WorkerApi,
  type WorkerSettings,
} from "./protocol.ts";

const { spec, workerNumber, logLevel } = JSON.parse(process.env[SETTINGS_VARIABLE]!) as WorkerSettings;
// Processes that the user's module starts must not inherit it.
delete process.env[SETTINGS_VARIABLE];
if (!process.connected) process.exit(0);
ignoreClosedStdout();
// A message of node:cluster fails with EPIPE if the channel has closed and "disconnect" has not been emitted yet.
cluster.worker?.on("error", () => {});

// Not `events.once`, which would reject on that error.
const disconnected = new Promise((resolve) => process.once("disconnect", resolve));
const stopRequest = Promise.race([disconnected, waitForShutdownSignal()]);
void stopRequest.then(() => systemRuntime.setTimeout(getStopTimeoutMs(spec), () => process.exit(1)));

let ownSource: MonitoringSource | undefined;
const callSupervisor = openIpcChannel<SupervisorApi>(process, {
  ping() {},
  isReady: () => ownSource?.isReady() ?? false,
  collectMetrics: async () => (await ownSource?.collectMetrics()) ?? [],
} satisfies WorkerApi);
const groupSource: MonitoringSource = {
  isReady: () => callSupervisor("isReady").catch(() => false),
  collectMetrics: () => callSupervisor("collectMetrics"),
};
/** A report fails only if the channel has closed, and `stopRequest` covers that. */
const ignoreError = () => {};

const server = await startServer(spec, {
  log: createStderrLog(logLevel, { worker: workerNumber }),
  monitoringDelegate: {
    attach: (source) => (ownSource = source),
    groupSource: spec.role === "router" ? groupSource : undefined,
  },
}).catch(async (error: unknown) => {
  await callSupervisor("reportFailed", getErrorMessage(error)).catch(ignoreError);
  process.exit(1);
});
// Otherwise node:cluster would exit without draining when the channel closes.
if (cluster.worker) cluster.worker.exitedAfterDisconnect = true;
const { name, address, httpAddress } = server;
await callSupervisor("reportStarted", { name, address, httpAddress }).catch(ignoreError);

await stopRequest;
await server.stop();
process.exit(0);
