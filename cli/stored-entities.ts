import type { Command } from "commander";
import {
  formatCall,
  formatDeadLetterOperation,
  formatId,
  formatIsoTime,
  formatNumber,
  formatOutboxOperation,
  formatRecurrence,
} from "../core/format.ts";
import { encodeId, formatEntityLabel } from "../core/ids.ts";
import { callAdmin, type OperationResult, parseEntityId } from "./admin-client.ts";
import { addAdminCommand, type AdminFlags, EXIT_CODES, printResult } from "./admin-command.ts";
import { createFlag, createNumberFlag } from "./flags.ts";
import { formatJson } from "./output.ts";
import { formatTable, formatTruncatedJson } from "./table.ts";

const formatVolatileNote = (type: string) =>
  `${type} is not durable: its state is only in its node's memory, and nothing is stored.`;

const formatNonEmptyTable = (header: string[], rows: (string | number)[][]) =>
  rows.length > 0 ? formatTable(header, rows) : "";

function formatPendingWork({ timers, outbox, deadLetters }: OperationResult<"inspect">): string[] {
  return [
    formatNonEmptyTable(
      ["TIMER", "NAME", "OPERATION", "DUE", "REPEATS", "FAILURES"],
      timers.map((timer) => [
        timer.sequence,
        timer.name === null ? "-" : formatId(timer.name),
        formatCall(timer.method, timer.input, formatTruncatedJson),
        formatIsoTime(timer.dueAt),
        formatRecurrence(timer),
        timer.failures,
      ]),
    ),
    formatNonEmptyTable(
      ["OUTBOX", "SINCE", "OPERATION", "LAST ERROR"],
      outbox.map((item) => [
        item.sequence,
        formatIsoTime(item.at),
        formatOutboxOperation(item, formatTruncatedJson),
        item.error ?? "-",
      ]),
    ),
    formatNonEmptyTable(
      ["DEAD LETTER", "SINCE", "OPERATION", "ERROR"],
      deadLetters.map((deadLetter) => [
        deadLetter.sequence,
        formatIsoTime(deadLetter.at),
        formatDeadLetterOperation(deadLetter, formatTruncatedJson),
        deadLetter.error,
      ]),
    ),
  ];
}

function formatTombstone({ purge, rememberedReplies, repliesExpireAt }: OperationResult<"inspect">): string {
  if (purge === "unfinished")
    return "It is being purged. Its id remains in the store until its outbox has been delivered.";
  const replies =
    repliesExpireAt === null
      ? ""
      : `, and until ${formatIsoTime(repliesExpireAt)} its idempotency keys and replies (${rememberedReplies} in the record)`;
  return (
    "It does not exist: it was deleted, or never applied a command.\n" +
    `The store still holds its id${replies}. \`shardling purge\` erases what remains.`
  );
}

function formatPurgeResult({ type, id, status, outboxSize }: OperationResult<"purge">): string[] {
  const label = formatEntityLabel(type, encodeId(id));
  if (status === "purged") return [`Purged ${label}.`];
  if (status === "recreated") return [`Purged ${label}, but a later command has stored a new record for it.`];
  const reason = outboxSize > 0 ? `: its outbox has ${outboxSize} undelivered items` : "";
  return [
    `The purge of ${label} is unfinished${reason}. It continues, and \`shardling inspect\` shows its status.`,
  ];
}

function formatEntity(entity: OperationResult<"inspect">): string[] {
  const { type, id, shard, node, durable, exists, state, stateVersion, recordBytes } = entity;
  const title = `${formatEntityLabel(type, encodeId(id))}, in shard ${shard} on ${node ?? "no node"}`;
  if (entity.purge === "purged")
    return [title, "It was purged: only hashes of its id and idempotency keys remain."];
  if (durable && stateVersion === null)
    return [title, "It does not exist: no command has stored anything for it."];
  const recordSummary = durable
    ? `state version ${stateVersion}, record of ${formatNumber(recordBytes)} bytes`
    : formatVolatileNote(type);
  return [
    `${title}\n${recordSummary}`,
    exists ? formatJson(state) : durable ? formatTombstone(entity) : "Its node has no state for it.",
    formatNonEmptyTable(
      ["COLLECTION", "KIND", "ENTRIES"],
      entity.collections.map(({ name, kind, entryCount }) => [name, kind, formatNumber(entryCount)]),
    ),
    ...formatPendingWork(entity),
  ];
}

function formatEntityList({ type, durable, entities, cursor }: OperationResult<"entities">): string[] {
  if (!durable) return [`${formatVolatileNote(type)}\n\`shardling hotspots\` shows the busiest.`];
  if (entities.length === 0 && cursor === null) return [`No ${type} is stored.`];
  const rows = entities.map(({ id, stateVersion, recordBytes }) => [
    stateVersion ?? "unreadable",
    formatNumber(recordBytes),
    id === null ? "(unknown)" : formatId(id),
  ]);
  return [
    formatTable(["VERSION", "BYTES", "ID"], rows),
    cursor === null ? "" : `For the next page, add --cursor ${cursor}`,
  ];
}

export function addEntityCommands(program: Command): void {
  addAdminCommand(
    program,
    "inspect <type> <id>",
    "show an entity's state, collections and pending work",
  ).action(async (type: string, id: string, flags: AdminFlags) => {
    const input = { type, id: await parseEntityId(flags.router, type, id) };
    printResult(flags, await callAdmin(flags.router, "inspect", input), formatEntity);
  });

  addAdminCommand(
    program,
    "purge <type> <id>",
    "irreversibly erase an entity's id, state and replies",
  ).action(async (type: string, id: string, flags: AdminFlags) => {
    const result = await callAdmin(flags.router, "purge", {
      type,
      id: await parseEntityId(flags.router, type, id),
    });
    printResult(flags, result, formatPurgeResult);
    if (result.status !== "purged") process.exitCode = EXIT_CODES.unfinished;
  });

  addAdminCommand(program, "entities <type>", "list a type's stored entities, 1 page at a time")
    .addOption(createNumberFlag("--limit <count>", "the page size, up to 1000").default(100))
    .addOption(createFlag("--cursor <cursor>", "the cursor that the previous page printed"))
    .action(async (type: string, flags: AdminFlags & { limit: number; cursor?: string }) => {
      const { router, limit, cursor } = flags;
      printResult(flags, await callAdmin(router, "entities", { type, limit, cursor }), formatEntityList);
    });
}
