import type { Command } from "commander";
import { mergePendingRows, type PendingRow } from "../admin/pending-rows.ts";
import { formatCount, formatDuration } from "../core/format.ts";
import { encodeId, formatEntityLabel } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import type { PendingItemResolution } from "../rpc/system-methods.ts";
import { callAdmin, type OperationResult, parseEntityId } from "./admin-client.ts";
import { addAdminCommand, type AdminFlags, EXIT_CODES, printResult } from "./admin-command.ts";
import { createNumberFlag } from "./flags.ts";
import { formatTable } from "./table.ts";

type Redirection = Omit<OperationResult<"redirectPendingWork">, "cursor">;

function formatRow({
  type,
  method,
  kind,
  count,
  oldestAgeMs,
  isMethodMissing,
  lastError,
  examples,
}: PendingRow) {
  const oldest = examples[0]!;
  return [
    type,
    method || "-",
    kind,
    count,
    formatDuration(oldestAgeMs),
    formatEntityLabel(oldest.type, encodeId(oldest.id)),
    oldest.sequence,
    isMethodMissing ? "no such method" : (lastError ?? ""),
  ];
}

function formatPendingWork({ rows }: { rows: PendingRow[] }): string[] {
  if (rows.length === 0) return ["no pending work is stuck"];
  return [
    formatTable(
      ["TYPE", "METHOD", "KIND", "COUNT", "AGE", "OLDEST IN", "NUMBER", "ERROR"],
      rows.map(formatRow),
    ),
    rows.some(({ isMethodMissing }) => isMethodMissing)
      ? "if a method was renamed: shardling pending redirect <type> <from> <to>"
      : "",
    rows.some(({ kind }) => kind === "event")
      ? "to publish the events behind a refused one: shardling pending skip <type> <id> <number>"
      : "",
  ];
}

function formatRedirection({ count, entityCount, failures }: Redirection): string[] {
  const failureRows = failures.map(({ type, id, error }) => [formatEntityLabel(type, encodeId(id)), error]);
  return [
    `redirected ${formatCount(count, "item")} in ${formatCount(entityCount, "record")}`,
    failures.length > 0 ? formatTable(["FAILED", "ERROR"], failureRows) : "",
    failures.length > 0 ? "run the command again for the entities that failed" : "",
  ];
}

async function listPendingWork(type: string | undefined, flags: AdminFlags & { minAgeMs?: number }) {
  let rows: PendingRow[] = [];
  let cursor: string | undefined;
  do {
    const page = await callAdmin(flags.router, "listPendingWork", { type, minAgeMs: flags.minAgeMs, cursor });
    rows = mergePendingRows([...rows, ...page.rows]);
    cursor = page.cursor;
  } while (cursor !== undefined);
  printResult(flags, { rows }, formatPendingWork);
}

async function redirectPendingWork(type: string, from: string, to: string, flags: AdminFlags) {
  const total: Redirection = { count: 0, entityCount: 0, failures: [] };
  let cursor: string | undefined;
  do {
    const page = await callAdmin(flags.router, "redirectPendingWork", { type, from, to, cursor });
    total.count += page.count;
    total.entityCount += page.entityCount;
    total.failures.push(...page.failures);
    cursor = page.cursor;
  } while (cursor !== undefined);
  printResult(flags, total, formatRedirection);
  if (total.failures.length > 0) process.exitCode = EXIT_CODES.unfinished;
}

function addResolveCommand(
  parent: Command,
  action: PendingItemResolution["action"],
  description: string,
  outcome: string,
): void {
  addAdminCommand(parent, `${action} <type> <id> <number>`, description).action(
    async (type: string, idText: string, number: string, flags: AdminFlags) => {
      if (!/^\d+$/.test(number))
        throw new Error(`number must be the NUMBER in the list; got ${quote(number)}`);
      const id = await parseEntityId(flags.router, type, idText);
      const result = await callAdmin(flags.router, "resolvePendingItem", {
        type,
        id,
        action,
        sequence: Number(number),
      });
      printResult(flags, result, () => [`item ${number} ${outcome}`]);
    },
  );
}

export function addPendingCommand(program: Command): void {
  const parent = program
    .command("pending")
    .description("list stuck timers, sends, tasks and events; redirect, skip or drop them");
  addAdminCommand(parent, "list [type]", "list stuck work by type and method", { isDefault: true })
    .addOption(createNumberFlag("--min-age-ms <ms>", "list work that has waited this long (default: 10000)"))
    .action(listPendingWork);
  addAdminCommand(
    parent,
    "redirect <type> <from> <to>",
    "move the pending work of a renamed command to its new name",
  ).action(redirectPendingWork);
  addResolveCommand(
    parent,
    "skip",
    "move an event, task or timer to the dead letters",
    "is now a dead letter",
  );
  addResolveCommand(parent, "drop", "delete an event, task or timer", "was dropped");
}
