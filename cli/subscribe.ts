import { once } from "node:events";
import type { Command } from "commander";
import { parseJson, valueToJson } from "../core/codec/json.ts";
import { escapeUnprintable } from "../core/text.ts";
import { connectClient, createMetadataFlag, parseMetadataFlag, resolveEntityId } from "./call.ts";
import { createFlag, createJsonFlag, createRouterFlag } from "./flags.ts";

interface SubscribeFlags {
  router: string;
  start?: string;
  after?: string;
  metadata?: string;
}

async function printEntries(
  type: string,
  idText: string,
  list: string,
  flags: SubscribeFlags,
): Promise<void> {
  const options = {
    start: parseJson(flags.start ?? "", "--start") as number | undefined,
    after: flags.after,
    metadata: parseMetadataFlag(flags),
  };
  const id = await resolveEntityId(flags.router, type, idText);
  await using client = await connectClient(flags.router);
  for await (const entry of client.subscribe(type, id as never, list as never, options)) {
    // A slow reader delays the subscription, so that no entries accumulate in this process.
    if (!process.stdout.write(`${escapeUnprintable(valueToJson(entry))}\n`))
      await once(process.stdout, "drain");
  }
}

export function addSubscribeCommand(program: Command): void {
  program
    .command("subscribe <type> <id> <list>")
    .description("print each entry of a subscribable list as 1 line of JSON, and wait for new ones")
    .addOption(createRouterFlag())
    .addOption(
      createFlag("--start <index>", "the index of the first entry; default: the first that is not trimmed"),
    )
    .addOption(createFlag("--after <cursor>", "resume after the entry that has this cursor"))
    .addOption(createMetadataFlag())
    .addOption(createJsonFlag().hideHelp())
    .action(printEntries);
}
