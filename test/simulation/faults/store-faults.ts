import {
  completeRequest,
  type RequestPredicate,
  type StoreRequest,
} from "../../harness/simulated/simulated-store.ts";
import {
  combineHealers,
  crashServer,
  type Fault,
  type FaultContext,
  type HealFault,
  MAX_DELAY_MS,
  pickServer,
} from "./fault.ts";

type RequestSelector = (context: FaultContext) => RequestPredicate;
type RequestFailure = (context: FaultContext, request: StoreRequest) => void;

/** Selects the requests of one server, on one or both of its connections. */
export const selectOneServer: RequestSelector = (context) => {
  const process = pickServer(context)?.process;
  const healthyConnection = context.random.pickItem(["data", "lease", "none"]);
  context.cluster.timing.simulator.trace?.(`  on ${process?.host}; healthy connection: ${healthyConnection}`);
  return (request) => request.process === process && request.connection !== healthyConnection;
};

export const selectRandomWrites: RequestSelector = ({ random }) => {
  const probability = random.nextLogUniform(0.05, 0.8);
  return (request) => request.isWrite && random.nextBoolean(probability);
};

export const dropRequest: RequestFailure = ({ random, scheduleEffect }, request) =>
  scheduleEffect(random.nextLogUniform(1, 1500), () => request.timeOut());

/** The sender gets a timeout, and the request executes before or after that. */
export const delayRequest: RequestFailure = (context, request) => {
  dropRequest(context, request);
  context.scheduleEffect(context.random.nextLogUniform(5, MAX_DELAY_MS), () => request.execute());
};

export const dropResponse: RequestFailure = (context, request) => {
  request.execute();
  dropRequest(context, request);
};

export const delayResponse: RequestFailure = ({ random, scheduleEffect }, request) => {
  request.execute();
  scheduleEffect(random.nextLogUniform(20, MAX_DELAY_MS), () => request.respond());
};

export function createStoreFault(selectRequests: RequestSelector, failRequest: RequestFailure): Fault {
  return (context) =>
    context.cluster.timing.store.addInterceptor(selectRequests(context), (request) =>
      failRequest(context, request),
    );
}

/** No request executes during the outage, and every request completes or times out within 50 ms of its end. */
export function startStoreOutage({ cluster, random, durationMs, scheduleEffect }: FaultContext): HealFault {
  const { simulator, store } = cluster.timing;
  const endMs = simulator.nowMs + durationMs;
  return store.addInterceptor(
    () => true,
    (request) => {
      const remainingMs = Math.max(0, endMs - simulator.nowMs) + random.nextUniform(0, 50);
      const isExecuted = random.nextBoolean(0.3);
      if (isExecuted) scheduleEffect(remainingMs, () => request.execute());
      if (isExecuted && random.nextBoolean(0.5)) scheduleEffect(remainingMs, () => request.respond());
      else scheduleEffect(Math.min(remainingMs, random.nextLogUniform(5, 2000)), () => request.timeOut());
    },
  );
}

/** A node is evicted, and neither it nor some of its callers learn of the eviction. */
export function startSplitBrain(context: FaultContext): HealFault {
  const { cluster, random } = context;
  const routers = cluster.listServers("router").map(({ process }) => process);
  const node = random.pickItem(cluster.listServers("node"))?.process;
  const staleRouter = random.pickItem(routers);
  const staleClientHost = random.pickItem(cluster.clients).process.host;
  const hasOtherRouter = routers.length > 1;
  const isDropped: RequestPredicate = ({ process, connection }) =>
    process === node ? connection === "lease" : process === staleRouter && hasOtherRouter;
  return combineHealers(
    cluster.timing.store.addInterceptor(isDropped, (request) => dropRequest(context, request)),
    ...(hasOtherRouter ? [] : routers.map(({ host }) => cluster.network.blockRoute(host, staleClientHost))),
  );
}

/** The next owner serves calls while the last writes of the crashed node are still in flight. */
export function crashDuringWrite(context: FaultContext): HealFault | undefined {
  const { cluster, random, leaseMs, durationMs, scheduleEffect } = context;
  const node = random.pickItem(cluster.listServers("node"));
  if (!node) return undefined;
  const removeInterceptor = cluster.timing.store.addInterceptor(
    ({ process, isWrite, connection }) => process === node.process && isWrite && connection === "data",
    (request) => scheduleEffect(leaseMs + random.nextUniform(0, 2000), () => request.execute()),
  );
  let restartNode: HealFault | undefined;
  scheduleEffect(Math.min(durationMs / 2, 300), () => {
    if (node.process.isAlive) restartNode = crashServer(context, node);
  });
  return combineHealers(removeInterceptor, () => restartNode?.());
}

/** Affects only `peek` and `list`, which the store contract allows to be stale. */
export function serveStaleReads({ cluster, random }: FaultContext): HealFault {
  const { store } = cluster.timing;
  const maxLagMs = random.nextLogUniform(20, 3000);
  const probability = random.pickItem([0.5, 1]);
  return store.addInterceptor(
    ({ kind }) =>
      (kind === "peek" || (kind === "list" && store.listingsMayLag)) && random.nextBoolean(probability),
    (request) => completeRequest(request, store.getLaggingReplica(maxLagMs)),
  );
}

export function dropWatchNotifications({ cluster }: FaultContext): HealFault {
  return cluster.timing.store.addInterceptor(
    ({ kind }) => kind === "notify",
    () => {},
  );
}
