/**
 * A run has at most 1 timer. Through the pending-work index, it is what makes any later owner load the run.
 *
 *   running   A heartbeat. Steps do not move it, so they write no index entry.
 *   waiting   The end of its earliest sleep, signal timeout or retry delay, if it has one.
 *   paused    None. The run has a dead letter instead, so it shows in findings, and replaying that retries it.
 *   ended     The end of its retention period.
 */
import { decodeFailure } from "../../rpc/replies.ts";
import { NEVER } from "../../store/records/pending-work-index.ts";
import { getTimerDueAt } from "../../store/records/pending-work.ts";
import type { PendingWork, PendingWorkChange } from "../pending-work/pending-work.ts";
import type { RunState } from "./stored-run.ts";

const WAKEUP_TIMER = "wakeup";
/** A failover takes about this long anyway, and most runs have stopped running before it fires. */
export const FIRST_HEARTBEAT_MS = 2000;
/** Too short for a compaction of the index entry, which so stays overdue and wakes the run as soon as it moves. */
export const HEARTBEAT_INTERVAL_MS = 30_000;

const createTimer = (method: string, at: number) =>
  ({ kind: "timer", name: WAKEUP_TIMER, method, input: "", at: Math.ceil(at) }) as const;

/** While a step keeps failing, it is a timer that is overdue since the first failure, so the run is reported as stuck. */
export function scheduleResume({ failingSince }: RunState, dueAt: number): PendingWorkChange {
  const timer = createTimer("resume", dueAt);
  return {
    kind: "schedule-timer",
    timer: failingSince === undefined ? timer : { ...timer, at: failingSince, retryAt: timer.at },
  };
}

const CANCEL_TIMER: PendingWorkChange = { kind: "cancel-timer", name: WAKEUP_TIMER };

export function getWakeupTime(pendingWork: PendingWork | undefined): number | undefined {
  const timer = pendingWork?.commands.get(WAKEUP_TIMER);
  return timer && getTimerDueAt(timer);
}

/** Returns the changes to `pendingWork` that must commit with `state`. `previous` is undefined for a new run. */
export function getTimerChanges(
  pendingWork: PendingWork | undefined,
  previous: RunState | undefined,
  state: RunState,
  retentionMs: number,
  wallNow: number,
): PendingWorkChange[] {
  const { status, wakeAt = NEVER, failure } = state;
  const dueAt = getWakeupTime(pendingWork) ?? NEVER;
  const isAsFailing = previous?.failingSince === state.failingSince;
  if (status === "running") {
    const isTimerSufficient =
      previous?.status === "running" && isAsFailing && dueAt < NEVER && dueAt <= wakeAt;
    return isTimerSufficient ? [] : [scheduleResume(state, Math.min(wakeAt, wallNow + FIRST_HEARTBEAT_MS))];
  }
  if (status === "waiting") {
    if (wakeAt === dueAt && isAsFailing) return [];
    return [wakeAt === NEVER ? CANCEL_TIMER : scheduleResume(state, wakeAt)];
  }
  if (status === previous?.status) return [];
  if (status === "paused") {
    const item = {
      ...createTimer("retry", wallNow),
      sequence: pendingWork?.commands.get(WAKEUP_TIMER)?.sequence ?? 1,
    };
    return [
      CANCEL_TIMER,
      { kind: "add-dead-letter", item, error: decodeFailure(failure!).message, at: wallNow },
    ];
  }
  const expiresAt = wallNow + retentionMs;
  return [
    expiresAt < NEVER ? { kind: "schedule-timer", timer: createTimer("expire", expiresAt) } : CANCEL_TIMER,
  ];
}
