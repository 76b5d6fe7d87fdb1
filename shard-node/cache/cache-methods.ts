import { Semaphore } from "../../core/semaphore.ts";
import type { Method } from "../../entity/definition.ts";
import { HandlerContext } from "../handlers/context.ts";
import { CacheEntry, type CacheOptions } from "./cache-entry.ts";

/** For each cache on each node, so that a slow source does not delay other caches. */
const MAX_CONCURRENT_LOADS = 64;

/** Returns `get` and `invalidate` for a definition from `defineCache`. */
export function createCacheMethods(options: CacheOptions): Method[] {
  const createMethod = (
    name: string,
    kind: Method["kind"],
    run: (ctx: HandlerContext) => unknown,
  ): Method => ({
    name,
    kind,
    schema: undefined,
    run,
  });
  const source = {
    ...options,
    loadMethod: createMethod("load", "query", (ctx) => options.load(ctx.id as string, ctx)),
    loadSemaphore: new Semaphore(MAX_CONCURRENT_LOADS),
  };
  const getEntry = (ctx: HandlerContext) => {
    const { services, handlerCall } = HandlerContext.getExecution(ctx);
    const activation = handlerCall.activation!;
    return activation.getOrAddExtension(
      CacheEntry,
      () => new CacheEntry(services, source, handlerCall.entity, activation),
    );
  };
  return [
    {
      ...createMethod("get", "query", (ctx) => {
        const { deadline, readTracker } = HandlerContext.getExecution(ctx).handlerCall;
        return readTracker ? getEntry(ctx).getAndTrack(deadline, readTracker) : getEntry(ctx).get(deadline);
      }),
      // Clients and routers coalesce reads but retain nothing, so that `invalidate` reaches every reader.
      cache: { ttlMs: 0, staleMs: 0 },
    },
    createMethod("invalidate", "command", (ctx) => {
      getEntry(ctx).invalidate();
      // A new state makes live queries read again.
      ctx.state = Number(ctx.state) + 1;
    }),
  ];
}
