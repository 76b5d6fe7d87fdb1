import { Argument, type Command } from "commander";
import type { LimitChanges } from "../admin/rate-limits.ts";
import { LIMIT_KINDS, type LimitKind, type RateLimits } from "../cluster/rate-limits/config.ts";
import { callAdmin, type OperationResult } from "./admin-client.ts";
import { addAdminCommand, type AdminFlags, printResult } from "./admin-command.ts";
import { createNumberFlag } from "./flags.ts";
import { formatTable } from "./table.ts";

const SCOPE_DESCRIPTIONS = {
  user: "per user",
  ip: "per IP address",
  entity: "per entity",
  cluster: "in total",
};

const createLimitFlag = (kind: LimitKind) =>
  createNumberFlag(
    `--limit-${kind} <rate>`,
    `calls per second ${SCOPE_DESCRIPTIONS[kind]}, summed over all routers (default: no limit)`,
  );

export function addLimitFlags(command: Command): Command {
  for (const kind of LIMIT_KINDS) command.addOption(createLimitFlag(kind));
  return command;
}

export function getRateLimits(command: Command): RateLimits {
  return Object.fromEntries(
    LIMIT_KINDS.map((kind) => [kind, command.getOptionValue(createLimitFlag(kind).attributeName())]),
  );
}

function formatLimits({ inForce, live, routers }: OperationResult<"limits">): string[] {
  const rows = LIMIT_KINDS.map((kind) => {
    const routerRates = new Set(routers.map(({ flags }) => flags[kind] ?? "-"));
    return [
      kind,
      inForce[kind] ?? "-",
      live[kind] === null ? "off" : (live[kind] ?? "-"),
      [...routerRates].join(", "),
    ];
  });
  return [formatTable(["LIMIT", "CALLS/S", "SET LIVE", "ROUTER FLAGS"], rows)];
}

async function applyLimitChanges(flags: AdminFlags, changes: LimitChanges): Promise<void> {
  printResult(flags, await callAdmin(flags.router, "setLimits", changes), formatLimits);
}

export function addLimitsCommand(program: Command): void {
  const limits = program.command("limits").description("show or change the rate limits");

  addAdminCommand(limits, "show", "show the rate limits", { isDefault: true }).action(
    async (flags: AdminFlags) => printResult(flags, await callAdmin(flags.router, "limits"), formatLimits),
  );

  addAdminCommand(limits, "set", "set a limit on every router, overriding their flags")
    .addArgument(new Argument("<limit>").choices(LIMIT_KINDS))
    .argument("<rate>", "calls per second, or off")
    .action((kind: LimitKind, rate: string, flags: AdminFlags) =>
      applyLimitChanges(flags, { [kind]: rate === "off" ? rate : Number(rate) }),
    );

  addAdminCommand(limits, "reset", "revert to the routers' flags, for 1 limit or all")
    .addArgument(new Argument("[limit]").choices(LIMIT_KINDS))
    .action((kind: LimitKind | undefined, flags: AdminFlags) =>
      applyLimitChanges(
        flags,
        Object.fromEntries((kind ? [kind] : LIMIT_KINDS).map((resetKind) => [resetKind, "reset"])),
      ),
    );
}
