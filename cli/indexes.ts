import type { Command } from "commander";
import { formatId, formatNumber } from "../core/format.ts";
import { callAdmin, type OperationResult } from "./admin-client.ts";
import { addAdminCommand, type AdminFlags, printResult } from "./admin-command.ts";
import { createMetadataFlag, parseMetadataFlag, printReply } from "./call.ts";
import { createFlag, createJsonFlag, createNumberFlag, createRouterFlag } from "./flags.ts";
import { formatTable } from "./table.ts";

interface QueryFlags {
  router: string;
  limit: number;
  cursor?: string;
  reverse?: boolean;
  metadata?: string;
}

function formatIndexes({ types }: OperationResult<"indexes">): string[] {
  if (types.length === 0) return ["No type declares an index."];
  const rows = types.flatMap(({ type, indexes, backfill }) => {
    const progress = backfill ? `${formatNumber(backfill.entityCount)} entities visited` : "-";
    if (indexes.length === 0) return [[type, "-", "removing", progress]];
    return indexes.map(({ name, status }) => [type, name, status, progress]);
  });
  const failureRows = types.flatMap(({ type, backfill }) =>
    (backfill?.failures ?? []).map(({ id, error }) => [type, formatId(id), error]),
  );
  return [
    formatTable(["TYPE", "INDEX", "STATUS", "BACKFILL"], rows),
    failureRows.length > 0 ? formatTable(["TYPE", "ID", "BACKFILL ERROR"], failureRows) : "",
  ];
}

export function addIndexCommands(program: Command): void {
  addAdminCommand(
    program,
    "indexes",
    "list the declared indexes, and the progress of their backfills",
  ).action(async (flags: AdminFlags) =>
    printResult(flags, await callAdmin(flags.router, "indexes"), formatIndexes),
  );

  program
    .command("query-index <type> <index> <key>")
    .description("print 1 page of the entities that have a key in an index, as JSON")
    .addOption(createRouterFlag())
    .addOption(createNumberFlag("--limit <count>", "the page size, up to 1000").default(100))
    .addOption(createFlag("--cursor <cursor>", "the cursor of the previous page"))
    .addOption(createFlag("--reverse", "list in descending order"))
    .addOption(createMetadataFlag())
    .addOption(createJsonFlag().hideHelp())
    .action(async (type: string, index: string, key: string, flags: QueryFlags) => {
      const { router, limit, cursor, reverse } = flags;
      const metadata = parseMetadataFlag(flags);
      const query = { key: key as never, limit, cursor, reverse };
      await printReply(router, (client) => client.queryIndex(type, index as never, query, { metadata }));
    });
}
