import { quote } from "../core/text.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import type { QueryContext } from "./context.ts";
import { defineEntity } from "./define-entity.ts";
import type { EntityDefinition, Freshness } from "./definition.ts";
import { checkValue, parseFreshness, withErrorPrefix } from "./validate-spec.ts";

/** The `ctx` of a cache's `load` function. */
export type LoadContext = Pick<QueryContext<unknown>, "now" | "signal" | "log" | "use" | "call">;

export interface CacheSpec<Name, Value> extends Freshness {
  /** The cache's name, which must differ from every entity type's. */
  name: Name;
  /** Loads the value of `key`. At most 1 load per key runs at a time in the cluster. It times out after 30 s. */
  load: (key: string, ctx: LoadContext) => Value;
}

/** An entity type whose id is the cache key, with the query `get` and the command `invalidate`. */
export type CacheDefinition<Name extends string = string, Value = unknown> = EntityDefinition<
  Name,
  never,
  { invalidate(ctx: unknown): void },
  { get(ctx: unknown): Value }
>;

/**
 * Defines a read-through cache. Each key is a non-durable entity with the methods `get` and `invalidate`.
 *
 * @example
 * const prices = defineCache({ name: "prices", ttlMs: 5000, load: (sku) => fetchPrice(sku) });
 * await client.entity(prices, "sku-1").get();
 */
export function defineCache<const Name extends string, Value>(
  spec: CacheSpec<Name, Value>,
): CacheDefinition<Name, Value> {
  const { name, load, ...freshness } = spec;
  const { ttlMs, staleMs } = withErrorPrefix(`cache ${quote(String(name))}`, () => {
    checkKnownOptions(spec, ["name", "ttlMs", "staleMs", "load"], "option");
    checkValue(typeof load === "function", "load must be a function", load);
    return parseFreshness(freshness);
  });
  const entity = defineEntity({ name, durable: false, idleMs: ttlMs + staleMs, initial: () => null });
  // The node that hosts the cache supplies its methods.
  const definition = { ...entity, hasCachedQueries: true, cache: { ttlMs, staleMs, load } };
  return definition as CacheDefinition<Name, Value>;
}

export function isCachedQuery(definition: EntityDefinition | undefined, method: string): boolean {
  return definition?.cache ? method === "get" : definition?.methods.get(method)?.cache !== undefined;
}
