/** Recognizes the errors that say nothing about the command, so that running it again later may succeed. */
import { isObject, listErrorChain } from "../../core/error-stack.ts";
import { type ErrorCode, isShardlingError } from "../../core/errors.ts";
import { RetryableError } from "../../entity/retryable-error.ts";

const TRANSIENT_SHARDLING_CODES = new Set<ErrorCode>([
  "overloaded",
  "rate_limited",
  "unavailable",
  "timeout",
  "quarantined",
]);

/** Not ENOENT, EACCES, EINVAL and the like: a command's argument can cause them, and its send would never succeed. */
const TRANSIENT_SYSTEM_CODES = new Set<unknown>(
  [
    "ECONNABORTED ECONNREFUSED ECONNRESET EPIPE ETIMEDOUT EADDRNOTAVAIL",
    "EHOSTDOWN EHOSTUNREACH ENETDOWN ENETRESET ENETUNREACH",
    "ENOTFOUND EAI_AGAIN",
    "EAGAIN EBUSY EDQUOT EIO EMFILE ENFILE ENOBUFS ENOMEM ENOSPC",
    // `fetch` reports a closed or silent socket with these.
    "UND_ERR_SOCKET UND_ERR_CONNECT_TIMEOUT UND_ERR_HEADERS_TIMEOUT UND_ERR_BODY_TIMEOUT",
  ].flatMap((codes) => codes.split(" ")),
);

function isTransientError(error: unknown): boolean {
  if (isShardlingError(error)) return TRANSIENT_SHARDLING_CODES.has(error.code);
  if (!isObject(error)) return false;
  const isSignalTimeout = error instanceof DOMException && error.name === "TimeoutError";
  return (
    error instanceof RetryableError ||
    TRANSIENT_SYSTEM_CODES.has(error.code) ||
    error.syscall === "connect" ||
    isSignalTimeout
  );
}

/** Returns undefined if neither `thrown` nor any of its causes is transient. */
export function findTransientFailure(thrown: unknown): { retryAfterMs: number | undefined } | undefined {
  // The `cause` of a `ShardlingError` is data, which another node has already classified.
  const error = listErrorChain(thrown, (link) => !isShardlingError(link)).find(isTransientError);
  if (!error) return undefined;
  return {
    retryAfterMs: error instanceof RetryableError || isShardlingError(error) ? error.retryAfterMs : undefined,
  };
}
