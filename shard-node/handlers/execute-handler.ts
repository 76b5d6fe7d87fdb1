/** The only way to run an entity's code: a command, a query, a migration or a cache's load. */
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { decodeValue } from "../../core/codec/value-codec.ts";
import { type Failure, getErrorMessage, isShardlingError, ShardlingError } from "../../core/errors.ts";
import type { Runtime } from "../../core/runtime.ts";
import { formatSchemaIssues } from "../../core/schema-issues.ts";
import { escapeUnprintable } from "../../core/text.ts";
import type { Method } from "../../entity/definition.ts";
import type { Reply } from "../../proto/frames.ts";
import { DeadlineQueue } from "../../core/deadline-queue.ts";
import { createRefusedReply, createRetryReply } from "../../rpc/replies.ts";
import { runInSpan } from "../../rpc/tracing.ts";
import { DEFAULT_TIMEOUT_MS } from "../../rpc/validation.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import { HandlerContext } from "./context.ts";
import { Execution, type StateSource } from "./execution.ts";
import type { HandlerCall, HandlerServices, TimedHandler } from "./handler-call.ts";
import { FrameworkError } from "./handler-errors.ts";
import type { HandlerInterceptor } from "./handler-interceptor.ts";

const MAX_REASON_LENGTH = 2000;

/**
 * Only "returned" has an effect. With "quarantined", and with "denied" by middleware, the handler did not run. With
 * "read-failed", it lacked stored data.
 */
export type HandlerResult =
  | { outcome: "returned"; reply: string; changes: ChangeSet }
  | { outcome: "threw" | "denied" | "timed-out" | "quarantined" | "read-failed"; error: Failure };

export type ReturnedResult = Extract<HandlerResult, { outcome: "returned" }>;

/** For a result that is not the handler's own. After a transient read failure, the caller's SDK or outbox resends the call. */
export function createRefusal({ outcome, error }: Exclude<HandlerResult, { outcome: "returned" }>): Reply {
  return outcome === "read-failed" && error.code === "unavailable"
    ? createRetryReply(error.message)
    : createRefusedReply(error);
}

/** A system method returns one to reply with a value that is already encoded. */
export class EncodedReply {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** For user code that the node runs itself, with no caller. */
export function createSystemCall(
  entity: EntityIdentity,
  method: Method,
  input: string,
  now: number,
): HandlerCall {
  return {
    entity,
    method,
    input,
    deadline: now + DEFAULT_TIMEOUT_MS,
    timeoutMs: DEFAULT_TIMEOUT_MS,
    traceparent: "",
    depth: 0,
  };
}

/**
 * Checks the quarantine, validates the input and runs the handler. It changes nothing and never throws. A synchronous
 * handler's result is returned directly, so that the common case allocates no promise.
 */
export function executeHandler(
  services: HandlerServices,
  call: HandlerCall,
  source: StateSource,
  wallNow: number,
): HandlerResult | PendingHandler {
  const quarantineError = services.interceptor.getQuarantineError(call);
  if (quarantineError) return { outcome: "quarantined", error: quarantineError };
  const execution = new Execution(services, call, source, wallNow);
  const admission =
    call.isRedelivered === undefined ? undefined : services.interceptor.admitHandler(execution);
  if (admission) return new PendingHandler(execution).waitForAdmission(admission);
  let value: unknown;
  try {
    value = startHandler(execution);
    if (isThenable(value)) return new PendingHandler(execution).waitForHandler(value);
  } catch (thrown) {
    return endWithThrow(execution, thrown);
  }
  return endWithValue(execution, value);
}

/** An asynchronous handler that has neither ended nor reached its deadline. */
export class PendingHandler implements TimedHandler {
  readonly outcome = "pending";
  /** Set it before yielding. It is called once, unless `abort` is called first. */
  onResult: ((result: HandlerResult) => void) | undefined;
  deadline = Infinity;
  heapIndex = -1;
  private readonly execution: Execution;

  constructor(execution: Execution) {
    this.execution = execution;
  }

  /** The handler has started, and returned `promise`. */
  waitForHandler(promise: PromiseLike<unknown>): this {
    this.settleWith(promise);
    this.watchDeadline();
    return this;
  }

  /** Starts the handler once it is admitted. If its timeout is final, its deadline is postponed by the wait. */
  waitForAdmission(admission: Promise<void>): this {
    const { execution } = this;
    const { handlerCall, services } = execution;
    const remainingMs = handlerCall.deadline - services.runtime.now();
    if (!handlerCall.isTimeoutFinal) this.watchDeadline();
    this.settleWith(
      admission.then(() => {
        if (handlerCall.isTimeoutFinal && !execution.hasEnded) {
          handlerCall.deadline = services.runtime.now() + remainingMs;
          this.watchDeadline();
        }
        return startHandler(execution);
      }),
    );
    return this;
  }

  abort(reason: ShardlingError): void {
    this.execution.services.handlerDeadlines.remove(this);
    this.execution.abort(reason);
  }

  private settleWith(promise: PromiseLike<unknown>): void {
    Promise.resolve(promise).then(
      (value) => this.settle(endWithValue, value),
      (thrown: unknown) => this.settle(endWithThrow, thrown),
    );
  }

  private watchDeadline(): void {
    const { services, handlerCall } = this.execution;
    this.deadline = handlerCall.deadline;
    services.handlerDeadlines.add(this, services.runtime.now());
  }

  private settle(createResult: typeof endWithValue, value: unknown): void {
    if (this.execution.hasEnded) return;
    this.execution.services.handlerDeadlines.remove(this);
    this.onResult?.(createResult(this.execution, value));
  }

  handleDeadline(): void {
    const { services, handlerCall, label } = this.execution;
    services.entityLog.write(
      "warn",
      handlerCall.entity,
      { method: handlerCall.method.name },
      "a handler ran past its deadline",
    );
    const message = `${label} was still running at its deadline (timeoutMs ${handlerCall.timeoutMs})`;
    this.abort(new ShardlingError("timeout", message));
    this.onResult?.({ outcome: "timed-out", error: { code: "timeout", message } });
  }
}

/** A timer for each asynchronous handler would cost more than a small handler does. */
export function createHandlerDeadlines(
  runtime: Runtime,
  interceptor: HandlerInterceptor,
): DeadlineQueue<TimedHandler> {
  const clock: Pick<Runtime, "now" | "setTimeout"> = {
    now: () => runtime.now(),
    // The timer serves all handlers, so it must not be attributed to the one that sets it.
    setTimeout: (delayMs, callback) =>
      interceptor.runAsNode(() => runtime.setTimeout(Math.max(0, delayMs), callback)),
  };
  return new DeadlineQueue(clock, (handler) => handler.handleDeadline());
}

function startHandler(execution: Execution): unknown {
  execution.assertRunning();
  const invoke = execution.handlerCall.span ? invokeInSpan : invokeMethod;
  const result = execution.services.interceptor.runHandler(execution, invoke, execution);
  const session = execution.collectionSession;
  return session && (session.isUsed || isThenable(result)) ? session.waitForOperations(result) : result;
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === "function";
}

function invokeInSpan(execution: Execution): unknown {
  return runInSpan(execution.handlerCall.span!, () => invokeMethod(execution));
}

function invokeMethod(execution: Execution): unknown {
  const { method, input: encodedInput } = execution.handlerCall;
  let input: unknown;
  try {
    input = decodeValue(encodedInput);
  } catch (error) {
    throw createInvalidArgumentError(execution, getErrorMessage(error));
  }
  if (!method.schema) return method.run(new HandlerContext(execution), input);
  const validation = method.schema["~standard"].validate(input);
  return "then" in validation
    ? validation.then((result) => invokeIfValid(execution, result))
    : invokeIfValid(execution, validation);
}

function invokeIfValid(execution: Execution, validation: StandardSchemaV1.Result<unknown>): unknown {
  execution.assertRunning();
  if (!validation.issues) return execution.method.run(new HandlerContext(execution), validation.value);
  throw createInvalidArgumentError(execution, formatSchemaIssues(validation.issues));
}

function createInvalidArgumentError({ label }: Execution, reason: string): FrameworkError {
  const message = `the argument of ${label} is not valid: ${escapeUnprintable(reason.slice(0, MAX_REASON_LENGTH))}`;
  return new FrameworkError({ code: "invalid_input", message });
}

/** Encoding a large state or reply can take longer than the handler did. */
function endWithValue(execution: Execution, value: unknown): HandlerResult {
  return execution.services.interceptor.runTimed(execution, encodeResult, value);
}

function encodeResult(execution: Execution, value: unknown): HandlerResult {
  if (execution.collectionSession?.failure) return endWithThrow(execution, undefined);
  try {
    const reply = value instanceof EncodedReply ? value.text : execution.encode(value, "reply");
    const changes = execution.createChangeSet();
    execution.end();
    return { outcome: "returned", reply, changes };
  } catch (thrown) {
    return endWithThrow(execution, thrown);
  }
}

function endWithThrow(execution: Execution, thrown: unknown): HandlerResult {
  const { errorReporter, entityLog } = execution.services;
  const failure = execution.collectionSession?.failure;
  execution.end();
  // The denial of a send or timer is its result. That of a client must not occupy an idempotency key.
  const isDenied = execution.isAwaitingAuthorization && execution.handlerCall.caller?.kind === "client";
  if (!failure)
    return { outcome: isDenied ? "denied" : "threw", error: errorReporter.reportThrown(execution, thrown) };
  const { operation, error } = failure;
  if (!isShardlingError(error) || (error.code !== "unavailable" && error.code !== "unreadable"))
    return {
      outcome: "threw",
      error: errorReporter.reportThrown(execution, execution.toFrameworkError(error, operation)),
    };
  const message = `${execution.label}: ${operation}: ${error.message}`;
  // A transaction that has lost its lock may miss a page that is not damaged.
  const level = execution.handlerCall.transaction ? "warn" : "error";
  if (error.code === "unreadable") entityLog.write(level, execution.entity, {}, message);
  return { outcome: "read-failed", error: { code: error.code, message } };
}
