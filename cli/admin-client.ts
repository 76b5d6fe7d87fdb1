import type { AdminOperations, OperationInput, OperationResult } from "../admin/operations.ts";
import { parseJson } from "../core/codec/json.ts";
import type { EntityId } from "../core/ids.ts";
import { getTypePlacement } from "../placement/type-catalog.ts";
import type { AdminConnection } from "../transport/grpc/client.ts";
import { clientCredentials } from "./credentials.ts";

const TIMEOUT_MS = 10_000;
/** Reused by commands that poll. An idle connection does not keep the process alive. */
const connections = new Map<string, AdminConnection>();

export type { OperationResult };

export async function callAdmin<Name extends keyof AdminOperations>(
  router: string,
  name: Name,
  input?: OperationInput<Name>,
): Promise<OperationResult<Name>> {
  // Imported lazily, so that --help and commands that need no cluster start quickly.
  const { dialAdmin } = await import("../transport/grpc/client.ts");
  const connection = connections.getOrInsertComputed(router, () => dialAdmin(router, clientCredentials));
  return (await connection.runOperation(name, input ?? {}, TIMEOUT_MS)) as OperationResult<Name>;
}

/** Parses `text` as JSON only if `type` has a composite id. */
export async function parseEntityId(router: string, type: string, text: string): Promise<EntityId> {
  const { types } = await callAdmin(router, "status");
  const attributes = getTypePlacement(types, type)?.id;
  if (!attributes) return text;
  if (text.trimStart().startsWith("{")) return parseJson(text, "id") as EntityId;
  const example = JSON.stringify(Object.fromEntries(attributes.map((name) => [name, "…"])));
  throw new Error(`${type} has a composite id; write it as JSON: '${example}'`);
}
