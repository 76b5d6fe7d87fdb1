import { combineHealers, crashServer, type FaultContext, type HealFault, pickServer } from "./fault.ts";

export const MAX_CLOCK_SKEW_MS = 60_000;

export function crashOneServer(context: FaultContext): HealFault | undefined {
  const server = pickServer(context);
  return server && crashServer(context, server);
}

export function crashAllNodes(context: FaultContext): HealFault {
  return combineHealers(...context.cluster.listServers("node").map((node) => crashServer(context, node)));
}

/** A crash after which no peer receives a connection reset. */
export function powerOffServer(context: FaultContext): HealFault | undefined {
  const server = pickServer(context);
  if (!server) return undefined;
  const { network } = context.cluster;
  const { host } = server.process;
  const healRoutes = [...network.processesByHost.keys()]
    .filter((peerHost) => peerHost !== host)
    .flatMap((peerHost) => [network.blockRoute(host, peerHost), network.blockRoute(peerHost, host)]);
  return combineHealers(...healRoutes, crashServer(context, server));
}

export function pauseAnyProcess({ cluster, random }: FaultContext): HealFault {
  return random.pickItem([...cluster.network.processesByHost.values()]).pause();
}

export function pauseNode({ cluster, random }: FaultContext): HealFault | undefined {
  return random.pickItem(cluster.listServers("node"))?.process.pause();
}

/** The skew remains until all faults have been healed. */
export function skewWallClock(context: FaultContext): HealFault | undefined {
  const { random } = context;
  const server = pickServer(context);
  if (!server) return undefined;
  const randomSkewMs = Math.floor(random.nextUniform(-MAX_CLOCK_SKEW_MS, MAX_CLOCK_SKEW_MS));
  server.process.wallClockSkewMs = random.pickItem([-MAX_CLOCK_SKEW_MS, MAX_CLOCK_SKEW_MS, randomSkewMs]);
  return () => {};
}
