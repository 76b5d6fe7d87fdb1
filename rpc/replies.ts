/** Constructors for replies, and the wire encoding of failures. */
import { decodeValue, encodeValue } from "../core/codec/value-codec.ts";
import { type ErrorCode, type Failure, hasThrownCause } from "../core/errors.ts";
import { type Reply, Status } from "../proto/frames.ts";

export interface ReplySink {
  sendReply(reply: Reply): void;
}

export function encodeFailure(failure: Failure): string {
  const { code, message, applied = "no", retryAfterMs, fullOutbox, errorId, handlerStack } = failure;
  const cause = (hasThrownCause(failure) && encodeValue(failure.cause, "error")) || undefined;
  return JSON.stringify({ code, message, applied, retryAfterMs, cause, fullOutbox, errorId, handlerStack });
}

/** It relies on `encodeFailure` writing `handlerStack` last, and on JSON escaping the quotes in a string. */
export function removeHandlerStack(payload: string): string {
  const index = payload.indexOf(',"handlerStack":');
  return index === -1 ? payload : `${payload.slice(0, index)}}`;
}

/** True if the handler ran and threw a transient error, which says nothing about the cluster's load or health. */
export function isTransientHandlerFailure(payload: string): boolean {
  return hasFailureCode(payload, "unavailable") && payload.includes(',"errorId":');
}

const CODE_OFFSET = '{"code":"'.length;

/** Much cheaper than `decodeFailure`. It relies on `encodeFailure` writing `code` first. */
export function hasFailureCode(payload: string, code: ErrorCode): boolean {
  return payload.startsWith(code, CODE_OFFSET);
}

export function decodeFailure(payload: string): Failure {
  const failure = JSON.parse(payload) as Failure;
  if (typeof failure.cause === "string") failure.cause = decodeValue(failure.cause);
  return failure;
}

/** The code that writes the reply to a stream sets `tag`. */
export function createReply(status: Status, payload: string, tableVersion = 0): Reply {
  return { tag: 0, status, payload, tableVersion, isQuery: false, ttlMs: 0, staleMs: 0, ageMs: 0 };
}

/** For an attempt that a router must not retry. It was not applied, unless `failure.applied` is "unknown". */
export function createRefusedReply(failure: Failure): Reply {
  return createReply(Status.refused, encodeFailure(failure));
}

/** For an attempt that was not executed, and that a router or client may retry. */
export function createRetryReply(message: string, tableVersion = 0): Reply {
  return createReply(Status.retry, encodeFailure({ code: "unavailable", message }), tableVersion);
}

/** For an attempt that may have been executed. Only its client may retry it. */
export function createUnknownOutcomeReply(message: string): Reply {
  return createReply(Status.lost, encodeFailure({ code: "unavailable", message, applied: "unknown" }));
}

export function createOverloadFailure(message: string): Failure {
  return { code: "overloaded", message, retryAfterMs: 100 };
}

/** Whether a client retries an attempt that ended with `status`, regardless of its retry budget. */
export const isRetryableStatus = (status: Status): boolean =>
  status === Status.retry || status === Status.lost;
