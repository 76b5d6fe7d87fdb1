import type { ScheduledCommand } from "../../store/records/pending-work.ts";
import type { PendingWorkChange } from "../pending-work/pending-work.ts";
import { getNextFireTime } from "./schedule.ts";

/** Moves a repeating timer to its next time, and removes any other item. */
export function createTickCompletion(command: ScheduledCommand, wallNow: number): PendingWorkChange {
  const { failures: _failures, retryAt: _retryAt, ...item } = command;
  const nextAt = item.kind === "timer" ? getNextFireTime(item, wallNow) : undefined;
  return nextAt === undefined ? { kind: "remove", item } : { kind: "update", item: { ...item, at: nextAt } };
}
