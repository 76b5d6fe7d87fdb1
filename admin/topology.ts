/** Read-only operations on nodes and shards. */
import { readHistory } from "../cluster/coordinator/history.ts";
import { getLiveNodes } from "../cluster/membership/member-records.ts";
import { sumBy } from "../core/collections/sum.ts";
import { listWorkflowNames } from "../core/workflow-type.ts";
import { computeReportCost } from "../hotspots/cost-model.ts";
import { roundMetric } from "../hotspots/format.ts";
import { findDrain } from "../placement/drains.ts";
import { formatShardName, getShardEnd, RING_SIZE } from "../placement/ring.ts";
import { findShard, getServingOwner, type ShardTable } from "../placement/shard-table.ts";
import { getUserTypes } from "../placement/type-catalog.ts";
import { readClusterSnapshot } from "./cluster-snapshot.ts";
import { type AdminContext, createNodeNameResolver, readCurrentTable, throwNoShardTable } from "./context.ts";
import { type EntityInput, parseEntity, parsePositiveInteger } from "./parse-input.ts";

const MAX_HISTORY_LIMIT = 1000;

export async function getStatus(context: AdminContext) {
  const { liveMembers, reports, health, desiredNodes, ...snapshot } = await readClusterSnapshot(context);
  const table: Partial<ShardTable> = snapshot.table ?? {};
  const { version = 0, nodes = [], shards = [], types = {}, drained = [], paused = false } = table;
  const liveIncarnations = new Set<string | null>(liveMembers.map((member) => member.incarnation));
  const liveNodes = getLiveNodes(liveMembers);
  const getCallRate = (incarnation: string) => reports.get(incarnation)?.callsPerSecond ?? 0;
  return {
    health,
    desiredNodes,
    tableVersion: version,
    types: Object.fromEntries(
      Object.entries(getUserTypes(types)).map(([name, { id, shardKey, root, cached }]) => [
        name,
        { id, shardKey, root, ...(cached && { cached }) },
      ]),
    ),
    workflows: listWorkflowNames(types),
    paused,
    drained,
    drainedHosts: table.drainedHosts ?? [],
    drainedZones: table.drainedZones ?? [],
    shards: {
      total: shards.length,
      moving: shards.filter((shard) => shard.handoff).length,
      unowned: shards.filter((shard) => !liveIncarnations.has(shard.owner)).length,
      pinned: shards.filter((shard) => shard.pin !== undefined).length,
    },
    nodes: nodes
      .filter((node) => liveIncarnations.has(node.incarnation))
      .map((node, rank) => {
        const shardWidths = shards.flatMap((shard, index) =>
          shard.owner === node.incarnation ? getShardEnd(shards, index) - shard.start : [],
        );
        const { host = null, zone = null } = liveNodes.get(node.incarnation) ?? {};
        const isDrained =
          node.state === "draining" && shardWidths.length === 0 && findDrain(table, { ...node, host, zone });
        return {
          incarnation: node.incarnation,
          name: node.name,
          address: node.address,
          host,
          zone,
          weight: node.weight,
          joinedAt: node.joinedAt,
          warmed: node.warmUpRound,
          state: isDrained ? ("drained" as const) : node.state,
          outdated: node.outdated === true,
          shards: shardWidths.length,
          ringShare: sumBy(shardWidths, (width) => width) / RING_SIZE,
          callsPerSecond: getCallRate(node.incarnation),
          costMsPerSecond: roundMetric(computeReportCost(snapshot.costModel!, reports.get(node.incarnation))),
          coordinator: rank === 0,
        };
      }),
    routers: liveMembers
      .filter((member) => member.role === "router")
      .map(({ name, address, host = null, zone = null, incarnation }) => ({
        name,
        address,
        host,
        zone,
        callsPerSecond: getCallRate(incarnation),
      }))
      .sort((a, b) => a.name.localeCompare(b.name)),
  };
}

export async function listShards(context: AdminContext) {
  const { table = throwNoShardTable(), shards } = await readClusterSnapshot(context);
  const getNodeName = createNodeNameResolver(table);
  return {
    tableVersion: table.version,
    shards: table.shards.map((shard, index) => {
      const width = getShardEnd(table.shards, index) - shard.start;
      return {
        shard: formatShardName(shard.start),
        points: width,
        ringShare: width / RING_SIZE,
        node: getNodeName(shard.owner),
        movingTo: getNodeName(shard.handoff?.to),
        /** The shard is fenced or unowned, so its calls are buffered. */
        held: getServingOwner(shard) === null,
        pin: shard.pin ?? null,
        kept: shard.isManualSplit === true,
        callsPerSecond: shards[index]!.callsPerSecond,
        costMsPerSecond: shards[index]!.costMsPerSecond,
      };
    }),
  };
}

export async function locateEntity(context: AdminContext, input: EntityInput) {
  const table = await readCurrentTable(context);
  const { type, id, shardKey, keyHash } = parseEntity(table, input);
  const shard = findShard(table, keyHash);
  const owner = table.nodes.find((node) => node.incarnation === shard.owner);
  return {
    type,
    id,
    shardKey,
    point: keyHash,
    shard: formatShardName(shard.start),
    node: owner?.name ?? null,
    address: owner?.address ?? null,
    movingTo: createNodeNameResolver(table)(shard.handoff?.to),
    pin: shard.pin ?? null,
  };
}

/** Counts the shards that are unowned, or in a handoff that started at or before `tableVersion`. */
export async function getMoveProgress(context: AdminContext, input: { tableVersion: number }) {
  const tableVersion = parsePositiveInteger(input.tableVersion, "tableVersion", Number.MAX_SAFE_INTEGER);
  const { shards } = await readCurrentTable(context);
  const movingShards = shards.filter(
    ({ owner, handoff }) => owner === null || (handoff && handoff.startedAtVersion <= tableVersion),
  );
  return { moving: movingShards.length };
}

export async function getHistory(context: AdminContext, { limit = 20 }: { limit?: number }) {
  const entryCount = parsePositiveInteger(limit, "limit", MAX_HISTORY_LIMIT);
  return { entries: (await readHistory(context.store, await readCurrentTable(context))).slice(-entryCount) };
}
