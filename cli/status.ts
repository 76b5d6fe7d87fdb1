import type { Command } from "commander";
import type { TableUpdateCause } from "../cluster/coordinator/table-update.ts";
import { formatCount, formatId, formatNumber, formatPercent } from "../core/format.ts";
import { sleep, systemRuntime } from "../core/runtime.ts";
import { quote } from "../core/text.ts";
import { isInDrainTarget, listDrains, type NodeLabels } from "../placement/drains.ts";
import { callAdmin, type OperationResult, parseEntityId } from "./admin-client.ts";
import { addAdminCommand, type AdminFlags, EXIT_CODES, printResult } from "./admin-command.ts";
import { createBarRenderer } from "./bar-chart.ts";
import { CHANGE_HEADER, formatChangeRow } from "./change-report.ts";
import { createFlag, createNumberFlag } from "./flags.ts";
import { formatFinding } from "./hotspots-report.ts";
import { formatTable } from "./table.ts";

const UNKNOWN_HEALTH = { pollIntervalMs: 100, maxPollCount: 40 };

/** A router that has just started, or whose store has just recovered, needs up to 3 s to know which nodes are live. */
async function fetchStatus(router: string): Promise<OperationResult<"status">> {
  for (let pollCount = 1; ; pollCount++) {
    const status = await callAdmin(router, "status");
    if (!Object.hasOwn(status, "health"))
      throw new Error(
        `the router at ${router} reports no health, because it runs release 0.1; upgrade it, or use the 0.1 CLI`,
      );
    if (status.health.state !== "unknown" || pollCount === UNKNOWN_HEALTH.maxPollCount) return status;
    await sleep(systemRuntime, UNKNOWN_HEALTH.pollIntervalMs);
  }
}

const formatOwner = ({ node, movingTo }: { node: string | null; movingTo: string | null }) =>
  `${node ?? "-"}${movingTo ? ` → ${movingTo}` : ""}`;

function formatStatus(status: OperationResult<"status">): string[] {
  const { health, nodes, routers, shards, types, paused } = status;
  // A label that every server shares would only widen the tables.
  const labelNames = (["host", "zone"] as const).filter(
    (labelName) => new Set([...nodes, ...routers].map((server) => server[labelName])).size > 1,
  );
  const labelHeaders = labelNames.map((labelName) => labelName.toUpperCase());
  const formatLabels = (server: NodeLabels) => labelNames.map((labelName) => server[labelName] ?? "-");
  const renderBar = createBarRenderer(nodes, (node) => node.callsPerSecond);
  const sortedNodes = nodes.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const nodeRows = sortedNodes.map((node) => [
    node.name,
    node.outdated ? "outdated" : node.state,
    node.shards,
    formatPercent(node.ringShare),
    node.address,
    ...formatLabels(node),
    formatNumber(node.callsPerSecond),
    renderBar(node),
  ]);
  const routerRows = routers.map((router) => [
    router.name,
    router.address,
    ...formatLabels(router),
    formatNumber(router.callsPerSecond),
  ]);
  const notes = listDrains(status).flatMap((target) => {
    const subject = target.scope === "node" ? target.value : `${target.scope} ${target.value}`;
    const drainedNodes = nodes.filter((node) => isInDrainTarget(node, target));
    if (drainedNodes.length === 0) return `${subject} is not running, and stays drained if it starts`;
    if (drainedNodes.some(({ state }) => state === "active"))
      return `${subject} is drained, but serves because no other node is active`;
    return target.scope === "node" ? [] : `${subject} is drained`;
  });
  return [
    nodes.length > 0
      ? formatTable(["NODE", "STATE", "SHARDS", "RING", "ADDRESS", ...labelHeaders, "CALLS/S", ""], nodeRows)
      : "",
    formatTable(["ROUTER", "ADDRESS", ...labelHeaders, "CALLS/S"], routerRows),
    [
      `${formatCount(shards.total, "shard")}: ${shards.moving} moving, ${shards.unowned} unowned, ${shards.pinned} pinned`,
      `automatic rebalancing: ${paused ? "paused" : "on"}`,
      `types: ${Object.keys(types).join(", ") || "none"}`,
      ...notes,
      `health: ${health.state}${health.state === "healthy" ? "" : ` (${health.headline.toLowerCase()})`}`,
    ].join("\n"),
    ...health.findings.map(formatFinding),
  ];
}

function formatShards({ shards }: OperationResult<"shards">): string[] {
  const renderBar = createBarRenderer(shards, (shard) => shard.callsPerSecond);
  const rows = shards.map((shard) => [
    shard.shard,
    shard.points === 1 ? "1 key" : `${(100 * shard.ringShare).toFixed(3)}%`,
    formatOwner(shard),
    shard.pin ?? (shard.kept ? "(split)" : ""),
    formatNumber(shard.callsPerSecond),
    renderBar(shard),
  ]);
  return [formatTable(["SHARD", "RING", "NODE", "PIN", "CALLS/S", ""], rows)];
}

const CAUSE_DESCRIPTIONS = {
  join: "joined",
  leave: "left",
  eviction: "was evicted",
  drain: "is draining",
  "warm-up": "is warming up",
  recall: "serves again, because no other node is active",
};

function formatCause(cause: TableUpdateCause): string {
  if (cause.kind === "operator") return `an operator ran ${cause.command}`;
  return cause.kind === "load" ? "automatic rebalancing" : `${cause.node} ${CAUSE_DESCRIPTIONS[cause.kind]}`;
}

function formatHistory({ entries }: OperationResult<"history">): string[] {
  // All entries share 1 table, so that their columns align.
  const lines = formatTable(
    CHANGE_HEADER,
    entries.flatMap((entry) => entry.changes.map(formatChangeRow)),
  )
    .split("\n")
    .slice(1);
  const paragraphs = entries.map(({ at, causes, changes, moves }) => {
    const description = causes.map(formatCause).join(", ") || "shards were assigned";
    const title = `${at.replace(/\.\d+Z$/, "Z")}  ${description}${moves > 0 ? `: ${formatCount(moves, "move")}` : ""}`;
    return [title, ...lines.splice(0, changes.length)].join("\n  ");
  });
  return [paragraphs.join("\n") || "Nothing has changed yet."];
}

export function addStatusCommands(program: Command): void {
  addAdminCommand(program, "status", "list the nodes and routers, and the cluster's health")
    .addOption(
      createFlag("--check", `exit with ${EXIT_CODES.unhealthy} if any shard cannot be served or is moving`),
    )
    .action(async (flags: AdminFlags & { check?: boolean }) => {
      const status = await fetchStatus(flags.router);
      printResult(flags, status, formatStatus);
      if (flags.check && !status.health.ready) process.exitCode = EXIT_CODES.unhealthy;
    });

  addAdminCommand(program, "shards", "list the shards in ring order, with their nodes, pins and load")
    .addOption(createFlag("--node <name>", "list only this node's shards"))
    .action(async (flags: AdminFlags & { node?: string }) => {
      const { router, node } = flags;
      const result = await callAdmin(router, "shards");
      if (node !== undefined && !(await callAdmin(router, "status")).nodes.some(({ name }) => name === node))
        throw new Error(`there is no node ${quote(node)}; \`shardling status\` lists them`);
      printResult(
        flags,
        { ...result, shards: result.shards.filter((shard) => (node ?? shard.node) === shard.node) },
        formatShards,
      );
    });

  addAdminCommand(program, "locate <type> <id>", "show an entity's shard and node").action(
    async (type: string, id: string, flags: AdminFlags) => {
      const location = await callAdmin(flags.router, "locate", {
        type,
        id: await parseEntityId(flags.router, type, id),
      });
      const row = [
        formatId(location.shardKey),
        location.shard,
        formatOwner(location),
        location.address ?? "-",
      ];
      printResult(flags, location, () => [formatTable(["SHARD KEY", "SHARD", "NODE", "ADDRESS"], [row])]);
    },
  );

  addAdminCommand(program, "history", "list the changes to the shard table, with their causes")
    .addOption(createNumberFlag("--limit <count>", "the number of most recent changes to list").default(20))
    .action(async (flags: AdminFlags & { limit: number }) =>
      printResult(flags, await callAdmin(flags.router, "history", { limit: flags.limit }), formatHistory),
    );
}
