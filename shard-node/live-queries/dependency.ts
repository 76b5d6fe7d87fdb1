import { encodeValue } from "../../core/codec/value-codec.ts";
import { hasThrownCause, toShardlingError } from "../../core/errors.ts";
import { getBackoffMs } from "../../core/jitter.ts";
import type { Runtime, Timer } from "../../core/runtime.ts";
import { INITIAL_CURSOR, parseCursor, parseUpdate } from "../../rpc/live-queries/cursor.ts";
import { TRANSIENT_ERROR_CODES } from "../../rpc/live-queries/subscriptions.ts";
import { getFingerprint } from "../../rpc/live-queries/value-feed.ts";

const MIN_RETRY_DELAY_MS = 100;
const MAX_RETRY_DELAY_MS = 5000;

/** Whether `cursor` is known not to follow `other`. */
function isCoveredBy(cursor: string, other: string): boolean {
  const [left, right] = [parseCursor(cursor), parseCursor(other)];
  return left.epoch === right.epoch && left.count <= right.count;
}

/** Omits `errorId`, which differs for each throw. */
function getErrorFingerprint(thrown: unknown): string {
  const error = toShardlingError(thrown);
  return getFingerprint(`${error.message} ${encodeValue(hasThrownCause(error) && error.cause, "cause")}`);
}

/**
 * Follows a query of another entity that a live query has read. It learns results from that live query's runs and from
 * its own polls, and reports a change whenever 2 of them differ. Results with the same cursor count as equal, or a
 * query that returns the time would make its dependents run without pause.
 */
export class Dependency {
  /** The cursor count of the latest run that read it. */
  lastReadCount = 0;
  private readonly runtime: Runtime;
  private readonly waitForUpdate: (cursor: string) => Promise<string>;
  private readonly onChange: () => void;
  /** A failure has no cursor, so a query that fails is read again after a backoff. */
  private cursor = INITIAL_CURSOR;
  /** Undefined until the first result. */
  private fingerprint: string | undefined;
  /** Of the error that runs have read since the last change. "" if they have read several. */
  private errorFingerprint: string | undefined;
  private failureCount = 0;
  /** Identifies the poll in flight. The result of any other is ignored. */
  private pollNumber = 0;
  private retryTimer: Timer | undefined;
  private isClosed = false;

  constructor(runtime: Runtime, waitForUpdate: Dependency["waitForUpdate"], onChange: () => void) {
    this.runtime = runtime;
    this.waitForUpdate = waitForUpdate;
    this.onChange = onChange;
  }

  /** A run has read `update`, which is in the format of `formatUpdate`. */
  recordRead(update: string): void {
    const isPolling = this.cursor !== INITIAL_CURSOR;
    this.failureCount = 0;
    this.applyUpdate(update);
    if (!isPolling) void this.poll();
  }

  /** A run has read `error`. Only a poll reports another error of the same code, since each may differ from the last. */
  recordFailure(error: unknown): void {
    const isPolling = this.cursor !== INITIAL_CURSOR;
    if (isPolling || this.fingerprint === undefined) this.scheduleRetry();
    this.applyErrorCode(error);
    const errorFingerprint = getErrorFingerprint(error);
    if ((this.errorFingerprint ??= errorFingerprint) !== errorFingerprint) this.errorFingerprint = "";
  }

  close(): void {
    this.isClosed = true;
    this.cancelPoll();
  }

  private applyUpdate(update: string): void {
    const { cursor, value } = parseUpdate(update);
    if (value === undefined || cursor === this.cursor) return;
    // A run that has read an older result than the latest one must be repeated too.
    if (isCoveredBy(cursor, this.cursor))
      return getFingerprint(value) === this.fingerprint ? undefined : this.onChange();
    this.cursor = cursor;
    this.applyFingerprint(getFingerprint(value));
  }

  private applyErrorCode(error: unknown): void {
    this.cursor = INITIAL_CURSOR;
    this.applyFingerprint(`!${toShardlingError(error).code}`);
  }

  private applyPolledError(error: unknown): void {
    this.applyErrorCode(error);
    if (this.errorFingerprint !== undefined && this.errorFingerprint !== getErrorFingerprint(error))
      this.reportChange();
  }

  private reportChange(): void {
    this.errorFingerprint = undefined;
    this.onChange();
  }

  private applyFingerprint(fingerprint: string): void {
    const hasChanged = this.fingerprint !== undefined && this.fingerprint !== fingerprint;
    this.fingerprint = fingerprint;
    if (hasChanged) this.reportChange();
  }

  private cancelPoll(): void {
    this.pollNumber++;
    this.retryTimer?.close();
  }

  private async poll(): Promise<void> {
    this.cancelPoll();
    if (this.isClosed) return;
    const { pollNumber } = this;
    try {
      const update = await this.waitForUpdate(this.cursor);
      if (pollNumber !== this.pollNumber) return;
      if (!isCoveredBy(parseUpdate(update).cursor, this.cursor)) this.applyUpdate(update);
      void this.poll();
    } catch (error) {
      if (pollNumber !== this.pollNumber) return;
      // An unreachable entity has not changed.
      if (!TRANSIENT_ERROR_CODES.includes(toShardlingError(error).code)) this.applyPolledError(error);
      this.scheduleRetry();
    }
  }

  private scheduleRetry(): void {
    this.cancelPoll();
    if (this.isClosed) return;
    const { runtime } = this;
    const backoffMs = getBackoffMs(runtime, this.failureCount++, MIN_RETRY_DELAY_MS, MAX_RETRY_DELAY_MS);
    this.retryTimer = runtime.setTimeout(MIN_RETRY_DELAY_MS + backoffMs, () => void this.poll());
  }
}
