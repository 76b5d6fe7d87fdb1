import { reservePorts } from "../support/reserve-ports.ts";
import type { ProcessCluster } from "./process-cluster.ts";
import type { ServerProcess } from "./server-process.ts";

export interface MonitoredRouter {
  router: ServerProcess;
  /** The origin of the dashboard, the metrics and the JSON gateway. */
  url: string;
}

/** Starts a router with `--http`, and waits until the cluster is stable. */
export async function startMonitoredRouter(
  cluster: ProcessCluster,
  flags: string[] = [],
): Promise<MonitoredRouter> {
  const httpAddress = `127.0.0.1:${(await reservePorts(1))[0]}`;
  const router = await cluster.addServer("router", { flags: ["--http", httpAddress, ...flags] });
  await router.start();
  await cluster.waitUntilStable();
  return { router, url: `http://${httpAddress}` };
}
