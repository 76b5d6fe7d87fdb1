import type { ShardlingError } from "../../core/errors.ts";
import type { Method } from "../../entity/definition.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { TimedSegment } from "./handler-timer.ts";

export interface InterceptedHandler {
  readonly entity: EntityIdentity;
  /** The entity whose cost includes this code, if not `entity`: the one whose move would move the code. */
  readonly chargedEntity?: EntityIdentity | undefined;
  readonly method: Pick<Method, "name">;
  /** An earlier owner of the entity may have started the same work. */
  readonly isRedelivered: boolean;
  /** For pending work: the wall time before which no owner can have started it. */
  readonly dueAt?: number | undefined;
  /** True once it has returned, thrown or been aborted. An aborted handler's promise may never settle. */
  readonly hasEnded: boolean;
}

/** Wraps all user code, so that a handler that harms the node can be identified and quarantined, and to time it. */
export interface HandlerInterceptor {
  /** Returns the reason if the handler must not run. */
  getQuarantineError(handler: Pick<InterceptedHandler, "entity" | "method">): ShardlingError | undefined;
  /** Returns a promise if the handler must wait before it runs. It never rejects. */
  admitHandler(handler: InterceptedHandler): Promise<void> | undefined;
  /** Runs `code` in an async context of its own, which is attributed to `handler`. It is timed until its promise settles. */
  runHandler<Argument, Result>(
    handler: InterceptedHandler,
    code: (argument: Argument) => Result,
    argument: Argument,
  ): Result;
  /** Runs synchronous code of the node, and adds its time to that of `handler`. */
  runTimed<Handler extends InterceptedHandler, Argument, Result>(
    handler: Handler,
    code: (handler: Handler, argument: Argument) => Result,
    argument: Argument,
  ): Result;
  /** Returns the timings since the previous call. */
  takeTimedSegments(): TimedSegment[];
  /** Runs the node's own code from within a handler, so that its timers and sockets are not attributed to the handler. */
  runAsNode<Result>(code: () => Result): Result;
}

/** For a node that shares its process, as in a test. */
export const passThroughInterceptor: HandlerInterceptor = {
  getQuarantineError: () => undefined,
  admitHandler: () => undefined,
  runHandler: (_handler, code, argument) => code(argument),
  runTimed: (handler, code, argument) => code(handler, argument),
  takeTimedSegments: () => [],
  runAsNode: (code) => code(),
};
