/**
 * Converts what a handler throws into the error that its caller receives.
 *
 *   declared    `rejected`      its data                stored under the idempotency key
 *   transient   `unavailable`   its primitive fields    not stored, and logged
 *   any other   `rejected`      its primitive fields    stored, and logged
 */
import { hash } from "node:crypto";
import { decodeValue, encodeValue } from "../../core/codec/value-codec.ts";
import { getErrorName, getPrimitiveFields, getStackFrames, listErrorChain } from "../../core/error-stack.ts";
import { type Failure, getErrorMessage } from "../../core/errors.ts";
import { escapeUnprintable } from "../../core/text.ts";
import { type DeclaredError, isDeclaredError } from "../../entity/define-error.ts";
import { Status } from "../../proto/frames.ts";
import { findTransientFailure } from "./transient-errors.ts";

const MAX_MESSAGE_LENGTH = 4096;
/** Of all encoded fields of one error. */
const MAX_FIELDS_LENGTH = 64 * 1024;
const ERROR_ID_LENGTH = 12;
const ERROR_ID_FRAME_COUNT = 4;

/**
 * Thrown by Shardling's own code inside a handler. The caller receives `failure` itself, not a `rejected` error. It has
 * a `cause` if the handler is at fault, and is then logged.
 */
export class FrameworkError extends Error {
  readonly failure: Failure;

  constructor(failure: Failure, options?: ErrorOptions) {
    super(failure.message, options);
    this.failure = failure;
  }
}

export interface ClassifiedError {
  failure: Failure;
  /** What to log under `failure.errorId`. Absent if nothing is. */
  undeclared?: { error: unknown };
}

export interface ErrorSource {
  readonly entity: { readonly definition: { readonly name: string } };
  readonly method: { readonly name: string };
  readonly label: string;
}

/**
 * Every occurrence of 1 fault has the same id, so an occurrence that the log's rate limit suppresses still leads to a
 * stack. Messages are excluded, since they contain ids and values. So are outer frames, which depend on how the event
 * loop reached the handler.
 */
export function computeErrorId(type: string, method: string, thrown: unknown): string {
  const origins = listErrorChain(thrown).map((error) => [
    getErrorName(error),
    getStackFrames(error).slice(0, ERROR_ID_FRAME_COUNT),
  ]);
  return hash("sha256", JSON.stringify([type, method, origins])).slice(0, ERROR_ID_LENGTH);
}

function formatThrownMessage({ label }: ErrorSource, message: string): string {
  return `${label} threw: ${escapeUnprintable(message.slice(0, MAX_MESSAGE_LENGTH))}`;
}

function serializeUndeclared(thrown: unknown): { name: string; message: string } {
  const fields: Record<string, unknown> = {};
  let totalLength = 0;
  for (const [name, value] of getPrimitiveFields(thrown)) {
    const length = name.length + JSON.stringify(String(value)).length;
    if (totalLength + length > MAX_FIELDS_LENGTH) continue;
    totalLength += length;
    fields[name] = value;
  }
  const name = getErrorName(thrown).slice(0, MAX_MESSAGE_LENGTH);
  const message = getErrorMessage(thrown).slice(0, MAX_MESSAGE_LENGTH);
  return Object.assign({ name, message }, fields, { name, message });
}

function classifyUndeclared(source: ErrorSource, error: unknown): ClassifiedError {
  const cause = serializeUndeclared(error);
  // Throws now if the fields cannot be sent.
  encodeValue(cause, "error");
  const transient = findTransientFailure(error);
  const failure: Failure = {
    code: transient ? "unavailable" : "rejected",
    message: formatThrownMessage(source, cause.message),
    cause,
    errorId: computeErrorId(source.entity.definition.name, source.method.name, error),
    ...transient,
  };
  return { failure, undeclared: { error } };
}

function classifyDeclared(source: ErrorSource, error: DeclaredError): ClassifiedError {
  const { name, message } = error.cause;
  let text: string;
  try {
    text = encodeValue(error.cause, `the data of ${name}`);
    if (text.length > MAX_FIELDS_LENGTH)
      throw new Error(`the data of ${name} has ${text.length} characters; the limit is ${MAX_FIELDS_LENGTH}`);
  } catch (encodingError) {
    return classifyUndeclared(source, new TypeError(getErrorMessage(encodingError), { cause: error }));
  }
  return {
    failure: { code: "rejected", message: formatThrownMessage(source, message), cause: decodeValue(text) },
  };
}

function classifyFrameworkError(source: ErrorSource, error: FrameworkError): ClassifiedError {
  const { failure, cause } = error;
  // Overload is routine, and no fault of the handler.
  if (cause === undefined || failure.code === "overloaded") return { failure };
  const errorId = computeErrorId(source.entity.definition.name, source.method.name, error);
  return { failure: { ...failure, errorId }, undeclared: { error } };
}

/** Never throws, and neither does encoding the failure. */
export function classifyThrown(source: ErrorSource, thrown: unknown): ClassifiedError {
  try {
    if (thrown instanceof FrameworkError) return classifyFrameworkError(source, thrown);
    return isDeclaredError(thrown) ? classifyDeclared(source, thrown) : classifyUndeclared(source, thrown);
  } catch {
    // Inspecting a thrown value, such as a revoked Proxy, can throw too.
    return classifyUndeclared(source, getErrorMessage(thrown));
  }
}

/** For a failure of a handler. */
export const isTransientFailure = ({ code }: Failure) => code === "unavailable";

/**
 * Overload and a transient failure say nothing about the command, so they are refusals, which the dedup table does not
 * store. Another attempt of the call may therefore still be applied. A client has such an attempt only if it has resent
 * the call, and it then reports a refusal with `applied: "unknown"`. An outbox retries a refusal.
 */
export function getFailureStatus(failure: Failure): Status {
  return failure.code === "overloaded" || isTransientFailure(failure) ? Status.refused : Status.failed;
}
