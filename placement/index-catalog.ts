/**
 * Which declared indexes are complete. It is part of the shard table, so the write that admits a node with other index
 * definitions also revokes those indexes, before that node can write an entity without maintaining them.
 */
import { isDeepStrictEqual } from "node:util";

/** By index name: a hash of its definition. */
export type IndexSignatures = Readonly<Record<string, string>>;

/** What 1 node's code declares for 1 type. */
export interface IndexDeclaration {
  stateVersion: number;
  signatures: IndexSignatures;
}

export interface TypeIndexes {
  /** Undefined while the type's nodes differ in it. */
  declaration?: IndexDeclaration | undefined;
  /** Set until a backfill has applied `declaration` to every entity. It is the table version that set `declaration`. */
  backfillId?: number | undefined;
  /** The indexes whose backfill has visited every entity. A unique one can then tell that a key is free. */
  scanned: IndexSignatures;
  /** The indexes that have every entity's row, and so serve queries. */
  ready: IndexSignatures;
}

/** By type. It has only the types that have indexes, or rows of a removed one. */
export type IndexCatalog = Readonly<Record<string, TypeIndexes>>;

interface DeclaringNode {
  stateVersions: Readonly<Record<string, number>>;
  indexSignatures?: Readonly<Record<string, IndexSignatures>> | undefined;
}

function reconcileType(
  { declaration: previous, backfillId, scanned, ready }: TypeIndexes,
  declarations: IndexDeclaration[],
  tableVersion: number,
): TypeIndexes {
  const retainDeclared = (indexes: IndexSignatures) =>
    Object.fromEntries(
      Object.entries(indexes).filter(([name, signature]) =>
        declarations.every(({ signatures }) => signatures[name] === signature),
      ),
    );
  const retained = { scanned: retainDeclared(scanned), ready: retainDeclared(ready) };
  const [declaration] = declarations;
  if (!declarations.every((other) => isDeepStrictEqual(other, declaration))) return retained;
  if (!isDeepStrictEqual(previous, declaration))
    return { ...retained, declaration, backfillId: tableVersion };
  return { ...retained, declaration, ...(backfillId !== undefined && { backfillId }) };
}

/** `nodes` are all nodes of the table that has `tableVersion`. Returns `catalog` itself if nothing changes. */
export function reconcileIndexCatalog(
  catalog: IndexCatalog | undefined,
  nodes: readonly DeclaringNode[],
  tableVersion: number,
): IndexCatalog | undefined {
  const entriesByType = new Map(Object.entries(catalog ?? {}));
  const declaredTypes = nodes.flatMap(({ indexSignatures = {} }) => Object.keys(indexSignatures));
  for (const type of new Set([...entriesByType.keys(), ...declaredTypes])) {
    const declarations = nodes
      .filter(({ stateVersions }) => Object.hasOwn(stateVersions, type))
      .map(({ stateVersions, indexSignatures }) => ({
        stateVersion: stateVersions[type]!,
        signatures: { ...indexSignatures?.[type] },
      }));
    const entry = entriesByType.get(type) ?? { scanned: {}, ready: {} };
    if (declarations.length > 0) entriesByType.set(type, reconcileType(entry, declarations, tableVersion));
  }
  const nextCatalog = Object.fromEntries(entriesByType);
  return isDeepStrictEqual(nextCatalog, catalog ?? {}) ? catalog : nextCatalog;
}

/** For a backfill that has visited every entity. It is complete unless it has `blockedIndexes`. */
export function recordBackfillResult(
  catalog: IndexCatalog,
  type: string,
  blockedIndexes: readonly string[] | undefined,
): IndexCatalog {
  const { [type]: entry, ...otherTypes } = catalog;
  const { backfillId, ...completed } = entry!;
  const { signatures } = completed.declaration!;
  if (!blockedIndexes && Object.keys(signatures).length === 0) return otherTypes;
  const unblocked = Object.entries(signatures).filter(([name]) => !blockedIndexes?.includes(name));
  const ready = { ...completed.ready, ...Object.fromEntries(unblocked) };
  return {
    ...catalog,
    [type]: { ...completed, scanned: signatures, ready, ...(blockedIndexes && { backfillId }) },
  };
}
