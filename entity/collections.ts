/** Collections: the parts of an entity that can grow without limit, and that a handler reads only as far as it needs. */
import { isValidName } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import type { CollectionDefinition } from "./definition.ts";
import { checkValue, NAME_REQUIREMENT } from "./validate-spec.ts";

export interface Range<Key> {
  /** The lowest key or index to return. */
  start?: Key;
  /** The lowest key or index above the range. */
  end?: Key;
  /** Returns the range in descending order, so `limit` keeps its highest entries. */
  reverse?: boolean;
  /** The maximum number of entries, up to 10,000. Without it, a range of more than 10,000 entries is an error. */
  limit?: number;
}

/** A sorted map in a query. Keys are strings, ordered as by `<`. Each read returns a new copy of the value. */
export interface ReadonlySortedMap<Value> {
  /** The number of entries, including every write that has been awaited. */
  readonly size: number;
  get(key: string): Promise<Value | undefined>;
  has(key: string): Promise<boolean>;
  /** With `prefix`, it returns only the keys that start with it. */
  getRange(range?: Range<string> & { prefix?: string }): Promise<[key: string, value: Value][]>;
}

export interface SortedMap<Value> extends ReadonlySortedMap<Value> {
  set(key: string, value: Value): Promise<void>;
  /** Resolves to whether the key existed. */
  delete(key: string): Promise<boolean>;
}

/** A list in a query. Each read returns a new copy of the value. */
export interface ReadonlyList<Value> {
  /** The index of the next entry. Trimming does not change it. */
  readonly length: number;
  /** The entries below this index have been trimmed. */
  readonly firstIndex: number;
  get(index: number): Promise<Value | undefined>;
  getRange(range?: Range<number>): Promise<[index: number, value: Value][]>;
}

export interface List<Value> extends ReadonlyList<Value> {
  /** Resolves to the entry's index. */
  push(value: Value): Promise<number>;
  /** Deletes the entries below `index`. The others keep their indexes. */
  trimBefore(index: number): Promise<void>;
}

export interface CollectionOptions<Value> {
  /** Converts an entry that was stored at the entity's older version `from`, each time it is read. Default: entries are unchanged. */
  migrate?: (old: any, from: number) => NoInfer<Value>;
}

export interface ListOptions<Value> extends CollectionOptions<Value> {
  /** Lets clients read every entry with `client.subscribe`. Default: `false`. */
  subscribable?: boolean;
}

export type CollectionDefinitions = Record<string, CollectionDefinition>;

/** The type of `ctx.collections`. */
export type CollectionsOf<Definitions, Kind extends "command" | "query"> = {
  readonly [Name in keyof Definitions]: Definitions[Name] extends CollectionDefinition
    ? NonNullable<Definitions[Name]["types"]>[Kind]
    : never;
};

const MAX_COLLECTION_COUNT = 64;

/** Returns undefined if there are none. */
export function parseCollections(
  definitions: CollectionDefinitions = {},
): Map<string, CollectionDefinition> | undefined {
  checkValue(
    typeof definitions === "object" && definitions !== null,
    "collections must be an object",
    definitions,
  );
  const entries = Object.entries(definitions);
  checkValue(
    entries.length <= MAX_COLLECTION_COUNT,
    `there may be at most ${MAX_COLLECTION_COUNT} collections`,
    entries.length,
  );
  for (const [name, definition] of entries) {
    checkValue(isValidName(name) && name !== "__proto__", `a collection's ${NAME_REQUIREMENT}`, name);
    checkValue(
      definition?.kind === "sortedMap" || definition?.kind === "list",
      `collection ${quote(name)} must come from defineSortedMap or defineList`,
      definition,
    );
  }
  return entries.length > 0 ? new Map(entries) : undefined;
}

function parseCollection(kind: CollectionDefinition["kind"], options: ListOptions<unknown>) {
  checkKnownOptions(
    options,
    kind === "list" ? ["migrate", "subscribable"] : ["migrate"],
    "collection option",
  );
  const { migrate, subscribable = false } = options;
  checkValue(migrate === undefined || typeof migrate === "function", "migrate must be a function", migrate);
  checkValue(typeof subscribable === "boolean", "subscribable must be true or false", subscribable);
  return { kind, migrate, isSubscribable: subscribable };
}

/**
 * Declares a sorted map, for the `collections` of `defineEntity`.
 *
 * @example
 * collections: { seats: defineSortedMap<Seat>() }
 */
export function defineSortedMap<Value>(
  options: CollectionOptions<Value> = {},
): CollectionDefinition<SortedMap<Value>, ReadonlySortedMap<Value>> {
  return parseCollection("sortedMap", options);
}

/**
 * Declares an append-only list, for the `collections` of `defineEntity`.
 *
 * @example
 * collections: { history: defineList<Change>() }
 */
export function defineList<Value>(
  options: ListOptions<Value> & { subscribable: true },
): CollectionDefinition<List<Value>, ReadonlyList<Value>, true>;
export function defineList<Value>(
  options?: ListOptions<Value>,
): CollectionDefinition<List<Value>, ReadonlyList<Value>>;
export function defineList(options: ListOptions<unknown> = {}): CollectionDefinition {
  return parseCollection("list", options);
}
