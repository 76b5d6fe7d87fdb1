/** A router's HTTP server: the JSON gateway, the dashboard, and the probes and metrics. */
import type { AdminContext } from "../../admin/operations.ts";
import { defineBufferMetrics } from "../../server/buffer-metrics.ts";
import type { CallMetrics } from "../../server/call-metrics.ts";
import type { ServerEnvironment } from "../../server/environment.ts";
import { serveHttp } from "../../server/monitoring.ts";
import type { Listener } from "../../transport/network.ts";
import { createClusterMetrics } from "./cluster-metrics.ts";
import { createDashboardRoutes } from "./dashboard-assets.ts";
import { createGatewayRoutes, type GatewayDependencies } from "./gateway.ts";
import { startLoadHistory } from "./load-history.ts";

interface RouterHttpDependencies extends Pick<
  GatewayDependencies,
  "subscriptions" | "admission" | "budget" | "connections" | "services"
> {
  adminContext: AdminContext;
  callMetrics: CallMetrics;
  isReady: () => boolean;
}

export async function serveRouterHttp(
  environment: ServerEnvironment,
  address: string,
  dependencies: RouterHttpDependencies,
): Promise<Listener> {
  const { adminContext, callMetrics, isReady, ...gateway } = dependencies;
  const { runtime, security } = environment;
  const { tableCache } = adminContext;
  await using rollback = new AsyncDisposableStack();
  const loadHistory = startLoadHistory(adminContext);
  rollback.defer(loadHistory.stop);
  const routes = [
    ...createGatewayRoutes({ runtime, security, tableCache, ...gateway }),
    ...createDashboardRoutes(),
    loadHistory.route,
  ];
  const metrics = [...createClusterMetrics(adminContext), ...defineBufferMetrics("router", gateway.budget)];
  const listener = await serveHttp(
    environment,
    address,
    { role: "router", isReady, callMetrics, metrics },
    routes,
  );
  rollback.move();
  return {
    address: listener.address,
    async close() {
      await Promise.all([loadHistory.stop(), listener.close()]);
    },
  };
}
