import { type Command, Option } from "commander";
import type { Client } from "../client/index.ts";
import { quote } from "../core/text.ts";
import type { CallOptions } from "../entity/reference.ts";
import { RUN_STATUSES, type RunStatus } from "../entity/workflow-status.ts";
import { getWorkflowType, RUN_LISTING_ID, type RunMethods } from "../rpc/workflow-protocol.ts";
import { callAdmin } from "./admin-client.ts";
import { addAdminCommand, type AdminFlags, printResult } from "./admin-command.ts";
import {
  addCallFlags,
  type CallFlags,
  connectClient,
  createMetadataFlag,
  parseCall,
  parseMetadataFlag,
  printReply,
  toJsonValue,
} from "./call.ts";
import { createFlag, createNumberFlag } from "./flags.ts";
import { printJson } from "./output.ts";
import { readPages } from "./read-pages.ts";
import { formatRunDetails, formatRunList, type ListedRun } from "./workflows-report.ts";

const PAGE_SIZE = 1000;

interface ReadFlags extends AdminFlags {
  limit: number;
  metadata?: string;
}

type CommandFlags = CallFlags & AdminFlags;

type RunReference = {
  [Method in keyof RunMethods]: (
    input: Parameters<RunMethods[Method]>[0],
    options: CallOptions,
  ) => Promise<ReturnType<RunMethods[Method]>>;
};

const getRun = (client: Client, workflow: string, id: string) =>
  client.entity(getWorkflowType(workflow), id as never) as unknown as RunReference;

const formatRunLabel = (workflow: string, id: string) => `run ${quote(id)} of ${workflow}`;

async function listRuns(name: string | undefined, flags: ReadFlags & { status?: RunStatus }): Promise<void> {
  const { router, status, limit } = flags;
  const options = { metadata: parseMetadataFlag(flags) };
  const workflows = name === undefined ? (await callAdmin(router, "status")).workflows : [name];
  await using client = await connectClient(router);
  const runs: ListedRun[] = [];
  let more = false;
  for (const workflow of workflows) {
    const listing = await readPages(limit - runs.length, (cursor) =>
      getRun(client, workflow, RUN_LISTING_ID).listRuns({ status, limit: PAGE_SIZE, cursor }, options),
    );
    for (const item of listing.items) runs.push({ workflow, ...toJsonValue(item) });
    ({ more } = listing);
    if (more) break;
  }
  runs.sort((left, right) => left.startedAt - right.startedAt);
  const emptyText =
    workflows.length === 0 ? "no node hosts a workflow" : `there are no ${status ? `${status} ` : ""}runs`;
  printResult(flags, { runs, more }, (result) => (runs.length > 0 ? formatRunList(result) : [emptyText]));
}

async function showRun(workflow: string, id: string, flags: ReadFlags): Promise<void> {
  const options = { metadata: parseMetadataFlag(flags) };
  await using client = await connectClient(flags.router);
  const run = getRun(client, workflow, id);
  const status = await run.getStatus(undefined, options);
  const { items: steps, more } = await readPages(flags.limit, (cursor) =>
    run.getSteps({ limit: PAGE_SIZE, cursor }, options),
  );
  printResult(flags, toJsonValue({ workflow, ...status, steps, more }), formatRunDetails);
}

function printRunResult(
  workflow: string,
  id: string,
  flags: { router: string; metadata?: string; waitMs?: number },
): Promise<void> {
  const options = { metadata: parseMetadataFlag(flags), timeoutMs: flags.waitMs };
  return printReply(flags.router, (client) => client.getWorkflow(workflow, id).getResult(options));
}

async function startRun(
  workflow: string,
  id: string,
  json: string | undefined,
  flags: CommandFlags & { wait?: boolean },
): Promise<void> {
  const { input, options } = await parseCall(json, flags);
  await using client = await connectClient(flags.router);
  const started = await getRun(client, workflow, id).start(input, options);
  if (flags.wait) {
    const result = await client.getWorkflow(workflow, id).getResult({ metadata: options.metadata });
    return printJson(toJsonValue(result));
  }
  const label = formatRunLabel(workflow, id);
  printResult(flags, { started }, () => [
    started ? `started ${label}` : `${label} already exists, and is unchanged`,
  ]);
}

async function signalRun(
  workflow: string,
  id: string,
  name: string,
  json: string | undefined,
  flags: CommandFlags,
): Promise<void> {
  const { input: value, options } = await parseCall(json, flags);
  await using client = await connectClient(flags.router);
  const accepted = await getRun(client, workflow, id).sendSignal({ name, value }, options);
  const label = formatRunLabel(workflow, id);
  if (!accepted) throw new Error(`${label} has ended, so signal ${quote(name)} was not delivered`);
  printResult(flags, { accepted }, () => [`sent signal ${quote(name)} to ${label}`]);
}

async function cancelRun(
  workflow: string,
  id: string,
  flags: CommandFlags & { force?: boolean },
): Promise<void> {
  const { options } = await parseCall(undefined, flags);
  await using client = await connectClient(flags.router);
  const accepted = await getRun(client, workflow, id).cancel({ force: flags.force }, options);
  const label = formatRunLabel(workflow, id);
  printResult(flags, { accepted }, () => [
    accepted ? `${flags.force ? "cancelled" : "cancelling"} ${label}` : `${label} has already ended`,
  ]);
}

async function retryRun(workflow: string, id: string, flags: CommandFlags): Promise<void> {
  const { options } = await parseCall(undefined, flags);
  await using client = await connectClient(flags.router);
  await getRun(client, workflow, id).retry(undefined, options);
  printResult(flags, { accepted: true }, () => [`retrying ${formatRunLabel(workflow, id)}`]);
}

export function addWorkflowsCommand(program: Command): void {
  const parent = program
    .command("workflows")
    .description("list, show, start, signal, cancel or retry the runs of workflows");
  const addCommand = (usage: string, description: string) =>
    addCallFlags(parent.command(usage).description(description), { hasTextOutput: true });

  addAdminCommand(parent, "list [workflow]", "list the runs of 1 workflow, or of all", { isDefault: true })
    .addOption(
      createFlag("--status <status>", "list only the runs that have this status").choices(RUN_STATUSES),
    )
    .addOption(createNumberFlag("--limit <count>", "the maximum number to list").default(100))
    .addOption(createMetadataFlag())
    .action(listRuns);
  addAdminCommand(parent, "show <workflow> <id>", "show a run's status and steps")
    .addOption(createNumberFlag("--limit <count>", "the maximum number of steps to show").default(1000))
    .addOption(createMetadataFlag())
    .action(showRun);
  addCommand(
    "start <workflow> <id> [json]",
    "start a run, unless it exists; with - the input is read from standard input",
  )
    .addOption(createFlag("--wait", "wait until the run ends, and print its result as JSON"))
    .action(startRun);
  addAdminCommand(parent, "result <workflow> <id>", "wait until a run ends, and print its result as JSON")
    .addOption(createNumberFlag("--wait-ms <ms>", "fail if the run has not ended by then; default: no limit"))
    .addOption(createMetadataFlag())
    .action(printRunResult);
  addCommand(
    "signal <workflow> <id> <signal> [json]",
    "send a signal to a run; with - its value is read from standard input",
  ).action(signalRun);
  addCommand("cancel <workflow> <id>", "cancel a run, which then runs its compensations")
    // It has no environment variable, which could skip the compensations by accident.
    .addOption(new Option("--force", "end the run immediately, without its compensations"))
    .action(cancelRun);
  addCommand("retry <workflow> <id>", "resume a paused or failed run").action(retryRun);
}
