import * as codec from "../../core/codec/codec.ts";
import {
  CALL_FAILURE_CODES,
  type CallFailures,
  type CallOutcomes,
  type HealthReport,
} from "../../hotspots/health-report.ts";
import type { PendingWorkRow } from "../../hotspots/pending-work-report.ts";

const callFailuresCodec = codec.object<CallFailures>({
  code: ["code", codec.literal(...CALL_FAILURE_CODES)],
  count: ["count", codec.number],
  message: ["message", codec.string],
});

const callOutcomesCodec = codec.object<CallOutcomes>({
  replyCount: ["replyCount", codec.number],
  failures: ["failures", codec.array(callFailuresCodec)],
});

const pendingWorkRowCodec = codec.object<PendingWorkRow>({
  type: ["type", codec.string],
  method: ["method", codec.string],
  kind: ["kind", codec.literal("timer", "send", "event", "index", "task")],
  count: ["count", codec.number],
  oldestAgeMs: ["oldestAgeMs", codec.number],
  deadLetterCount: ["deadLetterCount", codec.number],
  isMethodMissing: ["isMethodMissing", codec.boolean],
  lastError: ["lastError", codec.optional(codec.string)],
});

export const healthReportCodec = codec.object<HealthReport>({
  calls: ["calls", callOutcomesCodec],
  stateStoreFailure: ["stateStoreFailure", codec.optional(codec.string)],
  pendingWork: ["pendingWork", codec.optional(codec.array(pendingWorkRowCodec))],
});
