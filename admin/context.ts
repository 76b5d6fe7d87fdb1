import type { ClusterEnvironment } from "../cluster/environment.ts";
import type { HealthMonitor } from "../cluster/health/health-monitor.ts";
import { getLiveNodes, listMembers, type LiveNodes } from "../cluster/membership/member-records.ts";
import type { ShardTableCache } from "../cluster/shard-table-cache.ts";
import type { Stores } from "../cluster/store-pairing.ts";
import { ShardlingError } from "../core/errors.ts";
import type { ShardTable } from "../placement/shard-table.ts";
import type { RpcClient } from "../rpc/client/rpc-client.ts";

/** What a router provides to the admin operations. */
export interface AdminContext extends ClusterEnvironment, Stores {
  tableCache: ShardTableCache;
  rpcClient: RpcClient;
  healthMonitor: HealthMonitor;
}

export function throwNoShardTable(): never {
  throw new ShardlingError("unavailable", "no shard node has joined this cluster yet");
}

export async function readCurrentTable({ tableCache }: AdminContext): Promise<ShardTable> {
  return (await tableCache.readLatest()) ?? throwNoShardTable();
}

export async function readLiveNodes({ store }: AdminContext): Promise<LiveNodes> {
  return getLiveNodes(await listMembers(store));
}

/** The returned function maps an incarnation to its node's name, or to null if it is not in `table`. */
export function createNodeNameResolver(
  table: ShardTable,
): (incarnation: string | null | undefined) => string | null {
  const nodeNames = new Map<unknown, string>(table.nodes.map((node) => [node.incarnation, node.name]));
  return (incarnation) => nodeNames.get(incarnation) ?? null;
}
