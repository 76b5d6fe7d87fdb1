import { formatErrorStack, getErrorLogFields } from "../../core/error-stack.ts";
import type { Failure } from "../../core/errors.ts";
import type { Log, Runtime } from "../../core/runtime.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { RateLimitedLog } from "../node/rate-limited-log.ts";
import { classifyThrown, type ErrorSource, isTransientFailure } from "./handler-errors.ts";

/** A failed attempt of work that has no caller. */
export interface FailedWork {
  /** `inbox` is a `replyTo` or `onSendFailed` handler. */
  kind: "timer" | "inbox" | "send" | "event" | "task" | "workflow";
  /** The entity that owns the work: for a send, its sender. */
  entity: EntityIdentity;
  method: string;
  failure: Failure;
}

export interface ErrorReportingSettings {
  /** Whether a caller's error includes the handler's stack. */
  exposeStacks: boolean;
  onFailedWork?: ((work: FailedWork) => void) | undefined;
}

/** Logs the errors of user code. It has its own rate limit, so that they cannot displace the node's warnings. */
export class ErrorReporter {
  private readonly log: RateLimitedLog;
  private readonly settings: ErrorReportingSettings;

  constructor(runtime: Pick<Runtime, "now">, log: Log, settings: ErrorReportingSettings) {
    this.log = new RateLimitedLog(runtime, log);
    this.settings = settings;
  }

  /** Returns the failure for the caller. Never throws. */
  reportThrown(source: ErrorSource & { readonly entity: EntityIdentity }, thrown: unknown): Failure {
    const { failure, undeclared } = classifyThrown(source, thrown);
    if (!undeclared) return failure;
    const { entity, method } = source;
    const { errorId } = failure;
    const isTransient = isTransientFailure(failure);
    this.log.write(
      isTransient ? "warn" : "error",
      entity,
      () => ({ method: method.name, errorId, ...getErrorLogFields(undeclared.error) }),
      isTransient ? "a handler threw a transient error" : "a handler threw an undeclared error",
      `${errorId} ${failure.code}`,
    );
    return this.settings.exposeStacks
      ? { ...failure, handlerStack: formatErrorStack(undeclared.error) }
      : failure;
  }

  reportFailedWork(work: FailedWork): void {
    this.settings.onFailedWork?.(work);
  }
}
