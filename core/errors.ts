export type ErrorCode =
  | "rejected"
  | "invalid_input"
  | "unknown_type"
  | "unknown_method"
  | "too_large"
  | "overloaded"
  | "rate_limited"
  | "unavailable"
  | "timeout"
  | "cancelled"
  | "unauthenticated"
  | "forbidden"
  | "unreadable"
  | "quarantined"
  | "purged"
  | "already_applied"
  | "out_of_range"
  | "internal";

export interface ErrorDetails {
  applied?: "no" | "unknown";
  retryAfterMs?: number | undefined;
  cause?: unknown;
  errorId?: string | undefined;
  handlerStack?: string | undefined;
}

/** The fields of a `ShardlingError` without its stack trace, which costs more than a whole call to capture. */
export interface Failure extends ErrorDetails {
  code: ErrorCode;
  message: string;
  /** Only on the refusal of a send for a full outbox. It has a probe if that outbox waits for another full one. */
  fullOutbox?: { probe?: DeadlockProbe | undefined } | undefined;
}

/** See shard-node/outbox/deadlock-detector.ts. */
export interface DeadlockProbe {
  /** The label: `counter`, and then the caller id of the entity that created it, order all labels. */
  counter: number;
  owner: string;
  /** The caller id of the sender to which `owner` passed the label. */
  firstSender: string;
  /** True of `owner`, and of every entity that has passed the label on. */
  isReserveExhausted: boolean;
  drainDistance: number;
}

const BRAND = Symbol.for("shardling.error");

export class ShardlingError extends Error {
  static {
    Object.defineProperty(this.prototype, BRAND, { value: true });
  }

  /** By brand, since an entity module that is compiled to CommonJS gets a second copy of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return this === ShardlingError ? BRAND in Object(value) : super[Symbol.hasInstance](value);
  }

  override readonly name = "ShardlingError";
  readonly code: ErrorCode;
  /** "no" only when it is certain that the call did not take effect and never will. */
  readonly applied: "no" | "unknown";
  declare readonly retryAfterMs?: number;
  /** If a handler threw an undeclared error: the id under which its node logs the stack. */
  declare readonly errorId?: string;
  /** The stack and causes of that error, from a node with `exposeStacks`. `stack` includes it. */
  declare readonly handlerStack?: string;

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    const { applied = "no", retryAfterMs, cause, errorId, handlerStack } = details;
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.applied = applied;
    if (retryAfterMs !== undefined) this.retryAfterMs = retryAfterMs;
    if (errorId !== undefined) this.errorId = errorId;
    if (handlerStack === undefined) return;
    // Not enumerable, or it would be printed twice, and leave a node as a primitive field.
    Object.defineProperty(this, "handlerStack", { value: handlerStack });
    this.stack = `${this.name}: ${message}\nCaused by: ${handlerStack}`;
  }
}

export function createError(failure: Failure): ShardlingError {
  return new ShardlingError(failure.code, failure.message, failure);
}

/** Whether `cause` describes what a handler threw. Any other `cause` is a live object, which stays in its process. */
export const hasThrownCause = ({ code, errorId }: Failure) => code === "rejected" || errorId !== undefined;

/** For text that is stored or printed without the failure's other fields. */
export const formatFailure = ({ message, errorId }: Failure) =>
  errorId === undefined ? message : `${message} (error id ${errorId})`;

export const isOverloadError = ({ code }: Failure) => code === "overloaded" || code === "rate_limited";

/** Stored data is invalid, so a retry fails too. */
export const isUnreadableError = (error: unknown): error is ShardlingError =>
  error instanceof ShardlingError && error.code === "unreadable";

export function throwInvalidInput(message: string): never {
  throw new ShardlingError("invalid_input", message);
}

export function getErrorMessage(thrown: unknown): string {
  try {
    // Not `instanceof`, which is false for an error from another realm, such as Node's own under Jest.
    return String(
      typeof thrown === "object" && thrown !== null && "message" in thrown ? thrown.message : thrown,
    );
  } catch {
    return "an object that cannot be converted to a string";
  }
}

/** For a reply to a caller. Any other error is a bug in Shardling, so its outcome is unknown. */
export function toShardlingError(thrown: unknown): ShardlingError {
  return thrown instanceof ShardlingError
    ? thrown
    : new ShardlingError("internal", getErrorMessage(thrown), { applied: "unknown" });
}

/** Safe for whatever user code throws: `instanceof` itself throws on a revoked Proxy. */
export function isShardlingError(thrown: unknown): thrown is ShardlingError {
  return Error.isError(thrown) && thrown instanceof ShardlingError;
}
