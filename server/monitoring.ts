/** The probes and Prometheus metrics that routers and nodes serve at their HTTP address. */
import { collectDefaultMetrics, type Metric, Registry } from "@prometheus-io/client";
import { ServerSecurity } from "../transport/auth/server-security.ts";
import { type HttpRoute, listenHttp } from "../transport/http/server.ts";
import type { Listener } from "../transport/network.ts";
import { BUCKET_BOUNDS_MS, type CallMetrics, OUTCOMES } from "./call-metrics.ts";
import type { ServerEnvironment } from "./environment.ts";
import type { MetricFamily, MetricSample, MonitoringSource } from "./monitoring-source.ts";

export interface MetricDefinition {
  name: string;
  help: string;
  type?: "gauge" | "counter" | "histogram";
  collect(): number | MetricSample[] | Promise<MetricSample[]>;
}

export interface MonitoredServer {
  role: "node" | "router";
  isReady(): boolean;
  callMetrics: CallMetrics;
  metrics: MetricDefinition[];
}

/** The default collectors cannot be stopped, so all servers in a process share them. */
let processRegistry: Registry | undefined;

function defineCallMetrics({ role, callMetrics }: MonitoredServer): MetricDefinition[] {
  const listSeries = () => [...callMetrics.series.values()];
  const histogramName = `shardling_${role}_call_seconds`;
  return [
    {
      name: `${role}_calls_total`,
      help: "Completed calls, by outcome.",
      type: "counter",
      collect: () =>
        listSeries().flatMap(({ labels, outcomeCounts }) =>
          OUTCOMES.map((outcome, index) => ({
            labels: { ...labels, outcome },
            value: outcomeCounts[index]!,
          })),
        ),
    },
    {
      name: `${role}_call_seconds`,
      help: "Time from the arrival of a call until its reply is sent.",
      type: "histogram",
      collect: () =>
        listSeries().flatMap(({ labels, bucketCounts, totalMs }) => {
          let cumulativeCount = 0;
          const buckets = BUCKET_BOUNDS_MS.map((boundMs, index) => ({
            metricName: `${histogramName}_bucket`,
            labels: { ...labels, le: boundMs === Infinity ? "+Inf" : String(boundMs / 1000) },
            value: (cumulativeCount += bucketCounts[index]!),
          }));
          return [
            ...buckets,
            { metricName: `${histogramName}_sum`, labels, value: totalMs / 1000 },
            { metricName: `${histogramName}_count`, labels, value: cumulativeCount },
          ];
        }),
    },
  ];
}

function createServerSource(server: MonitoredServer): MonitoringSource {
  if (!processRegistry) collectDefaultMetrics({ register: (processRegistry = new Registry()) });
  const definitions = [...defineCallMetrics(server), ...server.metrics];
  const collectFamily = async (metric: MetricDefinition): Promise<MetricFamily> => {
    const samples = await metric.collect();
    const values = typeof samples === "number" ? [{ value: samples }] : samples;
    return { name: `shardling_${metric.name}`, help: metric.help, type: metric.type ?? "gauge", values };
  };
  return {
    isReady: () => server.isReady(),
    async collectMetrics() {
      const processFamilies = processRegistry!.getMetricsAsJSON() as Promise<unknown> as Promise<
        MetricFamily[]
      >;
      return (await Promise.all([processFamilies, ...definitions.map(collectFamily)])).flat();
    },
  };
}

export function createMonitoringRoutes(source: MonitoringSource): HttpRoute[] {
  const createProbeRoute = (path: RegExp, checkHealth: MonitoringSource["isReady"]): HttpRoute => ({
    method: "GET",
    path,
    async handle({ response }) {
      const isHealthy = await checkHealth();
      response
        .writeHead(isHealthy ? 200 : 503, { "content-type": "text/plain" })
        .end(isHealthy ? "ok\n" : "not ready\n");
    },
  });
  return [
    createProbeRoute(/^\/livez$/, () => true),
    createProbeRoute(/^\/readyz$/, () => source.isReady()),
    {
      method: "GET",
      path: /^\/metrics$/,
      permission: "admin",
      async handle({ response }) {
        const registry = new Registry();
        for (const family of await source.collectMetrics())
          registry.registerMetric({ ...family, get: () => family } as unknown as Metric);
        const text = await registry.metrics();
        response.writeHead(200, { "content-type": registry.contentType }).end(text);
      },
    },
  ];
}

export async function serveHttp(
  { runtime, security = new ServerSecurity(), monitoringDelegate }: ServerEnvironment,
  address: string,
  server: MonitoredServer,
  routes: HttpRoute[] = [],
): Promise<Listener> {
  const serverSource = createServerSource(server);
  monitoringDelegate?.attach(serverSource);
  const source = monitoringDelegate ? monitoringDelegate.groupSource : serverSource;
  if (!source) return { address, async close() {} };
  return listenHttp(runtime, security, address, [...routes, ...createMonitoringRoutes(source)]);
}
