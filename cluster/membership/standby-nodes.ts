import type { LiveNodes } from "./member-records.ts";

/** Other nodes are needed only if the leader and every standby fail together. */
const STANDBY_COUNT = 2;

/**
 * Returns the nodes that evict a failed leader and complete its handoffs: the oldest node of each other host, and
 * then the oldest of the rest. So the loss of 1 host does not take all of them. `joinOrder` starts with the leader.
 */
export function selectStandbyNodes(joinOrder: readonly string[], liveNodes: LiveNodes): string[] {
  const nodesByHost = Map.groupBy(
    joinOrder,
    (incarnation) => liveNodes.get(incarnation)!.host ?? incarnation,
  );
  const oldestOfEachHost = nodesByHost.values().map((incarnations) => incarnations[0]!);
  return [...new Set([...oldestOfEachHost, ...joinOrder])].slice(1, 1 + STANDBY_COUNT);
}
