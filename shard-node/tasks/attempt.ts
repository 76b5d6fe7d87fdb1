import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Failure, ShardlingError } from "../../core/errors.ts";
import { endSpan, isTracingEnabled, startSpan } from "../../rpc/tracing.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { HandlerContext } from "../handlers/context.ts";
import { executeHandler, type HandlerResult } from "../handlers/execute-handler.ts";
import type { HandlerCall, HandlerServices } from "../handlers/handler-call.ts";
import { EMPTY_SNAPSHOT } from "../handlers/state-snapshot.ts";

export interface AttemptSpec {
  readonly entity: EntityIdentity;
  /** Takes the place of a method's name in errors, spans and the quarantine. */
  readonly name: string;
  /** Encoded. Default: undefined. */
  readonly input?: string;
  readonly schema?: StandardSchemaV1 | undefined;
  readonly timeoutMs: number;
  /** See `InterceptedHandler`. */
  readonly isRedelivered: boolean;
  readonly dueAt?: number | undefined;
  readonly traceparent?: string | undefined;
  readonly metadata?: string | undefined;
  readonly run: (ctx: HandlerContext, input: any) => unknown;
}

/** `result` is encoded. Only "failed" counts against `maxAttempts`. */
export type AttemptOutcome =
  { kind: "returned"; result: string } | { kind: "failed" | "quarantined" | "aborted"; failure: Failure };

export interface Attempt {
  /** Never rejects. */
  readonly outcome: Promise<AttemptOutcome>;
  readonly abort: (reason: ShardlingError) => void;
}

function toAttemptOutcome(result: HandlerResult): AttemptOutcome {
  if (result.outcome === "returned") return { kind: "returned", result: result.reply };
  return { kind: result.outcome === "quarantined" ? "quarantined" : "failed", failure: result.error };
}

/** Runs user code outside its entity's mailbox, with the timeout, fault isolation and error reporting of a handler. */
export function startAttempt(services: HandlerServices, spec: AttemptSpec): Attempt {
  const { entity, name, input = "", schema, timeoutMs, isRedelivered, dueAt, metadata, run } = spec;
  const { runtime } = services;
  const traced = { type: entity.definition.name, method: name, traceparent: spec.traceparent ?? "" };
  const span = traced.traceparent !== "" && isTracingEnabled() ? startSpan(traced, "handle") : undefined;
  const call: HandlerCall = {
    entity,
    method: { name, kind: "query", schema, run },
    input,
    deadline: runtime.now() + timeoutMs,
    timeoutMs,
    isTimeoutFinal: true,
    traceparent: traced.traceparent,
    depth: 0,
    isRedelivered,
    metadata,
    span,
    getDueAt: () => dueAt,
  };
  const { promise: outcome, resolve } = Promise.withResolvers<AttemptOutcome>();
  if (span)
    void outcome.then((ended) => endSpan(span, ended.kind === "returned" ? undefined : ended.failure.code));
  const handler = executeHandler(services, call, EMPTY_SNAPSHOT, runtime.wallNow());
  let isRunning = handler.outcome === "pending";
  const endAttempt = (ended: AttemptOutcome) => {
    isRunning = false;
    resolve(ended);
  };
  if (handler.outcome === "pending") handler.onResult = (result) => endAttempt(toAttemptOutcome(result));
  else endAttempt(toAttemptOutcome(handler));
  return {
    outcome,
    abort(reason) {
      if (!isRunning || handler.outcome !== "pending") return;
      endAttempt({ kind: "aborted", failure: reason });
      handler.abort(reason);
    },
  };
}
