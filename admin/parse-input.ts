/** Validates an operation's input, which is arbitrary JSON from its caller. */
import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { encodeId, type EntityId } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import { DRAIN_SCOPE_NAMES, type DrainScope, type DrainTarget } from "../placement/drains.ts";
import { hashShardKey } from "../placement/ring.ts";
import type { ShardTable } from "../placement/shard-table.ts";
import {
  createUnknownTypeError,
  getShardKey,
  getTypePlacement,
  parseId,
  type TypePlacement,
} from "../placement/type-catalog.ts";

export interface EntityInput {
  type: string;
  id: EntityId;
}

export function parseString(value: unknown, name: string): string {
  if (typeof value === "string" && value !== "") return value;
  return throwInvalidInput(`${name} must be a non-empty string; got ${describeValue(value)}`);
}

export function parsePositiveInteger(value: unknown, name: string, max: number): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= 1 && value <= max) return value;
  return throwInvalidInput(`${name} must be an integer from 1 to ${max}; got ${describeValue(value)}`);
}

export function parseChoice<const Choice extends string>(
  value: unknown,
  name: string,
  choices: Choice[],
): Choice {
  if (choices.includes(value as Choice)) return value as Choice;
  return throwInvalidInput(
    `${name} must be ${choices.map((choice) => quote(choice)).join(" or ")}; got ${describeValue(value)}`,
  );
}

/** Undefined is false. */
export function parseBoolean(value: unknown, name: string): boolean {
  if (value === undefined || typeof value === "boolean") return value === true;
  return throwInvalidInput(`${name} must be true or false; got ${describeValue(value)}`);
}

/** Returns a key hash. Any hash in a shard's range identifies the shard, so a name stays valid after a merge. */
export function parseShardName(value: unknown): number {
  const name = parseString(value, "shard");
  if (/^[\da-f]{8}$/i.test(name)) return Number.parseInt(name, 16);
  return throwInvalidInput(`shard must be 8 hexadecimal digits, such as 3f000000; got ${quote(name)}`);
}

export function parseDrainTarget(input: Partial<Record<DrainScope, unknown>>): DrainTarget {
  const scopes = DRAIN_SCOPE_NAMES.filter((scope) => input[scope] !== undefined);
  const [scope] = scopes;
  if (!scope || scopes.length > 1)
    throwInvalidInput(`specify exactly 1 of node, host and zone; got ${scopes.join(" and ") || "none"}`);
  return { scope, value: parseString(input[scope], scope) };
}

export function parseEntityType({ types }: ShardTable, type: unknown): TypePlacement {
  const name = parseString(type, "type");
  const placement = getTypePlacement(types, name);
  if (placement) return placement;
  throw createUnknownTypeError(types, name);
}

export function parseEntity(table: ShardTable, input: EntityInput) {
  const { type } = input;
  const placement = parseEntityType(table, type);
  const id = parseId(type, placement, encodeId(input.id));
  const shardKey = getShardKey(placement, id);
  return { type, id, shardKey, keyHash: hashShardKey(shardKey) };
}
