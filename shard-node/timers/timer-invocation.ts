import { type Failure, formatFailure } from "../../core/errors.ts";
import { applyJitter } from "../../core/jitter.ts";
import type { Method } from "../../entity/definition.ts";
import { MESSAGE_TTL_MS } from "../../store/records/dedup-entry.ts";
import type { ScheduledCommand } from "../../store/records/pending-work.ts";
import type { Activation } from "../activation/activation.ts";
import { StoredInvocation } from "../activation/invocation.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import { isTransientFailure } from "../handlers/handler-errors.ts";
import type { PendingWorkChange } from "../pending-work/pending-work.ts";
import type { LoadedRecord } from "../persistence/loaded-record.ts";
import { createTickCompletion } from "./complete-tick.ts";

/** The delay doubles after each failure, so the last attempt is 6 to 9 minutes after the first. */
const MAX_ATTEMPTS = 10;
const INITIAL_RETRY_DELAY_MS = 1000;
const MAX_RETRY_DELAY_MS = 256_000;

/** One attempt to run a timer or an inbox message that is due. */
export class TimerInvocation extends StoredInvocation {
  private readonly services: Pick<HandlerServices, "runtime" | "entityLog" | "errorReporter">;
  private readonly record: LoadedRecord;
  private readonly onReply: (hasRun: boolean) => void;

  constructor(
    services: TimerInvocation["services"],
    activation: Activation,
    record: LoadedRecord,
    method: Method,
    item: ScheduledCommand,
    onReply: (hasRun: boolean) => void,
  ) {
    super(activation, method, item, services.runtime.now());
    this.services = services;
    this.record = record;
    this.onReply = onReply;
  }

  isPending(): boolean {
    const { item } = this;
    const current = this.record.pendingWork?.commands.getCurrent(item);
    return (
      current?.sequence === item.sequence &&
      current.method === item.method &&
      current.at === item.at &&
      current.failures === item.failures
    );
  }

  /** Schedules a retry after a failure. Otherwise it moves a repeating timer to its next time and removes any other item. */
  createCompletionChanges(failure: Failure | undefined): PendingWorkChange[] {
    const { runtime } = this.services;
    const wallNow = runtime.wallNow();
    const { failures = 0, retryAt: _, ...item } = this.item;
    if (failure && this.shouldRetry(failure, wallNow)) {
      this.reportFailure(failure, "failed; retrying");
      const backoffMs = Math.min(MAX_RETRY_DELAY_MS, INITIAL_RETRY_DELAY_MS * 2 ** failures);
      const delayMs = Math.max(applyJitter(runtime, backoffMs), failure.retryAfterMs ?? 0);
      return [
        { kind: "update", item: { ...item, failures: failures + 1, retryAt: Math.ceil(wallNow + delayMs) } },
      ];
    }
    const completion = createTickCompletion(item, wallNow);
    if (!failure) return [completion];
    this.reportFailure(failure, "has become a dead letter");
    return [completion, { kind: "add-dead-letter", item, error: formatFailure(failure), at: wallNow }];
  }

  /** There is no caller. The output gate calls it after the commit or a refusal, which lets the dispatcher continue. */
  sendReply(): void {
    this.onReply(!this.isPending());
  }

  /** A transient failure is retried for as long as a send is, so that an outage does not exhaust the attempts. */
  private shouldRetry(failure: Failure, wallNow: number): boolean {
    const { item } = this;
    if ((item.failures ?? 0) + 1 < MAX_ATTEMPTS) return true;
    const firstDueAt = item.kind === "timer" ? item.at : (item.receivedAt ?? 0);
    return isTransientFailure(failure) && wallNow - firstDueAt < MESSAGE_TTL_MS;
  }

  private reportFailure(failure: Failure, outcome: string): void {
    const { entity, item } = this;
    const { kind, method } = item;
    const timer = item.kind === "timer" ? item.name : undefined;
    this.services.entityLog.write(
      "warn",
      entity,
      { timer, method, error: failure.message, errorId: failure.errorId },
      `${kind === "timer" ? "a timer" : "an inbox message"} ${outcome}`,
    );
    this.services.errorReporter.reportFailedWork({ kind, entity, method, failure });
  }
}
