import type { Command } from "commander";
import { createFlag, createJsonFlag } from "./flags.ts";
import type { KeysOptions } from "./keys/compare.ts";

export function addKeysCommand(program: Command): void {
  program
    .command("keys")
    .description("compare candidate shard keys on a sample of calls")
    .argument(
      "<file>",
      "CSV, JSON Lines, or 1 key per line, where each row represents 1 call; - is standard input",
    )
    .addOption(
      createFlag(
        "--by <columns>",
        "a candidate, such as tenant, tenant,user or user.id; repeat it, or separate with ;",
      ).argParser((value, previousValues?: string[]) => [...(previousValues ?? []), ...value.split(";")]),
    )
    .addOption(createFlag("--nodes <count>", "the number of nodes to predict for").default("10"))
    .addOption(
      createFlag("--format <format>", "the file's format (default: detected)").choices([
        "csv",
        "jsonl",
        "lines",
      ]),
    )
    .addOption(createFlag("--encoding <name>", "such as utf-16le or windows-1252").default("utf-8"))
    .addOption(
      createFlag("--quotes <mode>", "whether quotes in CSV enclose a value, or are literal text").choices([
        "enclose",
        "literal",
      ]),
    )
    .addOption(createJsonFlag())
    .action(async (file: string, options: KeysOptions & { json?: boolean }) => {
      const { compareKeys } = await import("./keys/compare.ts");
      const { formatComparisonJson, formatComparison } = await import("./keys/report.ts");
      const comparison = await compareKeys(file, options);
      console.log(options.json ? formatComparisonJson(comparison) : formatComparison(comparison));
    });
}
