import { type ChildProcess, fork } from "node:child_process";
import cluster from "node:cluster";
import { extname, join } from "node:path";
import type { MonitoringSource } from "../../server/monitoring-source.ts";
import type { ServerAddresses } from "../server-spec.ts";
import { openIpcChannel } from "./ipc-channel.ts";
import { SETTINGS_VARIABLE, type SupervisorApi, type WorkerApi, type WorkerSettings } from "./protocol.ts";
import type { Worker, WorkerExit } from "./supervisor.ts";

const WORKER_MAIN_PATH = join(import.meta.dirname, `worker-main${extname(import.meta.filename)}`);

function forkProcess(settings: WorkerSettings, nodeFlags: string[]): ChildProcess {
  const env = { ...process.env, [SETTINGS_VARIABLE]: JSON.stringify(settings) };
  // JSON would turn a sample of NaN or Infinity into null.
  const options = { execArgv: [...process.execArgv, ...nodeFlags], serialization: "advanced" as const };
  if (settings.spec.role === "node") return fork(WORKER_MAIN_PATH, [], { ...options, env });
  // With node:cluster the workers share their ports: this process accepts each connection, and passes it to the next.
  cluster.schedulingPolicy = cluster.SCHED_RR;
  cluster.setupPrimary({ ...options, exec: WORKER_MAIN_PATH, args: [] });
  // The worker repeats each "error" event of its process, which `spawnWorker` handles.
  return cluster.fork(env).on("error", () => {}).process;
}

export function spawnWorker(
  settings: WorkerSettings,
  nodeFlags: string[],
  groupSource: MonitoringSource,
): Worker {
  const child = forkProcess(settings, nodeFlags);
  const started = Promise.withResolvers<ServerAddresses>();
  const exited = Promise.withResolvers<WorkerExit>();
  let startError: string | undefined;
  const callWorker = openIpcChannel<WorkerApi>(child, {
    ...groupSource,
    reportStarted: started.resolve,
    reportFailed: (errorMessage) => void (startError = errorMessage),
  } satisfies SupervisorApi);
  child.on("exit", (code, signal) => exited.resolve({ status: signal ?? code!, startError }));
  child.on("error", ({ message }) => {
    // A process that could not be spawned may emit no "exit" event.
    if (child.pid === undefined) exited.resolve({ status: 1, startError: message });
  });
  return {
    pid: child.pid,
    started: started.promise,
    exited: exited.promise,
    ping: () => callWorker("ping"),
    isReady: () => callWorker("isReady"),
    collectMetrics: () => callWorker("collectMetrics"),
    requestStop() {
      if (child.connected) child.disconnect();
    },
    kill: () => void child.kill("SIGKILL"),
  };
}
