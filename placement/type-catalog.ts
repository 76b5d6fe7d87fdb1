import { parseJson } from "../core/codec/json.ts";
import { ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { checkIdText, type EncodedId, normalizeIdAttributes } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import { getWorkflowName, listWorkflowNames } from "../core/workflow-type.ts";
import { hashShardKey } from "./ring.ts";

/** How a type's ids map to shard keys. It is plain data, so routers run no user code. */
export interface TypePlacement {
  /** The id's attribute names, or null for a string id. Immutable. */
  id: readonly string[] | null;
  /** The attributes that form the shard key, or null for a string id. Immutable. */
  shardKey: readonly string[] | null;
  /** The aggregate's root type: this type, unless it declares a `root`. Immutable. */
  root: string;
  /** The queries that declare `cache`, according to the last node that joined. */
  cached?: readonly string[] | undefined;
}

export type TypeCatalog = Readonly<Record<string, TypePlacement>>;

type ParsedId = string | Record<string, string>;

/** The name prefix of Shardling's system types. */
export const BUILT_IN_PREFIX = "shardling.";

export function getTypePlacement(catalog: TypeCatalog, type: string): TypePlacement | undefined {
  return Object.hasOwn(catalog, type) ? catalog[type] : undefined;
}

export function isCachedMethod(catalog: TypeCatalog, type: string, method: string): boolean {
  return catalog[type]?.cached?.includes(method) === true;
}

export function getUserTypes(catalog: TypeCatalog): TypeCatalog {
  return Object.fromEntries(Object.entries(catalog).filter(([type]) => !type.startsWith(BUILT_IN_PREFIX)));
}

export function createUnknownTypeError(catalog: TypeCatalog, type: string): ShardlingError {
  const workflowName = getWorkflowName(type);
  if (workflowName !== undefined) {
    const names = listWorkflowNames(catalog).join(", ") || "none";
    return new ShardlingError(
      "unknown_type",
      `there is no workflow ${quote(workflowName)}; the cluster has ${names}`,
    );
  }
  const typeNames = Object.keys(getUserTypes(catalog)).sort().join(", ") || "none";
  return new ShardlingError(
    "unknown_type",
    `there is no entity type ${quote(type)}; the cluster has ${typeNames}`,
  );
}

/** Validates an id against its type's `placement`, and returns it in the form that handlers receive. */
export function parseId(type: string, placement: TypePlacement, { id, composite }: EncodedId): ParsedId {
  const declaredNames = placement.id;
  if (declaredNames === null && !composite) {
    checkIdText(id, "id");
    return id;
  }
  const parsed = composite ? parseJson(id, "id") : undefined;
  const attributes =
    typeof parsed === "object" && parsed !== null ? normalizeIdAttributes(parsed) : undefined;
  const names = Object.keys(attributes ?? {});
  if (
    attributes &&
    declaredNames?.length === names.length &&
    declaredNames.every((name) => names.includes(name))
  )
    return attributes;
  const expected = declaredNames ? `an object { ${declaredNames.join(", ")} }` : "a string";
  const actual = attributes ? `an object { ${names.map(quote).join(", ")} }` : quote(id);
  throwInvalidInput(`${type} takes ${expected} as its id, not ${actual}`);
}

/** A single attribute is not JSON-encoded, so that it equals the string id of the aggregate's root. */
function joinAttributes(id: ParsedId, names: readonly string[] | null): string {
  if (typeof id === "string") return id;
  const values = (names ?? []).map((name) => id[name]!);
  return values.length === 1 ? values[0]! : JSON.stringify(values);
}

export function getShardKey(placement: TypePlacement, id: ParsedId): string {
  return `${placement.root}/${joinAttributes(id, placement.shardKey)}`;
}

/** Returns the key hash for a stored id. Throws if `type` is unknown or `idText` is invalid for it. */
export function getEntityKeyHash(catalog: TypeCatalog, type: string, idText: string): number {
  const placement = getTypePlacement(catalog, type);
  if (!placement) throw createUnknownTypeError(catalog, type);
  const id = parseId(type, placement, { id: idText, composite: placement.id !== null });
  return hashShardKey(getShardKey(placement, id));
}

const formatImmutableFields = ({ id, shardKey, root }: TypePlacement) =>
  JSON.stringify({ id, shardKey, root });

/** Throws if `addedTypes` changes an immutable field of a type in `catalog`. */
export function mergeTypeCatalogs(catalog: TypeCatalog, addedTypes: TypeCatalog): TypeCatalog {
  for (const [type, placement] of Object.entries(addedTypes)) {
    const existing = getTypePlacement(catalog, type);
    if (existing && formatImmutableFields(existing) !== formatImmutableFields(placement))
      throwInvalidInput(
        `${type} is declared with ${formatImmutableFields(placement)} but is registered in the cluster with ` +
          `${formatImmutableFields(existing)}; a type's id, shardKey and root never change, so restore them or ` +
          "give the type a new name",
      );
  }
  return { ...catalog, ...addedTypes };
}
