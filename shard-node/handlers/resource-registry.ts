import { isPromise } from "node:util/types";
import { throwInvalidInput } from "../../core/errors.ts";
import { getBackoffMs } from "../../core/jitter.ts";
import { createErrorLogger, type Log, type Runtime } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";
import type { Resource } from "../../entity/resource.ts";
import type { NodeOptions } from "../options.ts";

/** A resource that never opens or closes must not keep its node from stopping. */
const CLOSE_TIMEOUT_MS = 2000;

interface OpenAttempt {
  /** What `open` returned, which may be a promise. Absent if it threw. */
  value?: unknown;
  /** Until `retryAt`, every use gets this failure instead of opening the resource again. */
  failure?: { error: unknown; retryAt: number; count: number };
}

/** Opens each resource of `ctx.use` once per node, on first use. */
export class ResourceRegistry {
  private readonly runtime: Runtime;
  private readonly log: Log;
  private readonly replacements: Map<Resource, unknown>;
  /** In the order of their latest attempts. */
  private readonly attempts = new Map<Resource, OpenAttempt>();

  constructor(runtime: Runtime, log: Log, replacements: NodeOptions["resources"]) {
    this.runtime = runtime;
    this.log = log;
    this.replacements = new Map(replacements);
  }

  getResource(resource: Resource): unknown {
    if (this.replacements.has(resource)) return this.replacements.get(resource);
    if (typeof resource?.open !== "function")
      throwInvalidInput(
        `ctx.use takes what defineResource returned; resource.open has type ${typeof resource?.open}`,
      );
    let attempt = this.attempts.get(resource);
    if (!attempt || (attempt.failure && attempt.failure.retryAt <= this.runtime.now()))
      attempt = this.openResource(resource, attempt?.failure?.count ?? 0);
    if (attempt.failure && !("value" in attempt)) throw attempt.failure.error;
    return attempt.value;
  }

  /** Closes the newest resource first, since it may depend on an older one. */
  async close(): Promise<void> {
    for (const [resource, { value, failure }] of [...this.attempts].reverse()) {
      if (failure) continue;
      const closed = Promise.resolve(value).then((opened) => resource.close?.(opened));
      await withTimeout(this.runtime, CLOSE_TIMEOUT_MS, closed, () => {
        throw new Error(`close timed out after ${CLOSE_TIMEOUT_MS} ms`);
      }).catch(createErrorLogger(this.log, "warn", "a resource did not close"));
    }
  }

  private openResource(resource: Resource, failureCount: number): OpenAttempt {
    const attempt: OpenAttempt = {};
    const recordFailure = (error: unknown) => {
      const retryAt = this.runtime.now() + getBackoffMs(this.runtime, failureCount, 100, 5000);
      attempt.failure = { error, retryAt, count: failureCount + 1 };
    };
    this.attempts.delete(resource);
    this.attempts.set(resource, attempt);
    try {
      attempt.value = resource.open();
      if (isPromise(attempt.value)) attempt.value.catch(recordFailure);
    } catch (error) {
      recordFailure(error);
    }
    return attempt;
  }
}
