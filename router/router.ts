/** Wires a router, and starts and stops it. Calls flow: stream or unary handler → `QueryCache` → `ShardDispatcher`. */
import { runAdminOperation } from "../admin/operations.ts";
import { HealthMonitor } from "../cluster/health/health-monitor.ts";
import { HealthReporter } from "../cluster/health/health-reporter.ts";
import { Membership } from "../cluster/membership/membership.ts";
import { checkLimits, type RateLimits } from "../cluster/rate-limits/config.ts";
import { RateLimiter } from "../cluster/rate-limits/rate-limiter.ts";
import { ShardTableCache } from "../cluster/shard-table-cache.ts";
import { parseJson } from "../core/codec/json.ts";
import { isCachedMethod } from "../placement/type-catalog.ts";
import { RpcClient } from "../rpc/client/rpc-client.ts";
import { PollMultiplexer } from "../rpc/live-queries/poll-multiplexer.ts";
import { Subscriptions } from "../rpc/live-queries/subscriptions.ts";
import { QueryCache } from "../rpc/routing/query-cache.ts";
import { ShardDispatcher } from "../rpc/routing/shard-dispatcher.ts";
import { RpcServer } from "../rpc/rpc-server.ts";
import { DEFAULT_TIMEOUT_MS } from "../rpc/validation.ts";
import { CallMetrics } from "../server/call-metrics.ts";
import type { ServerEnvironment } from "../server/environment.ts";
import type { ServerOptions, StartedServer } from "../server/options.ts";
import { retryTransientErrors } from "../store/retry-transient-errors.ts";
import { DEFAULT_ROUTER_ADDRESS } from "../transport/address.ts";
import { MemoryBudget } from "../transport/memory-budget.ts";
import type { Listener, Services } from "../transport/network.ts";
import { CallAdmission } from "./admission.ts";
import { ClientConnections } from "./client-connection.ts";
import { createMeteredSender, RouterLoadMeter } from "./load-meter.ts";
import { resolveMaxMemoryBytes } from "./memory-limit.ts";
import { createStreamHandler } from "./stream-handler.ts";
import { createUnaryHandlers } from "./unary-handler.ts";
import { createWorkflowHandlers } from "./workflow-handler.ts";

/** The lease only keeps the router listed in `shardling status`. Routing does not depend on it. */
const ROUTER_LEASE_MS = 5000;

export interface RouterOptions extends ServerOptions {
  /** Rate limits, which should be the same on every router. `shardling limits set` overrides them. Default: none. */
  limits?: RateLimits | undefined;
  /** The limit on buffered calls, replies, cached values and live queries. At least 32 MiB. Default: 25% of the heap limit. */
  maxMemoryBytes?: number | undefined;
}

export async function runRouter(
  environment: ServerEnvironment,
  options: Pick<
    RouterOptions,
    "listen" | "http" | "name" | "hostLabel" | "zone" | "limits" | "maxMemoryBytes"
  >,
): Promise<StartedServer> {
  const { runtime, network, log, store, leaseStore } = environment;
  const { limits = {}, hostLabel: host = environment.hostName, zone } = options;
  checkLimits(limits);
  const budget = new MemoryBudget(runtime, log, resolveMaxMemoryBytes(options.maxMemoryBytes));
  const connections = new ClientConnections(runtime, budget);
  let incarnation: string | undefined;
  let isStopping = false;

  const limiter = new RateLimiter(environment, limits);
  const callMetrics = options.http === undefined ? undefined : new CallMetrics();
  const meter = new RouterLoadMeter(environment, () => incarnation, callMetrics?.addSeries(callMetrics, {}));
  const admission = new CallAdmission(runtime, limiter, meter, budget);
  const tableCache = new ShardTableCache(runtime, store, log);
  const healthReporter = new HealthReporter(environment, {
    createReport: () => ({ calls: meter.callOutcomes.takeOutcomes() }),
    getIncarnation: () => incarnation,
  });
  const dispatcher = new ShardDispatcher(runtime, network, tableCache, budget);
  const healthMonitor = new HealthMonitor(
    environment,
    tableCache,
    () => healthReporter.storeFailure,
    (nodeIncarnation) => dispatcher.getConnectionError(nodeIncarnation),
  );
  const multiplexer = new PollMultiplexer(runtime, dispatcher, budget);
  const subscriptions = new Subscriptions(runtime, multiplexer);
  const queryCache = new QueryCache(
    runtime,
    dispatcher,
    ({ type, method }) =>
      tableCache.table !== undefined && isCachedMethod(tableCache.table.types, type, method),
    budget,
  );
  const rpcServer = new RpcServer(
    runtime,
    budget,
    createStreamHandler({
      sender: queryCache,
      multiplexer,
      tableSource: tableCache,
      meter,
      admission,
      budget,
    }),
    zone,
  );
  const rpcClient = new RpcClient(
    runtime,
    createMeteredSender(runtime, queryCache, meter),
    DEFAULT_TIMEOUT_MS,
  );
  tableCache.onChange(() => {
    dispatcher.onTableChange();
    rpcServer.publishTable();
  });
  const adminContext = { ...environment, tableCache, rpcClient, healthMonitor };
  const { handleCall, handleTransaction } = createUnaryHandlers(rpcClient, admission, budget, connections);
  const services: Required<Services> = {
    acceptStream: (stream, peer) => rpcServer.acceptStream(stream, peer),
    handleCall,
    handleTransaction,
    workflowHandlers: createWorkflowHandlers({
      runtime,
      handleCall,
      subscriptions,
      admission,
      budget,
      connections,
    }),
    requestBudget: budget,
    handleOperation: async (operation, inputJson) =>
      JSON.stringify(await runAdminOperation(adminContext, operation, parseJson(inputJson, "input"))),
  };
  const stopRouting = async () => {
    subscriptions.close();
    dispatcher.close();
    budget.close();
    await Promise.all([
      tableCache.close(),
      meter.stop(),
      limiter.stop(),
      healthReporter.stop(),
      healthMonitor.stop(),
    ]);
  };

  await using rollback = new AsyncDisposableStack();
  rollback.defer(stopRouting);
  await retryTransientErrors(runtime, () => Promise.all([tableCache.readLatest(), limiter.refreshLimits()]));
  let httpListener: Listener | undefined;
  if (options.http !== undefined) {
    const { serveRouterHttp } = await import("./http/server.ts");
    httpListener = await serveRouterHttp(environment, options.http, {
      adminContext,
      callMetrics: callMetrics!,
      isReady: () => !isStopping && incarnation !== undefined,
      subscriptions,
      admission,
      budget,
      connections,
      services,
    });
    rollback.defer(() => httpListener?.close());
  }
  const listener = await network.listen(options.listen ?? DEFAULT_ROUTER_ADDRESS, services);
  rollback.move();

  const { address } = listener;
  const name = options.name ?? address;
  const joined = Promise.withResolvers<void>();
  const membership = new Membership(runtime, leaseStore, log, ROUTER_LEASE_MS, (lease) => ({
    getMemberDetails: () => ({ role: "router", name, address, host, zone, limits }),
    onRenewed() {
      ({ incarnation } = lease);
      joined.resolve();
    },
    onEvicted() {},
  }));
  void membership.join();
  await joined.promise;

  return {
    name,
    address,
    httpAddress: httpListener?.address,
    async stop() {
      isStopping = true;
      const drained = rpcServer.drainConnections();
      // A client closes its stream only after its long polls have replies.
      subscriptions.close();
      await drained;
      await Promise.all([listener.close(), httpListener?.close()]);
      await Promise.all([membership.leave(), stopRouting()]);
      await rpcClient.close();
    },
  };
}
