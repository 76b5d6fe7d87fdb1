/** The commands that connect to the stores directly, without a router. */
import type { Command } from "commander";
import { createInsecureStoreFlag } from "./credentials.ts";
import { createJsonFlag } from "./flags.ts";
import { addStoreFlags, type StoreFlags } from "./store-flags.ts";

/** Imported lazily, so that other commands start without loading the cluster's code. */
const importActions = () => import("./backup-actions.ts");

export function addBackupCommands(program: Command): void {
  const addStoreCommand = (name: string, summary: string) =>
    addStoreFlags(program.command(name).description(summary)).addOption(createInsecureStoreFlag());

  addStoreCommand("export", "write a point-in-time backup of every entity")
    .argument("[file]", "a new file, or - for standard output", "-")
    .option("--allow-damaged", "export damaged records as unreadable, instead of failing")
    .action(async (file: string, flags: StoreFlags) => (await importActions()).runExport(file, flags));

  addStoreCommand("import", "load a backup into a stopped, empty cluster, or resume an import")
    .argument("[file]", "a backup, or - for standard input", "-")
    .option("--replace", "delete every entity of the cluster first")
    .option("--verify", "only verify the backup, without opening a store")
    .action(async (file: string, flags: StoreFlags) => (await importActions()).runImport(file, flags));

  addStoreCommand("verify", "scan the stores and list each damaged record; exits with 3 if there is any")
    .addOption(createJsonFlag())
    .action(async (flags: StoreFlags) => (await importActions()).runVerify(flags));

  addStoreCommand("adopt", "pair a stopped cluster with a different state store")
    .option("--allow-empty", "let the cluster start on a state store with no entities, without an import")
    .addHelpText(
      "after",
      `
It copies and deletes nothing. Stop every process that uses either store first.
  To move the state:   export with the old stores, then adopt and import with the new.
                       Nodes and routers fail to start until that import has finished.
  If --store is lost:  adopt with a new --store and the old --state-store.`,
    )
    .action(async (flags: StoreFlags) => (await importActions()).runAdopt(flags));
}
