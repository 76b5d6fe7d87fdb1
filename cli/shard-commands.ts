/** The commands that update the shard table. Each waits until its moves have completed. */
import type { Command } from "commander";
import { parseDrainTarget } from "../admin/parse-input.ts";
import type { ChangeResult } from "../admin/shard-operations.ts";
import { findFailedMove } from "../admin/verify-moves.ts";
import { formatCount, formatRatio } from "../core/format.ts";
import { sleep, systemRuntime } from "../core/runtime.ts";
import { type DrainTarget, formatDrainArguments, isInDrainTarget } from "../placement/drains.ts";
import { callAdmin, parseEntityId } from "./admin-client.ts";
import { addAdminCommand, type AdminFlags, EXIT_CODES, printResult } from "./admin-command.ts";
import { formatChangeResult } from "./change-report.ts";
import { createFlag, createNumberFlag } from "./flags.ts";
import { showProgress } from "./output.ts";

const POLL_INTERVAL_MS = 50;

interface ShardFlags extends AdminFlags {
  dryRun?: boolean;
  waitMs: number;
  node?: string;
  host?: string;
  zone?: string;
  pause?: boolean;
  resume?: boolean;
}

interface CompletionOptions {
  successMessage: string;
  /** Printed if the table needed no change. Default: `successMessage`. */
  unchangedMessage?: string;
  /** Throws unless the shards are on their planned nodes. A node can fail during a move. */
  verify?: () => Promise<void>;
}

/** Returns the number of shards that are still moving after `waitMs`. */
async function waitForMoves(
  { router, waitMs }: ShardFlags,
  { tableVersion, moves }: ChangeResult,
): Promise<number> {
  const deadline = systemRuntime.now() + waitMs;
  try {
    for (;;) {
      const { moving: movingCount } = await callAdmin(router, "progress", { tableVersion });
      if (movingCount === 0 || systemRuntime.now() >= deadline) return movingCount;
      const totalCount = Math.max(moves, movingCount);
      showProgress(`moved ${totalCount - movingCount} of ${formatCount(totalCount, "shard")}`);
      await sleep(systemRuntime, POLL_INTERVAL_MS);
    }
  } finally {
    showProgress("");
  }
}

async function verifyTargetsActive(router: string, result: ChangeResult): Promise<void> {
  const failure = result.moves > 0 && findFailedMove(result, (await callAdmin(router, "status")).nodes);
  if (failure) throw new Error(failure);
}

async function verifyShardOnPinnedNode(router: string, shardName: string): Promise<void> {
  const { shards } = await callAdmin(router, "shards");
  const { node, pin } = shards.findLast(({ shard }) => shard <= shardName.toLowerCase())!;
  if (node !== pin)
    throw new Error(`shard ${shardName} is on ${node ?? "no node"}: its node stopped, or it was unpinned`);
}

async function verifyDrained(router: string, target: DrainTarget): Promise<void> {
  const { nodes } = await callAdmin(router, "status");
  const owner = nodes.find((node) => isInDrainTarget(node, target) && node.shards > 0);
  if (owner) throw new Error(`${owner.name} has shards again: the other nodes stopped, or it was undrained`);
}

/** Waits for the moves, verifies their outcome, and prints the result. */
async function completeChange(
  flags: ShardFlags,
  result: ChangeResult,
  options: CompletionOptions,
): Promise<void> {
  const { successMessage, unchangedMessage = successMessage, verify } = options;
  // With `verify` it waits even if nothing changed: an earlier run of the command may have left moves in progress.
  const shouldWait = !result.dryRun && (result.moves > 0 || verify !== undefined);
  const movingCount = shouldWait ? await waitForMoves(flags, result) : 0;
  let message = result.changed ? successMessage : unchangedMessage;
  if (result.dryRun && result.changed) message = "This was a dry run; nothing has changed.";
  if (movingCount > 0) {
    message = `Still waiting for ${formatCount(movingCount, "shard")}. The moves continue; \`shardling status\` shows them.`;
    process.exitCode = EXIT_CODES.unfinished;
  } else if (!result.dryRun) await (verify?.() ?? verifyTargetsActive(flags.router, result));
  printResult(flags, { ...result, moving: movingCount }, () => [...formatChangeResult(result), message]);
}

async function runRebalance(flags: ShardFlags): Promise<void> {
  const { router, dryRun, pause, resume } = flags;
  if (pause || resume) {
    const result = await callAdmin(router, pause ? "pause" : "resume", { dryRun });
    return completeChange(flags, result, {
      successMessage: `Automatic rebalancing is ${pause ? "paused" : "on"}.`,
    });
  }
  const result = await callAdmin(router, "rebalance", { dryRun });
  return completeChange(flags, result, {
    successMessage: "Rebalanced.",
    unchangedMessage: `No move would improve the balance. The busiest node has ${formatRatio(result.before.imbalance)} its share.`,
  });
}

async function runMove(shard: string, node: string, flags: ShardFlags): Promise<void> {
  const { router, dryRun } = flags;
  return completeChange(flags, await callAdmin(router, "move", { shard, node, dryRun }), {
    successMessage: `The shard is on ${node}, and pinned there until \`shardling unpin ${shard}\`.`,
    verify: () => verifyShardOnPinnedNode(router, shard),
  });
}

async function runSplit(shard: string, flags: ShardFlags): Promise<void> {
  const result = await callAdmin(flags.router, "split", { shard, dryRun: flags.dryRun });
  return completeChange(flags, result, {
    successMessage: `The second half is shard ${result.steps[0]?.shard}.`,
    unchangedMessage: "The shard is split.",
  });
}

async function runIsolate(type: string, idText: string, flags: ShardFlags): Promise<void> {
  const { router, node, dryRun } = flags;
  const id = await parseEntityId(router, type, idText);
  const result = await callAdmin(router, "isolate", { type, id, node, dryRun });
  return completeChange(flags, result, {
    successMessage: `The shard key is isolated in shard ${result.shard} until \`shardling unpin ${result.shard}\`.`,
    verify: () => verifyShardOnPinnedNode(router, result.shard),
  });
}

async function runUnpin(shard: string, flags: ShardFlags): Promise<void> {
  return completeChange(flags, await callAdmin(flags.router, "unpin", { shard, dryRun: flags.dryRun }), {
    successMessage: "The planner may move and merge the shard again.",
    unchangedMessage: "The shard is not pinned.",
  });
}

const formatDrainTarget = ({ scope, value }: DrainTarget) =>
  scope === "node" ? value : `The ${scope} ${value}`;

async function runDrain(node: string | undefined, flags: ShardFlags): Promise<void> {
  const { router, dryRun, host, zone } = flags;
  const target = parseDrainTarget({ node, host, zone });
  return completeChange(flags, await callAdmin(router, "drain", { node, host, zone, dryRun }), {
    successMessage: `${formatDrainTarget(target)} has no shards, and is assigned none until \`shardling undrain ${formatDrainArguments(target)}\`.`,
    verify: () => verifyDrained(router, target),
  });
}

async function runUndrain(node: string | undefined, flags: ShardFlags): Promise<void> {
  const { router, dryRun, host, zone } = flags;
  const target = parseDrainTarget({ node, host, zone });
  const result = await callAdmin(router, "undrain", { node, host, zone, dryRun });
  return completeChange(flags, result, {
    successMessage: `${formatDrainTarget(target)} is no longer drained.`,
    unchangedMessage: `${formatDrainTarget(target)} is not drained.`,
  });
}

export function addShardCommands(program: Command): void {
  const addCommand = (usage: string, description: string) =>
    addAdminCommand(program, usage, description)
      .addOption(createFlag("--dry-run", "show the plan without applying it"))
      .addOption(createNumberFlag("--wait-ms <ms>", "timeout for the moves to complete").default(60_000));

  addCommand("rebalance", "balance the load now, or the hash ranges if the cluster is idle")
    .addOption(createFlag("--pause", "instead, pause automatic rebalancing").conflicts("resume"))
    .addOption(createFlag("--resume", "instead, resume automatic rebalancing"))
    .action(runRebalance);
  addCommand("move <shard> <node>", "move a shard to a node, and pin it there").action(runMove);
  addCommand(
    "split <shard>",
    "split a shard in half; the halves are not merged until the second is unpinned",
  ).action(runSplit);
  addCommand("isolate <type> <id>", "put an entity's shard key in a dedicated, pinned shard")
    .addOption(createFlag("--node <name>", "the node to pin it to (default: its current owner)"))
    .action(runIsolate);
  addCommand("unpin <shard>", "let the planner move and merge a shard again").action(runUnpin);
  // No environment variables: SHARDLING_ZONE labels a server, and must not select what is drained.
  const addDrainCommand = (usage: string, description: string) =>
    addCommand(usage, description)
      .option("--host <label>", "every node on this host, instead of 1 node")
      .option("--zone <label>", "every node in this zone, instead of 1 node");
  addDrainCommand("drain [node]", "move every shard off a node, and assign it none until undrain").action(
    runDrain,
  );
  addDrainCommand("undrain [node]", "assign shards to a drained node again").action(runUndrain);
}
