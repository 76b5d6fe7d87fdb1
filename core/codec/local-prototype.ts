/** A built-in constructor has the same source text in every realm, and no subclass can have that text. */
const PROTOTYPES_BY_SOURCE = new Map<string, unknown>(
  [Object, Array, Map, Set, Date, Uint8Array].map((builtIn) => [getSourceText(builtIn), builtIn.prototype]),
);

function getSourceText(constructor: unknown): string {
  return Function.prototype.toString.call(constructor);
}

/**
 * Returns this realm's equivalent of `prototype`, or `prototype` if it has none. Jest runs tests in a `node:vm` context,
 * where `structuredClone` and `fetch` return objects of the outer realm.
 */
export function toLocalPrototype(prototype: object | null): unknown {
  if (prototype === null || prototype instanceof Object) return prototype;
  // An empty root prototype, as on Fastify's `request.query`, has no behavior that encoding would lose.
  if (Object.getPrototypeOf(prototype) === null && Reflect.ownKeys(prototype).length === 0)
    return Object.prototype;
  const { constructor } = prototype as { constructor: unknown };
  if (typeof constructor !== "function" || constructor.prototype !== prototype) return prototype;
  return PROTOTYPES_BY_SOURCE.get(getSourceText(constructor)) ?? prototype;
}
