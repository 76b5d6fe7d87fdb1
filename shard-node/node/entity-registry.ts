import { describeValue } from "../../core/describe-value.ts";
import { throwInvalidInput } from "../../core/errors.ts";
import { type EntityDefinition, isEntityDefinition } from "../../entity/definition.ts";
import type { Middleware } from "../../entity/middleware.ts";
import { BUILT_IN_PREFIX, type TypeCatalog } from "../../placement/type-catalog.ts";
import { createCacheMethods } from "../cache/cache-methods.ts";
import { createSubscribeMethod } from "../collections/subscribe-method.ts";
import { type MethodEntry, MethodTable } from "../handlers/method-table.ts";
import { applyMiddleware } from "../handlers/middleware.ts";
import { backfillMethod } from "../indexes/backfill-entity.ts";
import { indexEntity, indexPeerMethods } from "../indexes/index-entity.ts";
import { inspectionMethods } from "../inspection/inspection-methods.ts";
import { operatorMethods } from "../pending-work/operator-methods.ts";
import { purgeMethod } from "../purge/purge-method.ts";
import { completeTaskMethod } from "../tasks/complete-task-method.ts";
import { recordStepOutcomeMethod } from "../workflows/run-entity.ts";

export interface HostedType {
  readonly definition: EntityDefinition;
  readonly methods: MethodTable;
}

/** The one place where a feature adds its system methods to an entity type. */
function createMethodTable(definition: EntityDefinition, nodeMiddleware: readonly Middleware[]): MethodTable {
  const { name, methods, cache, onSendFailed, workflow } = definition;
  // Locks take no metadata, so an authorization middleware would refuse them all.
  const middleware = name.startsWith(BUILT_IN_PREFIX) ? [] : nodeMiddleware;
  // Its queries reveal the data of user types, so middleware must be able to refuse them.
  const isIndex = name === indexEntity.name;
  const userMethods = cache ? createCacheMethods(cache) : [...methods.values()];
  const entries: MethodEntry[] = userMethods.map((method) => ({
    method: applyMiddleware(
      method,
      method.transaction || (isIndex && method.kind === "query") || (workflow && !method.isInternal)
        ? nodeMiddleware
        : middleware,
    ),
    access: method.isInternal ? "internal" : "public",
  }));
  for (const method of [
    ...operatorMethods,
    ...inspectionMethods,
    completeTaskMethod,
    purgeMethod,
    backfillMethod,
    ...(isIndex ? indexPeerMethods : []),
    ...(workflow ? [recordStepOutcomeMethod] : []),
  ])
    entries.push({ method, access: "peer" });
  entries.push({ method: createSubscribeMethod(middleware), access: "unlisted" });
  if (onSendFailed) entries.push({ method: applyMiddleware(onSendFailed, middleware), access: "local" });
  return new MethodTable(name, entries);
}

/** The entity types that one node hosts, and the method table of any definition. */
export class EntityRegistry {
  private readonly methodsByDefinition = new WeakMap<EntityDefinition, MethodTable>();
  private readonly typesByName: Map<string, HostedType>;
  private readonly createMethodTable: (definition: EntityDefinition) => MethodTable;

  constructor(definitions: readonly EntityDefinition[], middleware: readonly Middleware[] = []) {
    this.createMethodTable = (definition) => createMethodTable(definition, middleware);
    this.typesByName = new Map(
      definitions.map((definition) => [
        definition.name,
        { definition, methods: this.getMethods(definition) },
      ]),
    );
  }

  findType(name: string): HostedType | undefined {
    return this.typesByName.get(name);
  }

  /** A handler may pass `ctx` a definition that this node does not host. `usage` names the parameter in the error. */
  getMethods(definition: EntityDefinition, usage = "the node"): MethodTable {
    if (!isEntityDefinition(definition))
      throwInvalidInput(`${usage} takes an entity definition; got ${describeValue(definition)}`);
    return this.methodsByDefinition.getOrInsertComputed(definition, this.createMethodTable);
  }

  /** Returns what routers and clients need to know of the hosted types. */
  createTypeCatalog(): TypeCatalog {
    return Object.fromEntries(
      this.typesByName.values().map(({ definition: { name, placement, hasCachedQueries }, methods }) => {
        const cached = methods.publicMethods.filter(({ cache }) => cache).map((method) => method.name);
        return [name, hasCachedQueries ? { ...placement, cached } : placement];
      }),
    );
  }
}
