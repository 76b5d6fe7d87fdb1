/** Determines which nodes may be assigned shards: those that are not stopping, drained by an operator, or outdated. */
import { type Drains, findDrain } from "../../placement/drains.ts";
import type { TableNode } from "../../placement/shard-table.ts";
import type { LiveNodes, Member, NodeRecord } from "../membership/member-records.ts";

/** The state version of each hosted type. */
type StateVersions = ReadonlyMap<string, number>;

/** Whether `versions` has every type of `other`, at the same or a higher version. */
function supportsAllTypes(versions: StateVersions, other: StateVersions): boolean {
  return other.entries().every(([type, version]) => (versions.get(type) ?? -Infinity) >= version);
}

/** A node is outdated if another node supports all of its types, and has an additional type or a higher version. */
function findOutdatedNodes(nodes: readonly Member<NodeRecord>[]): Set<string> {
  // The comparison is quadratic, so it is between groups of identical nodes, of which there are few.
  const groups = [...Map.groupBy(nodes, (node) => JSON.stringify(node.stateVersions)).values()].map(
    (members) => ({
      members,
      versions: new Map(Object.entries(members[0]!.stateVersions)),
    }),
  );
  const outdatedGroups = groups.filter(({ versions }) =>
    groups.some(
      (other) => supportsAllTypes(other.versions, versions) && !supportsAllTypes(versions, other.versions),
    ),
  );
  return new Set(outdatedGroups.flatMap(({ members }) => members.map((node) => node.incarnation)));
}

/** Returns `nodes` with `state` and `outdated` recomputed. A node missing from `liveNodes` is unchanged. */
export function updateNodeEligibility(
  nodes: readonly TableNode[],
  drains: Drains,
  liveNodes: LiveNodes,
): TableNode[] {
  const runningNodes = nodes
    .flatMap((node) => liveNodes.get(node.incarnation) ?? [])
    .filter(({ state }) => state === "active");
  const undrainedNodes = runningNodes.filter((node) => !findDrain(drains, node));
  // If only drained nodes remain they serve again, so that the cluster stays available.
  const activeNodes = undrainedNodes.length > 0 ? undrainedNodes : runningNodes;
  const activeIncarnations = new Set(activeNodes.map((node) => node.incarnation));
  const outdatedIncarnations = findOutdatedNodes(activeNodes);
  return nodes.map((node) => {
    if (!liveNodes.has(node.incarnation)) return node;
    const { outdated: _, ...otherFields } = node;
    return {
      ...otherFields,
      state: activeIncarnations.has(node.incarnation) ? "active" : "draining",
      ...(outdatedIncarnations.has(node.incarnation) && { outdated: true }),
    };
  });
}
