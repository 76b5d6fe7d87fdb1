import { sumBy } from "../../core/collections/sum.ts";
import type { Runtime } from "../../core/runtime.ts";
import {
  CALL_FAILURE_CODES,
  CALL_WINDOW_MS,
  type CallFailureCode,
  type CallOutcomes,
} from "../../hotspots/health-report.ts";
import { type Reply, Status } from "../../proto/frames.ts";
import {
  decodeFailure,
  encodeFailure,
  hasFailureCode,
  isTransientHandlerFailure,
} from "../../rpc/replies.ts";

const MAX_MESSAGE_LENGTH = 300;
const LATE_REPLY_PAYLOAD = encodeFailure({
  code: "timeout",
  message: "the reply was sent after the call's deadline",
});

/** Bounds an error message for a report. */
export const truncateMessage = (message: string) =>
  message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed()}…` : message;

/** Counts the replies that a server sends to clients, by error code. */
export class CallOutcomeCounter {
  private readonly runtime: Pick<Runtime, "now">;
  private replyCount = 0;
  private readonly failuresByCode = new Map<CallFailureCode, { count: number; payload: string }>();
  private intervals: (CallOutcomes & { endedAtMs: number })[] = [];

  constructor(runtime: Pick<Runtime, "now">) {
    this.runtime = runtime;
  }

  /** `isLate`: the call's deadline has passed, so its client has timed out whatever the reply is. */
  recordReply({ status, payload }: Reply, isLate: boolean): void {
    // The call will be sent again, and is counted when it ends.
    if (status === Status.retry || status === Status.lost) return;
    this.replyCount++;
    const code =
      status === Status.ok || isTransientHandlerFailure(payload)
        ? undefined
        : CALL_FAILURE_CODES.find((candidate) => hasFailureCode(payload, candidate));
    if (code) this.recordFailure(code, payload);
    else if (isLate) this.recordFailure("timeout", LATE_REPLY_PAYLOAD);
  }

  /** Ends the current interval, and returns the sum of those that ended in the last `CALL_WINDOW_MS`. */
  takeOutcomes(): CallOutcomes {
    const nowMs = this.runtime.now();
    const failures = [...this.failuresByCode].map(([code, { count, payload }]) => ({
      code,
      count,
      message: truncateMessage(decodeFailure(payload).message),
    }));
    this.intervals = this.intervals.filter(({ endedAtMs }) => nowMs - endedAtMs < CALL_WINDOW_MS);
    this.intervals.push({ replyCount: this.replyCount, failures, endedAtMs: nowMs });
    this.replyCount = 0;
    this.failuresByCode.clear();
    const groups = Map.groupBy(
      this.intervals.flatMap((interval) => interval.failures),
      ({ code }) => code,
    );
    return {
      replyCount: sumBy(this.intervals, (interval) => interval.replyCount),
      failures: [...groups.values()].map((group) => ({
        ...group.at(-1)!,
        count: sumBy(group, (failure) => failure.count),
      })),
    };
  }

  private recordFailure(code: CallFailureCode, payload: string): void {
    const failures = this.failuresByCode.get(code);
    if (!failures) return void this.failuresByCode.set(code, { count: 1, payload });
    failures.count++;
    failures.payload = payload;
  }
}
