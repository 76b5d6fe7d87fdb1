/** Wraps a method in the user's middleware when its method table is built, so that a node without any pays nothing. */
import { decodeValue } from "../../core/codec/value-codec.ts";
import type { Method } from "../../entity/definition.ts";
import type { Middleware, MiddlewareContext } from "../../entity/middleware.ts";
import { HandlerContext } from "./context.ts";
import { EncodedReply, isThenable } from "./execute-handler.ts";

export function applyMiddleware(method: Method, middleware: readonly Middleware[]): Method {
  if (middleware.length === 0) return method;
  return { ...method, run: (ctx: HandlerContext, input) => runChain(method, middleware, ctx, input) };
}

/** Calls `callback` synchronously unless `value` is a promise, so that synchronous handlers stay synchronous. */
function mapResult(value: unknown, callback: (value: unknown) => unknown): unknown {
  return isThenable(value) ? value.then(callback) : callback(value);
}

const decodeReply = (reply: unknown) => (reply instanceof EncodedReply ? decodeValue(reply.text) : reply);

function runChain(
  method: Method,
  middleware: readonly Middleware[],
  ctx: HandlerContext,
  input: unknown,
): unknown {
  const execution = HandlerContext.getExecution(ctx);
  const runStep = (index: number): unknown => {
    execution.assertRunning();
    if (index === middleware.length) {
      execution.isAwaitingAuthorization = false;
      return mapResult(method.run(ctx, input), decodeReply);
    }
    let canCallNext = true;
    let innerResult: unknown;
    let innerFailure: { error: unknown } | undefined;
    const next = () => {
      if (!canCallNext)
        throw new TypeError(`middleware[${index}] called next() more than once, or after it had returned`);
      canCallNext = false;
      try {
        return (innerResult = runStep(index + 1));
      } catch (error) {
        innerFailure = { error };
        throw error;
      }
    };
    return mapResult(middleware[index]!(ctx as unknown as MiddlewareContext, input, next), (reply) => {
      canCallNext = false;
      if (method.kind === "query") return reply;
      // A middleware that catches an inner error, or does not await it, must not commit a partial or denied change.
      if (innerFailure) throw innerFailure.error;
      return mapResult(innerResult, () => reply);
    });
  };
  execution.isAwaitingAuthorization = method.kind === "command";
  return runStep(0);
}
