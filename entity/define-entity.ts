import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { isValidName } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import { type CollectionDefinitions, parseCollections } from "./collections.ts";
import { type EntityDefinition, type Freshness, isEntityDefinition, type Method } from "./definition.ts";
import type { EntitySpec } from "./entity-spec.ts";
import { parseIndexes } from "./indexes.ts";
import { RESERVED_METHOD_NAMES } from "./reference.ts";
import {
  checkSchema,
  checkValue,
  NAME_REQUIREMENT,
  parseFreshness,
  withErrorPrefix,
} from "./validate-spec.ts";

const DEFAULT_IDLE_MS = 10 * 60_000;
const OPTION_NAMES = [
  "name",
  "id",
  "shardKey",
  "root",
  "durable",
  "idleMs",
  "initial",
  "collections",
  "indexes",
  "version",
  "migrate",
  "onSendFailed",
  "commands",
  "internalCommands",
  "queries",
];

type AnyEntitySpec = EntitySpec<
  string,
  unknown,
  string,
  unknown,
  unknown,
  unknown,
  unknown,
  string,
  CollectionDefinitions,
  unknown,
  unknown,
  string,
  unknown,
  string
>;
type MethodSpec = Method["run"] | { input?: Method["schema"]; cache?: Freshness; run: Method["run"] };

/**
 * Defines an entity type. Throws `invalid_input` if `spec` is invalid.
 *
 * @example
 * const counter = defineEntity({
 *   name: "counter",
 *   initial: () => ({ count: 0 }),
 *   commands: { add: (ctx, amount: number) => (ctx.state.count += amount) },
 *   queries: { get: (ctx) => ctx.state.count },
 * });
 */
export function defineEntity<
  const Name extends string,
  State,
  const Attribute extends string = never,
  Commands = {},
  Queries = {},
  CommandSchemas = {},
  QuerySchemas = {},
  Command extends string = never,
  Collections extends CollectionDefinitions = {},
  InternalCommands = {},
  InternalSchemas = {},
  InternalCommand extends string = never,
  Indexes = {},
  IndexName extends string = never,
>(
  spec: EntitySpec<
    Name,
    State,
    Attribute,
    Commands,
    Queries,
    CommandSchemas,
    QuerySchemas,
    Command,
    Collections,
    InternalCommands,
    InternalSchemas,
    InternalCommand,
    Indexes,
    IndexName
  >,
): EntityDefinition<Name, Attribute, Commands, Queries, InternalCommands, Collections, Indexes>;
export function defineEntity(spec: AnyEntitySpec): EntityDefinition {
  return withErrorPrefix(`entity ${quote(String(spec.name))}`, () => parseEntitySpec(spec));
}

function parseEntitySpec(spec: AnyEntitySpec): EntityDefinition {
  const {
    name,
    initial,
    durable = true,
    idleMs = DEFAULT_IDLE_MS,
    version = 1,
    migrate,
    onSendFailed,
  } = spec;
  checkValue(isValidName(name), NAME_REQUIREMENT, name);
  checkKnownOptions(spec, OPTION_NAMES, "option");
  checkValue(
    typeof initial === "function",
    "initial must be a function that returns the initial state",
    initial,
  );
  checkValue(typeof durable === "boolean", "durable must be true or false", durable);
  checkValue(typeof idleMs === "number" && idleMs > 0, "idleMs must be a number above 0", idleMs);
  checkValue(
    Number.isSafeInteger(version) && version > 0,
    "version must be an integer of at least 1",
    version,
  );
  checkValue(
    typeof migrate === "function" || (version === 1 && !migrate),
    `migrate must be a function (version is ${version})`,
    migrate,
  );
  checkValue(
    onSendFailed === undefined || typeof onSendFailed === "function",
    "onSendFailed must be a function",
    onSendFailed,
  );
  const indexes = parseIndexes(spec.indexes);
  checkValue(durable || !indexes, "a type with indexes must be durable", durable);
  const methods = new Map<string, Method>();
  addMethods(methods, "command", spec.commands);
  addMethods(methods, "internal command", spec.internalCommands);
  addMethods(methods, "query", spec.queries);
  return {
    kind: "shardling.entity",
    name,
    placement: parsePlacement(spec),
    durable,
    idleMs,
    initial,
    version,
    migrate,
    collections: parseCollections(spec.collections),
    indexes,
    onSendFailed: onSendFailed && {
      name: "(onSendFailed)",
      kind: "command",
      schema: undefined,
      run: onSendFailed,
    },
    methods,
    hasCachedQueries: methods.values().some((method) => method.cache),
  };
}

function addMethods(
  methods: Map<string, Method>,
  kind: Method["kind"] | "internal command",
  declaration: unknown,
): void {
  const isInternal = kind === "internal command";
  const specsByName = (declaration ?? {}) as Record<string, MethodSpec>;
  // In an object literal, `__proto__: …` sets the prototype instead of defining a key.
  const prototype: unknown = Object.getPrototypeOf(specsByName);
  if (prototype !== Object.prototype && prototype !== null)
    throwInvalidInput(
      `each ${kind} must be a key of a plain object, and "__proto__" is not a valid ${kind} name`,
    );
  for (const [name, spec] of Object.entries(specsByName)) {
    if (RESERVED_METHOD_NAMES.has(name))
      throwInvalidInput(`${quote(name)} is reserved and cannot be a method name`);
    const duplicate = methods.get(name);
    if (duplicate) {
      const firstKind = duplicate.isInternal ? "an internal command" : "a command";
      throwInvalidInput(`${quote(name)} is both ${firstKind} and ${isInternal ? "an" : "a"} ${kind}`);
    }
    const method = withErrorPrefix(`${kind} ${quote(name)}`, () =>
      parseMethodSpec(name, isInternal ? "command" : kind, spec),
    );
    methods.set(name, {
      ...method,
      isInternal,
      run: method.run.bind(specsByName),
      source: String(method.run),
    });
  }
}

function parseMethodSpec(name: string, kind: Method["kind"], spec: MethodSpec): Method {
  checkValue(isValidName(name), NAME_REQUIREMENT, name);
  const options = typeof spec === "function" ? { run: spec } : spec;
  checkValue(typeof options?.run === "function", "expected a function or { input?, run }", spec);
  checkKnownOptions(options, kind === "query" ? ["input", "cache", "run"] : ["input", "run"], "option");
  const { input: schema, cache, run } = options;
  if (run.length > 2) {
    throwInvalidInput(
      `the handler has ${run.length} parameters, but may take only ctx and 1 argument; pass several values as an object`,
    );
  }
  checkSchema(schema);
  const hasNoArgument = kind === "command" && !schema && run.length < 2;
  return {
    name,
    kind,
    hasNoArgument,
    cache: cache === undefined ? undefined : parseFreshness(cache),
    schema,
    run,
  };
}

function parsePlacement({ name, id, shardKey, root }: AnyEntitySpec): EntityDefinition["placement"] {
  if (id !== undefined && !isAttributeList(id))
    throwInvalidInput(`id must list distinct attribute names; got ${formatAttributeList(id)}`);
  if (shardKey !== undefined && !(isAttributeList(shardKey) && shardKey.every((key) => id?.includes(key)))) {
    throwInvalidInput(
      `shardKey must list distinct attributes of the id (${id?.join(", ") ?? "it declares none"}); got ${formatAttributeList(shardKey)}`,
    );
  }
  const ownKey = shardKey ?? id ?? null;
  if (root === undefined) return { id: id ?? null, shardKey: ownKey, root: name };

  checkValue(isEntityDefinition(root), "root must be an entity definition", root);
  const rootKey = root.placement.shardKey;
  // If this type has the root's attribute names, they are matched by name, and otherwise by position.
  const isMatchedByName =
    rootKey?.every((attribute) => ownKey?.includes(attribute)) &&
    (!shardKey || shardKey.length === rootKey.length);
  const effectiveKey = isMatchedByName ? rootKey : ownKey;
  if ((effectiveKey?.length ?? 1) !== (rootKey?.length ?? 1)) {
    throwInvalidInput(
      `shardKey must list the attributes that hold ${root.name}'s ${rootKey?.join(", ") ?? "id"}; got ${effectiveKey ? formatAttributeList(effectiveKey) : "a string id"}`,
    );
  }
  return { id: id ?? null, shardKey: effectiveKey, root: root.placement.root };
}

function isAttributeList(list: readonly string[]): boolean {
  return (
    Array.isArray(list) && list.length > 0 && list.every(isValidName) && new Set(list).size === list.length
  );
}

function formatAttributeList(list: unknown): string {
  return Array.isArray(list) ? `[${list.map(describeValue).join(", ")}]` : describeValue(list);
}
