import { LogThrottle } from "../../core/log-throttle.ts";
import type { Log, LogFields, Runtime } from "../../core/runtime.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";

const WINDOW_MS = 10_000;
const MAX_LINES_PER_WINDOW = 20;

/**
 * For failures that callers can cause at any rate. Within a window, it logs each message once per entity, and at most
 * `MAX_LINES_PER_WINDOW` lines in total. The next line that it writes counts the suppressed ones in the field `leftOut`.
 */
export class RateLimitedLog {
  private readonly throttle: LogThrottle;
  private readonly log: Log;
  private suppressedCount = 0;

  constructor(runtime: Pick<Runtime, "now">, log: Log) {
    this.throttle = new LogThrottle(runtime, WINDOW_MS, MAX_LINES_PER_WINDOW);
    this.log = log;
  }

  /** `key` identifies the lines that are duplicates. A `fields` function is called only if the line is written. */
  write(
    level: "warn" | "error",
    entity: EntityIdentity,
    fields: LogFields | (() => LogFields),
    message: string,
    key = `${entity.path} ${message}`,
  ): void {
    if (!this.throttle.tryAdmit(key)) {
      this.suppressedCount++;
      return;
    }
    const suppressedFields = this.suppressedCount > 0 && { leftOut: this.suppressedCount };
    this.suppressedCount = 0;
    const ownFields = typeof fields === "function" ? fields() : fields;
    this.log[level]({ ...entity.logFields, ...ownFields, ...suppressedFields }, message);
  }
}
