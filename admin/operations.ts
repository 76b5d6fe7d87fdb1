/** The admin operations that every router serves over gRPC and HTTP. Inputs and results are JSON. */
import { ShardlingError } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import { readCollection } from "./collections.ts";
import type { AdminContext } from "./context.ts";
import { listDeadLetters, resolveDeadLetters } from "./dead-letters.ts";
import { drainNodes, undrainNodes } from "./drain-operations.ts";
import { getHotspots } from "./hotspots.ts";
import { listIndexes } from "./indexes.ts";
import { inspectEntity, listEntities } from "./inspect-entities.ts";
import { listPendingWork, redirectPendingWork, resolvePendingItem } from "./pending-work.ts";
import { purgeEntity } from "./purge.ts";
import { listQuarantine, releaseQuarantine } from "./quarantine.ts";
import { getLimits, setLimits } from "./rate-limits.ts";
import {
  isolateShardKey,
  moveShard,
  pauseRebalancing,
  rebalanceShards,
  resumeRebalancing,
  splitShard,
  unpinShard,
} from "./shard-operations.ts";
import { getHistory, getMoveProgress, getStatus, listShards, locateEntity } from "./topology.ts";

export type { AdminContext };

/** The keys, and the property names of inputs and results, are public API. */
const operations = {
  status: getStatus,
  shards: listShards,
  hotspots: getHotspots,
  locate: locateEntity,
  inspect: inspectEntity,
  entities: listEntities,
  readCollection,
  indexes: listIndexes,
  purge: purgeEntity,
  history: getHistory,
  progress: getMoveProgress,
  rebalance: rebalanceShards,
  pause: pauseRebalancing,
  resume: resumeRebalancing,
  move: moveShard,
  split: splitShard,
  isolate: isolateShardKey,
  unpin: unpinShard,
  drain: drainNodes,
  undrain: undrainNodes,
  limits: getLimits,
  setLimits,
  listDeadLetters,
  resolveDeadLetters,
  listPendingWork,
  redirectPendingWork,
  resolvePendingItem,
  listQuarantine,
  releaseQuarantine,
};

export type AdminOperations = typeof operations;
export type OperationInput<Name extends keyof AdminOperations> = Parameters<AdminOperations[Name]>[1];
export type OperationResult<Name extends keyof AdminOperations> = Awaited<ReturnType<AdminOperations[Name]>>;

export async function runAdminOperation(
  context: AdminContext,
  name: string,
  input: unknown,
): Promise<unknown> {
  if (Object.hasOwn(operations, name))
    return operations[name as keyof AdminOperations](context, (input ?? {}) as never);
  const operationNames = Object.keys(operations).join(", ");
  throw new ShardlingError(
    "unknown_method",
    `there is no admin operation ${quote(name)}; valid operations: ${operationNames}`,
  );
}
