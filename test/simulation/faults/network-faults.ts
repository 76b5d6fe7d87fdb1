import { combineHealers, type FaultContext, type HealFault, MAX_DELAY_MS } from "./fault.ts";

export function partitionOneWay({ cluster: { network }, random }: FaultContext): HealFault {
  const hosts = [...network.processesByHost.keys()];
  const host = random.pickItem(hosts);
  const isOutbound = random.nextBoolean(0.5);
  const peerHosts = random.pickSubset(hosts.filter((peerHost) => peerHost !== host));
  return combineHealers(
    ...peerHosts.map((peerHost) =>
      isOutbound ? network.blockRoute(host, peerHost) : network.blockRoute(peerHost, host),
    ),
  );
}

/** Resets streams and delivers their buffered messages afterwards, so a re-sent call arrives twice. */
export function resetStreams({
  cluster: { network },
  random,
  scheduleEffect,
}: FaultContext): HealFault | undefined {
  const streams = [...network.memory.hostByStream.keys()];
  if (streams.length === 0) return undefined;
  for (const stream of random.pickSubset(streams, random.pickItem([0.25, 0.6]))) {
    const resettingEnd = random.nextBoolean(0.8) ? stream : stream.peer;
    const resetDelayMs = random.nextLogUniform(20, 600);
    scheduleEffect(resetDelayMs, () => resettingEnd.reset("connection reset"));
    scheduleEffect(resetDelayMs + random.nextLogUniform(50, MAX_DELAY_MS), network.stallStream(stream));
  }
  return () => {};
}
