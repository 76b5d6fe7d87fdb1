/** The timers, outbox items and dead letters of the entities that 1 node serves. The field names are public JSON. */

/** The pending work for 1 method. Ages are measured on the reporting node. */
export interface PendingWorkRow {
  /** The type that declares, or should declare, `method`. For an event or a task, the type that added it. */
  type: string;
  /** For an event or a task, its name. For an index update, the index. */
  method: string;
  kind: "timer" | "send" | "event" | "index" | "task";
  /** Timers that are past their due time, or outbox items that are not yet acknowledged. */
  count: number;
  /** The time since the oldest of them became due or was committed. 0 if `count` is 0. */
  oldestAgeMs: number;
  deadLetterCount: number;
  /** The work cannot run, because the code that should run it has no such type or method. */
  isMethodMissing: boolean;
  /** The most recent failure of the oldest item. */
  lastError?: string | undefined;
}

export interface PendingWorkReport {
  /** At most `MAX_PENDING_WORK_ROWS`, in any order. If there are more, it has the rows with the oldest work. */
  rows: PendingWorkRow[];
}

export const MAX_PENDING_WORK_ROWS = 100;
/** The `method` of the row for the entities that an index backfill is retrying. */
export const BACKFILL_METHOD = "(backfill)";
