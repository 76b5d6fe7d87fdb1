import { isUtf8 } from "node:buffer";
import { buffer } from "node:stream/consumers";
import type { Command } from "commander";
import type { Client } from "../client/index.ts";
import { parseJson, valueToJson } from "../core/codec/json.ts";
import { ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import { type CallOptions, RESERVED_METHOD_NAMES } from "../entity/reference.ts";
import { parseMetadata } from "../rpc/call-metadata.ts";
import { parseEntityId } from "./admin-client.ts";
import { clientCredentials } from "./credentials.ts";
import { createFlag, createJsonFlag, createNumberFlag, createRouterFlag } from "./flags.ts";
import { printJson } from "./output.ts";

export interface CallFlags {
  router: string;
  idempotencyKey?: string;
  metadata?: string;
  timeoutMs: number;
}

type AnyEntity = Record<string, ((input: unknown, options: CallOptions) => Promise<unknown>) | undefined>;

/** A token without the admin permission cannot list the types with composite ids. The router rejects a wrong inference. */
export async function resolveEntityId(router: string, type: string, text: string): Promise<unknown> {
  try {
    return await parseEntityId(router, type, text);
  } catch (error) {
    if (!(error instanceof ShardlingError && error.code === "forbidden")) throw error;
    return text.startsWith("{") ? parseJson(text, "id") : text;
  }
}

export const createMetadataFlag = () =>
  createFlag("--metadata <json>", "ctx.metadata, as a JSON object of strings");

export const parseMetadataFlag = ({ metadata }: { metadata?: string }) =>
  metadata === undefined ? undefined : parseMetadata(metadata);

/** Rejects empty input, which more likely means a failed pipeline than a call with no argument. */
async function readStandardInput(): Promise<string> {
  const bytes = await buffer(process.stdin);
  if (!isUtf8(bytes)) throwInvalidInput("standard input is not UTF-8");
  return new TextDecoder().decode(bytes) || throwInvalidInput("standard input is empty");
}

/** Without `hasTextOutput`, the output is always JSON, so the help omits --json. */
export function addCallFlags(command: Command, { hasTextOutput = false } = {}): Command {
  return command
    .addOption(createRouterFlag())
    .addOption(createFlag("--idempotency-key <key>", "deduplicate repeated calls that have this key"))
    .addOption(createMetadataFlag())
    .addOption(createNumberFlag("--timeout-ms <ms>", "the call's timeout").default(10_000))
    .addOption(createJsonFlag().hideHelp(!hasTextOutput));
}

export async function parseCall(
  json: string | undefined,
  { idempotencyKey, timeoutMs, ...flags }: CallFlags,
) {
  const metadata = parseMetadataFlag(flags);
  const input = parseJson(json === "-" ? await readStandardInput() : (json ?? ""), "the argument");
  return { input, options: { idempotencyKey, timeoutMs, metadata } };
}

export async function connectClient(router: string): Promise<Client> {
  const { connect } = await import("../client/index.ts");
  return connect({ routers: [router], ...clientCredentials });
}

/** Converts the values that JSON lacks, such as `Date` and `Map`, to their JSON form. */
export const toJsonValue = <Value>(value: Value) => JSON.parse(valueToJson(value)) as Value;

/** Connects to `router`, and prints the result of `sendCall` as JSON. */
export async function printReply(
  router: string,
  sendCall: (client: Client) => Promise<unknown>,
): Promise<void> {
  await using client = await connectClient(router);
  printJson(toJsonValue(await sendCall(client)));
}

export function addCallCommands(program: Command): void {
  addCallFlags(program.command("call <type> <id> <method> [json]"))
    .description("call a method and print its reply as JSON; with - the argument is read from standard input")
    .action(
      async (type: string, idText: string, method: string, json: string | undefined, flags: CallFlags) => {
        const { input, options } = await parseCall(json, flags);
        if (RESERVED_METHOD_NAMES.has(method)) throw new Error(`method ${quote(method)} is a reserved name`);
        const id = await resolveEntityId(flags.router, type, idText);
        await printReply(flags.router, (client) => {
          const entity: AnyEntity = client.entity(type, id as never);
          return entity[method]!(input, options);
        });
      },
    );

  addCallFlags(program.command("run-transaction <name> [json]"))
    .description(
      "run a transaction and print its reply as JSON; with - the input is read from standard input",
    )
    .action(async (name: string, json: string | undefined, flags: CallFlags) => {
      const { input, options } = await parseCall(json, flags);
      await printReply(flags.router, (client) => client.runTransaction(name, input as never, options));
    });
}
