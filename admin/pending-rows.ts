/** The rows of `shardling pending`, and how they combine. The field names are public JSON. */
import type { EntityId } from "../core/ids.ts";

const MAX_EXAMPLES = 5;

export interface PendingRow {
  /** The type that declares, or should declare, `method`. For an event, the type that emitted it. */
  type: string;
  /** Empty for an event. For a task, its name. */
  method: string;
  /** "inbox" is a result for `replyTo` or `onSendFailed`, or a replayed timer. "replyTo" is a send or task that names one. */
  kind: "timer" | "inbox" | "send" | "replyTo" | "event" | "index" | "task";
  count: number;
  /** The time since the oldest item became due or was committed. 0 if none is due. */
  oldestAgeMs: number;
  /** Null if no node reported the commands of `type`. */
  isMethodMissing: boolean | null;
  lastError: string | null;
  /** The first item of each of the entities that have waited longest. */
  examples: { type: string; id: EntityId; sequence: number; ageMs: number }[];
}

/** Returns 1 row for each type, method and kind, oldest first. */
export function mergePendingRows(rows: readonly PendingRow[]): PendingRow[] {
  const sortedRows = rows.toSorted((left, right) => right.oldestAgeMs - left.oldestAgeMs);
  const groups = Map.groupBy(sortedRows, ({ kind, type, method }) => `${kind}/${type}/${method}`);
  return Array.from(groups.values(), (group) => ({
    ...group[0]!,
    count: group.reduce((total, { count }) => total + count, 0),
    lastError: group.find(({ lastError }) => lastError !== null)?.lastError ?? null,
    examples: group
      .flatMap(({ examples }) => examples)
      .sort((left, right) => right.ageMs - left.ageMs)
      .slice(0, MAX_EXAMPLES),
  }));
}
