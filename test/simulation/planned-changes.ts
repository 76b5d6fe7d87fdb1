/** Deliberate changes by operators and deployments. None of them may fail a call. */
import { encodeTable, TABLE_KEY } from "../../cluster/shard-table-record.ts";
import { ShardlingError } from "../../core/errors.ts";
import { formatShardName, RING_SIZE } from "../../placement/ring.ts";
import { applySteps } from "../../placement/steps.ts";
import type { SimulatedServer } from "../harness/simulated-cluster.ts";
import { STORE_TIMEOUT_ERROR } from "../harness/simulated/simulated-store.ts";
import type { SeededRandom } from "../support/seeded-random.ts";
import type { MonitoredCluster } from "./monitored-cluster.ts";

const MAX_NODE_COUNT = 5;
const ADMIN_OPERATIONS = ["move", "split", "isolate", "unpin", "drain", "undrain", "rebalance"];

export interface ChangeContext {
  cluster: MonitoredCluster;
  random: SeededRandom;
  /** Entities that receive many calls. */
  hotEntities: { type: string; id: string }[];
}

/** Starts a change, or returns undefined if it is not possible now. */
export type PlannedChange = (context: ChangeContext) => Promise<unknown> | undefined;

function restartServer(server: SimulatedServer | undefined): Promise<unknown> | undefined {
  return server?.stop().then(() => server.restart());
}

/** Never picks the last running node. */
function pickRemovableNode({ cluster, random }: ChangeContext): SimulatedServer | undefined {
  const runningNodes = cluster.listServers("node", "running");
  return runningNodes.length > 1 ? random.pickItem(runningNodes) : undefined;
}

function addNode({ cluster }: ChangeContext): Promise<unknown> | undefined {
  if (cluster.listServers("node").length >= MAX_NODE_COUNT) return undefined;
  return cluster.startNode({ name: `node${cluster.network.processesByHost.size}` }).started;
}

function createAdminChange(operation: string): PlannedChange {
  return ({ cluster, random, hotEntities }) => {
    const router = random.pickItem(cluster.listServers("router", "running"));
    const { nodes, shards, drained = [] } = cluster.records.readTable();
    const pinnedShards = shards.filter((shard) => shard.pin !== undefined);
    const keyHash =
      operation === "unpin" ? (random.pickItem(pinnedShards)?.start ?? 0) : random.nextInteger(RING_SIZE);
    const node = operation === "undrain" ? random.pickItem(drained) : random.pickItem(nodes)?.name;
    if (!router || node === undefined) return undefined;
    const input = { shard: formatShardName(keyHash), node, ...random.pickItem(hotEntities) };
    return cluster.runAdminOperation(operation, input, router).catch((error: unknown) => {
      if (error !== STORE_TIMEOUT_ERROR && !(error instanceof ShardlingError)) throw error;
      cluster.timing.simulator.incrementCounter("coverage/admin operations failed");
    });
  };
}

/** No admin operation merges shards and the rebalancer rarely does, so this writes the shard table directly. */
function mergeShards({ cluster, random }: ChangeContext): Promise<unknown> | undefined {
  const table = cluster.records.readTable();
  const start = random.pickItem(table.shards.slice(1))?.start;
  let encodedTable: string;
  try {
    const step = { kind: "merge", start, reason: "" } as const;
    encodedTable = encodeTable(applySteps({ ...table, version: table.version + 1 }, [step]));
  } catch {
    // These shards cannot be merged.
    return undefined;
  }
  const { revision } = cluster.database.read(TABLE_KEY)!;
  return Promise.resolve(cluster.timing.store.write(TABLE_KEY, encodedTable, revision));
}

export const PLANNED_CHANGES: Record<string, PlannedChange> = {
  "node join": addNode,
  "node stop": (context) => pickRemovableNode(context)?.stop(),
  "node restart": (context) => restartServer(pickRemovableNode(context)),
  "router restart": ({ cluster, random }) =>
    restartServer(random.pickItem(cluster.listServers("router", "running"))),
  ...Object.fromEntries(ADMIN_OPERATIONS.map((operation) => [operation, createAdminChange(operation)])),
  merge: mergeShards,
};
