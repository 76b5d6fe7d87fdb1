/**
 * Operations that update the shard table. Each is 1 compare-and-set, planned again after a conflict. It returns once
 * its handoffs have started; the coordinator completes them, and the `progress` operation counts those that remain.
 */
import { getShardChanges } from "../cluster/coordinator/change-summary.ts";
import { recordHistory } from "../cluster/coordinator/history.ts";
import { type AttemptedTableUpdate, tryTableUpdate } from "../cluster/coordinator/table-update.ts";
import { readReports } from "../cluster/load/report-store.ts";
import { computeRingCallRate, computeRingCost } from "../cluster/load/ring-load.ts";
import { ShardlingError } from "../core/errors.ts";
import { iterateAttempts } from "../core/retry.ts";
import type { LoadReport } from "../hotspots/load-report.ts";
import type { RingLoad } from "../placement/load.ts";
import { planIsolation, planMove, planSplit, planUnpin } from "../placement/operator-steps.ts";
import { planPlacement } from "../placement/planner.ts";
import { type Balance, predictBalance } from "../placement/predict-balance.ts";
import { formatShardName } from "../placement/ring.ts";
import { findShard, type ShardTable } from "../placement/shard-table.ts";
import type { Step } from "../placement/steps.ts";
import { type AdminContext, readCurrentTable } from "./context.ts";
import { type EntityInput, parseBoolean, parseEntity, parseShardName, parseString } from "./parse-input.ts";

const CONFLICT_BACKOFF = { initialDelayMs: 5, maxDelayMs: 500, maxAttempts: 21 };

export interface ChangeOptions {
  dryRun?: boolean | undefined;
}

interface Plan {
  /** Set if something other than the shards changes. */
  table?: ShardTable;
  steps: Step[];
}

/** Must be idempotent: an attempt with an unknown outcome may have committed. */
type Planner = (table: ShardTable, load: RingLoad) => Plan | Promise<Plan>;

const hasChanges = ({ baseTable, table, steps }: AttemptedTableUpdate) =>
  steps.length > 0 || table !== baseTable;

const summarizeBalance = (byCost: Balance, byCallRate: Balance) => ({
  imbalance: byCost.imbalance,
  nodes: byCost.nodes.map(({ name, shardCount, ringShare, load }, index) => ({
    name,
    shards: shardCount,
    ringShare,
    callsPerSecond: byCallRate.nodes[index]!.load,
    costMsPerSecond: load,
  })),
});

function createChangeResult(update: AttemptedTableUpdate, reports: LoadReport[], dryRun: boolean) {
  const { baseTable, table, steps } = update;
  const changed = hasChanges(update);
  const costs = computeRingCost(baseTable, reports);
  const callRates = computeRingCallRate(baseTable, reports);
  const { after, moveCount, movedRingShare } = predictBalance(table, steps, costs);
  return {
    dryRun,
    changed,
    tableVersion: changed && !dryRun ? table.version : table.version - 1,
    moves: moveCount,
    movedRingShare,
    steps: getShardChanges(update),
    before: summarizeBalance(
      predictBalance(baseTable, [], costs).before,
      predictBalance(baseTable, [], callRates).before,
    ),
    after: summarizeBalance(after, predictBalance(table, steps, callRates).after),
  };
}

export type ChangeResult = ReturnType<typeof createChangeResult>;

/** `command` is the CLI command to record in the history. */
export async function applyTableUpdate(
  context: AdminContext,
  command: string,
  options: ChangeOptions,
  createPlan: Planner,
): Promise<ChangeResult> {
  const dryRun = parseBoolean(options.dryRun, "dryRun");
  const reports = [...(await readReports(context.store, "recent")).values()];
  await readCurrentTable(context);
  let update!: AttemptedTableUpdate;
  const planUpdate = async (baseTable: ShardTable) => {
    const { table = baseTable, steps } = await createPlan(baseTable, computeRingCost(baseTable, reports));
    update = { baseTable, table, steps, causes: [{ kind: "operator", command }] };
    return hasChanges(update) && !dryRun ? update : undefined;
  };
  for await (const _ of iterateAttempts(context.runtime, CONFLICT_BACKOFF)) {
    const { isSettled, update: writtenUpdate } = await tryTableUpdate(context.tableCache, planUpdate);
    if (!isSettled) continue;
    if (writtenUpdate) await recordHistory(context, writtenUpdate);
    return createChangeResult(update, reports, dryRun);
  }
  const message = `the store did not confirm the shard table update in ${CONFLICT_BACKOFF.maxAttempts} attempts`;
  throw new ShardlingError("unavailable", message, { applied: "unknown" });
}

export function rebalanceShards(context: AdminContext, options: ChangeOptions) {
  return applyTableUpdate(context, "rebalance", options, (table, load) => ({
    steps: planPlacement(table, { goal: "rebalance", load }),
  }));
}

function planPause(table: ShardTable, paused: boolean): Plan {
  return { table: (table.paused ?? false) === paused ? table : { ...table, paused }, steps: [] };
}

export function pauseRebalancing(context: AdminContext, options: ChangeOptions) {
  return applyTableUpdate(context, "rebalance --pause", options, (table) => planPause(table, true));
}

export function resumeRebalancing(context: AdminContext, options: ChangeOptions) {
  return applyTableUpdate(context, "rebalance --resume", options, (table) => planPause(table, false));
}

export function moveShard(context: AdminContext, input: ChangeOptions & { shard: string; node: string }) {
  const keyHash = parseShardName(input.shard);
  const nodeName = parseString(input.node, "node");
  return applyTableUpdate(context, `move ${formatShardName(keyHash)} ${nodeName}`, input, (table) => ({
    steps: planMove(table, keyHash, nodeName),
  }));
}

export function splitShard(context: AdminContext, input: ChangeOptions & { shard: string }) {
  const keyHash = parseShardName(input.shard);
  let splitHash: number | undefined;
  return applyTableUpdate(context, `split ${formatShardName(keyHash)}`, input, (table) => {
    // If the previous attempt committed, the resulting half must not be split again.
    if (splitHash !== undefined && findShard(table, splitHash).start === splitHash) return { steps: [] };
    const steps = planSplit(table, keyHash);
    splitHash = steps.find((step) => step.kind === "split")?.at;
    return { steps };
  });
}

export async function isolateShardKey(
  context: AdminContext,
  input: ChangeOptions & EntityInput & { node?: string | undefined },
) {
  const { keyHash } = parseEntity(await readCurrentTable(context), input);
  const nodeName = input.node === undefined ? undefined : parseString(input.node, "node");
  // The history outlives a purge of the entity, so it gets the key's hash.
  const result = await applyTableUpdate(context, `isolate ${formatShardName(keyHash)}`, input, (table) => ({
    steps: planIsolation(table, keyHash, nodeName),
  }));
  return { ...result, shard: formatShardName(keyHash) };
}

export function unpinShard(context: AdminContext, input: ChangeOptions & { shard: string }) {
  const keyHash = parseShardName(input.shard);
  return applyTableUpdate(context, `unpin ${formatShardName(keyHash)}`, input, (table) => ({
    steps: planUnpin(table, keyHash),
  }));
}
