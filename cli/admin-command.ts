import type { Command, CommandOptions } from "commander";
import { createJsonFlag, createRouterFlag } from "./flags.ts";
import { printJson, printLine } from "./output.ts";

/** Every other failure exits with 1. */
export const EXIT_CODES = { unfinished: 2, unhealthy: 3 };

export interface AdminFlags {
  router: string;
  json?: boolean;
}

export function addAdminCommand(
  program: Command,
  usage: string,
  description: string,
  options?: CommandOptions,
): Command {
  return program
    .command(usage, options)
    .description(description)
    .addOption(createRouterFlag())
    .addOption(createJsonFlag());
}

/** Prints `result` as JSON with --json, and otherwise the non-empty results of `formatParagraphs`. */
export function printResult<Result>(
  { json }: AdminFlags,
  result: Result,
  formatParagraphs: (result: Result) => string[],
): void {
  if (json) printJson(result);
  else printLine(formatParagraphs(result).filter(Boolean).join("\n\n"));
}
