import type { Command } from "commander";
import { getErrorMessage } from "../core/errors.ts";
import { sleep, systemRuntime } from "../core/runtime.ts";
import { escapeUnprintable } from "../core/text.ts";
import { type WindowName, WINDOWS } from "../hotspots/load-report.ts";
import { callAdmin, type OperationResult } from "./admin-client.ts";
import { addAdminCommand, type AdminFlags, EXIT_CODES, printResult } from "./admin-command.ts";
import { openAlternateScreen } from "./alternate-screen.ts";
import { createFlag, createNumberFlag } from "./flags.ts";
import { formatHotspots } from "./hotspots-report.ts";
import { printLine } from "./output.ts";

const REFRESH_INTERVAL_MS = 1000;

interface HotspotsFlags extends AdminFlags {
  window: WindowName;
  limit: number;
  check?: boolean;
}

function addHotspotsCommand(program: Command, name: string, description: string): Command {
  return addAdminCommand(program, name, description)
    .addOption(
      createFlag("--window <window>", "the last few seconds, or the last minute")
        .choices(WINDOWS)
        .default("recent"),
    )
    .addOption(createNumberFlag("--limit <count>", "the number of entities and shards to list").default(10));
}

const fetchHotspots = ({ router, window, limit }: HotspotsFlags) =>
  callAdmin(router, "hotspots", { window, limit });

/** Drops rows until the report fits in `height` lines: shards first, then costs by method, then entities, then the later findings. */
function fitToHeight(hotspots: OperationResult<"hotspots">, height: number): string[] {
  const { entities, shards, findings, nodes, routers } = hotspots;
  const detailedEntities = [...entities];
  const lists = [
    [shards, 0],
    [detailedEntities, 2],
    [entities, 5],
    [detailedEntities, 0],
    [findings, 1],
    [routers, 3],
    [nodes, 3],
    [entities, 1],
  ] as const;
  const renderLines = () =>
    formatHotspots(hotspots, detailedEntities).filter(Boolean).join("\n\n").split("\n");
  for (const [list, minLength] of lists) {
    list.length = Math.min(list.length, height);
    while (list.length > minLength && renderLines().length > height) list.pop();
  }
  return renderLines();
}

async function runTop(flags: HotspotsFlags): Promise<never> {
  // Only this first call is fatal, so that a wrong address fails. Later errors are displayed and retried.
  let latest: OperationResult<"hotspots"> | Error = await fetchHotspots(flags);
  const screen = process.stdout.isTTY && !flags.json ? openAlternateScreen() : undefined;
  for (;;) {
    const title = `shardling top  ${flags.router}  ${new Date(systemRuntime.wallNow()).toLocaleTimeString("en-GB")}`;
    if (latest instanceof Error) {
      const message = `error: ${escapeUnprintable(getErrorMessage(latest))}`;
      if (screen) screen.draw([`${title}  q quits`, message]);
      else process.stderr.write(`${message}\n`);
    } else if (screen) {
      const findingCount = latest.findings.length;
      screen.draw([
        `${title}  findings: ${findingCount}  q quits`,
        ...fitToHeight(latest, screen.getHeight() - 1),
      ]);
    } else if (flags.json) printLine(escapeUnprintable(JSON.stringify(latest)));
    else printResult(flags, latest, (hotspots) => [title, ...formatHotspots(hotspots), " "]);
    await sleep(systemRuntime, REFRESH_INTERVAL_MS);
    latest = await fetchHotspots(flags).catch((error: Error) => error);
  }
}

export function addHotspotCommands(program: Command): void {
  addHotspotsCommand(
    program,
    "hotspots",
    "show the load by node, shard and entity, with findings and remedies",
  )
    .addOption(createFlag("--check", `exit with ${EXIT_CODES.unhealthy} if there is a finding`))
    .action(async (flags: HotspotsFlags) => {
      const hotspots = await fetchHotspots(flags);
      printResult(flags, hotspots, formatHotspots);
      if (flags.check && hotspots.findings.length > 0) process.exitCode = EXIT_CODES.unhealthy;
    });

  addHotspotsCommand(program, "top", "show hotspots live; with --json, 1 line per second").action(runTop);
}
