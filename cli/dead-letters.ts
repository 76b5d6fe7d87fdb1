import type { Command } from "commander";
import { formatCount, formatDeadLetterOperation, formatIsoTime } from "../core/format.ts";
import { encodeId, formatEntityLabel } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import type { DeadLetterResolution } from "../rpc/system-methods.ts";
import { callAdmin, type OperationResult, parseEntityId } from "./admin-client.ts";
import { addAdminCommand, type AdminFlags, printResult } from "./admin-command.ts";
import { createFlag, createNumberFlag } from "./flags.ts";
import { formatLimitNotice, readPages } from "./read-pages.ts";
import { formatTable, formatTruncatedJson } from "./table.ts";

type ListedDeadLetter = OperationResult<"listDeadLetters">["deadLetters"][number];

function formatRow(deadLetter: ListedDeadLetter) {
  const { type, id, sequence, at, error } = deadLetter;
  const operation = formatDeadLetterOperation(deadLetter, formatTruncatedJson);
  return [formatEntityLabel(type, encodeId(id)), sequence, formatIsoTime(at), operation, error];
}

function formatDeadLetters({
  deadLetters,
  more,
}: {
  deadLetters: ListedDeadLetter[];
  more: boolean;
}): string[] {
  if (deadLetters.length === 0 && !more) return ["there are no dead letters"];
  return [
    formatTable(["ENTITY", "NUMBER", "AT", "OPERATION", "ERROR"], deadLetters.map(formatRow)),
    formatLimitNotice(deadLetters.length, more),
  ];
}

async function listDeadLetters(
  type: string | undefined,
  flags: AdminFlags & { limit: number },
): Promise<void> {
  const { items: deadLetters, more } = await readPages(flags.limit, async (cursor) => {
    const page = await callAdmin(flags.router, "listDeadLetters", { type, cursor });
    return { items: page.deadLetters, cursor: page.cursor };
  });
  printResult(flags, { deadLetters, more }, formatDeadLetters);
}

function addResolveCommand(
  parent: Command,
  action: DeadLetterResolution["action"],
  description: string,
  pastTenseVerb: string,
): void {
  addAdminCommand(parent, `${action} <type> <id>`, description)
    .argument("[number]", "the NUMBER in the list")
    .addOption(createFlag("--all", "all of this entity's dead letters"))
    .action(
      async (
        type: string,
        idText: string,
        number: string | undefined,
        flags: AdminFlags & { all?: boolean },
      ) => {
        const { router, all } = flags;
        if (all ? number !== undefined : !/^\d+$/.test(number ?? ""))
          throw new Error(
            `specify either a dead letter's number or --all; got ${number === undefined ? "neither" : quote(number)}${all ? " and --all" : ""}`,
          );
        const sequence = all ? undefined : Number(number);
        const id = await parseEntityId(router, type, idText);
        const result = await callAdmin(router, "resolveDeadLetters", { type, id, action, sequence });
        printResult(flags, result, ({ count }) => [`${pastTenseVerb} ${formatCount(count, "dead letter")}`]);
      },
    );
}

export function addDeadLettersCommand(program: Command): void {
  const parent = program
    .command("dead-letters")
    .description("list, replay or drop the sends, timers and events that failed permanently");
  addAdminCommand(parent, "list [type]", "list dead letters", { isDefault: true })
    .addOption(createNumberFlag("--limit <count>", "the maximum number to list").default(1000))
    .action(listDeadLetters);
  addResolveCommand(parent, "replay", "retry a dead letter", "replayed");
  addResolveCommand(parent, "drop", "delete a dead letter", "dropped");
}
