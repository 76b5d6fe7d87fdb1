/** What a handler runs with. */
import type { HeapItem } from "../../core/collections/heap.ts";
import type { Log, Runtime } from "../../core/runtime.ts";
import type { Caller } from "../../entity/context.ts";
import type { Method } from "../../entity/definition.ts";
import type { DeadlineQueue } from "../../core/deadline-queue.ts";
import type { Span } from "../../rpc/tracing.ts";
import type { Store } from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { ExtensionHost } from "../activation/extension.ts";
import type { IndexStatus } from "../indexes/index-status.ts";
import type { PageServices } from "../pages/page-reader.ts";
import type { NodeMemoryBudget } from "../node/memory-budget.ts";
import type { PeerClient } from "../node/peer-client.ts";
import type { RateLimitedLog } from "../node/rate-limited-log.ts";
import type { ErrorReporter } from "./error-reporter.ts";
import type { HandlerInterceptor } from "./handler-interceptor.ts";
import type { ReadTracker } from "./read-tracker.ts";
import type { ResourceRegistry } from "./resource-registry.ts";
import type { EffectServices } from "./staged-effects.ts";

/** An asynchronous handler that is running. */
export interface TimedHandler extends HeapItem {
  readonly deadline: number;
  handleDeadline(): void;
}

export interface HandlerServices extends EffectServices, PageServices {
  readonly runtime: Runtime;
  readonly log: Log;
  readonly entityLog: RateLimitedLog;
  readonly errorReporter: ErrorReporter;
  readonly interceptor: HandlerInterceptor;
  readonly handlerDeadlines: DeadlineQueue<TimedHandler>;
  readonly memoryBudget: Pick<NodeMemoryBudget, "journalScans">;
  readonly peerClient: PeerClient;
  readonly store: Store;
  readonly indexStatus: IndexStatus;
  readonly resources: ResourceRegistry;
}

/** The run of a transaction that a handler is part of. */
export interface TransactionScope {
  readonly name: string;
  /** Returns the first argument of the transaction's `run`. */
  createParticipants(): object;
  /** Fails the transaction, because the handler `label` has used `ctx.call`. Returns the error to throw. */
  refuseCall(label: string): Error;
}

/** What to run. Every `Invocation` is one; so are a migration and a cache's load. */
export interface HandlerCall {
  readonly entity: EntityIdentity;
  /** See `InterceptedHandler`. */
  readonly chargedEntity?: EntityIdentity;
  readonly method: Method;
  /** The encoded argument. */
  readonly input: string;
  /** On the monotonic clock. */
  deadline: number;
  readonly timeoutMs: number;
  /** Pending work treats a timeout like a throw, or the same item would block the work behind it on every retry. */
  readonly isTimeoutFinal?: boolean;
  readonly traceparent: string;
  /** The number of `ctx.call` hops that led to it. */
  readonly depth: number;
  /** See `InterceptedHandler`. Undefined if the node runs the handler for itself, and so cannot wait for admission. */
  readonly isRedelivered?: boolean | undefined;
  /** `ctx.metadata`, encoded, and `ctx.caller`. Undefined if the node runs the handler for itself. */
  readonly metadata?: string | undefined;
  readonly caller?: Caller;
  readonly span?: Span | undefined;
  readonly activation?: ExtensionHost;
  readonly transaction?: TransactionScope | undefined;
  /** Set for a live query. */
  readonly readTracker?: ReadTracker | undefined;
  /** Returns `InterceptedHandler.dueAt`. */
  getDueAt?(wallNow: number): number | undefined;
}
