import type { QueryContext } from "./context.ts";

/** The `ctx` of the handler that a middleware wraps, which may belong to any entity type. */
export type MiddlewareContext = QueryContext<unknown, string | Readonly<Record<string, string>>>;

/**
 * Runs around every handler, after `input` has been validated. `next` runs the rest of the list and the handler, at most
 * once, and returns the reply or a promise of it. Throw before `next` to refuse the call.
 *
 * @example
 * export const middleware: Middleware[] = [
 *   (ctx, input, next) => {
 *     if (ctx.caller.kind === "client" && ctx.metadata.userId !== ctx.id) throw new Error("access denied");
 *     return next();
 *   },
 * ];
 */
export type Middleware = (ctx: MiddlewareContext, input: unknown, next: () => unknown) => unknown;
