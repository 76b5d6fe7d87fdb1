import type { Command } from "commander";
import type { Quarantine, QuarantineEntry } from "../cluster/quarantine.ts";
import { formatIsoTime } from "../core/format.ts";
import { formatEntityLabel } from "../core/ids.ts";
import { callAdmin } from "./admin-client.ts";
import { addAdminCommand, type AdminFlags, printResult } from "./admin-command.ts";
import { createFlag } from "./flags.ts";
import { formatTable } from "./table.ts";

function formatRow(entry: QuarantineEntry): string[] {
  return [
    formatEntityLabel(entry.type, entry),
    entry.method,
    entry.scope === "method" ? `every ${entry.type}` : "this entity",
    entry.until,
    entry.node,
    formatIsoTime(entry.at),
    entry.cause ?? "blocked",
  ];
}

function formatQuarantine({ bans: entries, isIncomplete }: Quarantine): string[] {
  if (entries.length === 0 && !isIncomplete) return ["nothing is quarantined"];
  const table = formatTable(
    ["CULPRIT", "METHOD", "REFUSED ON", "UNTIL", "NODE", "SINCE", "CAUSE"],
    entries.map(formatRow),
  );
  if (!isIncomplete) return [table];
  return [table, "the record was damaged: nodes may enforce unlisted entries until the next release"];
}

export function addQuarantineCommand(program: Command): void {
  const quarantine = program
    .command("quarantine")
    .description("list or release the methods that are quarantined for taking a node down");

  addAdminCommand(quarantine, "list", "list the quarantined methods", { isDefault: true }).action(
    async (flags: AdminFlags) =>
      printResult(flags, await callAdmin(flags.router, "listQuarantine"), formatQuarantine),
  );

  addAdminCommand(quarantine, "release <type> <method>", "let a quarantined method run again")
    .addOption(createFlag("--keep-culprits", "keep it quarantined on the entities that took a node down"))
    .action(async (type: string, method: string, flags: AdminFlags & { keepCulprits?: boolean }) => {
      const { router, keepCulprits } = flags;
      const result = await callAdmin(router, "releaseQuarantine", { type, method, keepCulprits });
      const culprits = new Set(result.released.map((entry) => formatEntityLabel(type, entry)));
      const exception = keepCulprits ? ` except ${[...culprits].join(", ")}` : "";
      const notes = result.wasIncomplete
        ? ["the record was damaged: every unlisted entry is released too"]
        : [];
      printResult(flags, result, () => [`released ${method} on every ${type}${exception}`, ...notes]);
    });
}
