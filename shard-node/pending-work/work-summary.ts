/** Reduces one entity's pending work to a row for each type, method and kind. */
import type { TaskDefinition } from "../../entity/definition.ts";
import { STUCK_WORK_AGE_MS } from "../../hotspots/health.ts";
import type { PendingWorkRow } from "../../hotspots/pending-work-report.ts";
import {
  getPendingSince,
  getWorkIdentity,
  type StoredPendingWork,
  type StoredTask,
} from "../../store/records/pending-work.ts";
import type { MethodTable } from "../handlers/method-table.ts";

/** `oldestSince` is a wall time, so that a row stays correct while its entity is passivated. */
export type SummaryRow = Omit<PendingWorkRow, "oldestAgeMs"> & { oldestSince: number };

export type PendingItems = {
  [Name in "timers" | "outbox" | "deadLetters"]: Readonly<StoredPendingWork[Name]>;
};

type RowIdentity = Pick<SummaryRow, "type" | "method" | "kind">;

export class WorkSummary {
  /** There are few, so a search costs less than building a key. */
  readonly rows: SummaryRow[] = [];

  add(identity: RowIdentity, values: Partial<SummaryRow>): void {
    const row = this.getOrAddRow(identity);
    const {
      count = 0,
      oldestSince = Infinity,
      deadLetterCount = 0,
      isMethodMissing = false,
      lastError,
    } = values;
    if (lastError !== undefined && (oldestSince < row.oldestSince || row.lastError === undefined))
      row.lastError = lastError;
    row.count += count;
    row.oldestSince = Math.min(row.oldestSince, oldestSince);
    row.deadLetterCount += deadLetterCount;
    row.isMethodMissing ||= isMethodMissing;
  }

  private getOrAddRow({ type, method, kind }: RowIdentity): SummaryRow {
    for (const row of this.rows)
      if (row.method === method && row.type === type && row.kind === kind) return row;
    const row = {
      type,
      method,
      kind,
      count: 0,
      oldestSince: Infinity,
      deadLetterCount: 0,
      isMethodMissing: false,
    };
    this.rows.push(row);
    return row;
  }
}

/** A task with a long timeout is not stuck until it has failed, or its first attempt should have ended. */
function getTaskPendingSince(task: StoredTask, definitions: ReadonlyMap<string, TaskDefinition>): number {
  const timeoutMs = task.failures ? 0 : (definitions.get(task.name)?.timeoutMs ?? 0);
  return task.at + Math.max(0, timeoutMs - STUCK_WORK_AGE_MS);
}

/** `methods` is undefined if this node does not host `type`. A timer that is not due counts only if its method is missing. */
export function summarizeItems(
  type: string,
  methods: MethodTable | undefined,
  { timers, outbox, deadLetters }: PendingItems,
  taskDefinitions: ReadonlyMap<string, TaskDefinition>,
  wallNow: number,
): SummaryRow[] {
  const summary = new WorkSummary();
  for (const command of timers) {
    const oldestSince = getPendingSince(command) ?? wallNow;
    const isMethodMissing = !methods?.findLocalCommand(command.method);
    if (oldestSince <= wallNow || isMethodMissing)
      summary.add(getWorkIdentity(type, command), { count: 1, oldestSince, isMethodMissing });
  }
  for (const item of outbox) {
    const isMethodMissing = item.errorCode === "unknown_method" || item.errorCode === "unknown_type";
    const oldestSince = item.kind === "task" ? getTaskPendingSince(item, taskDefinitions) : item.at;
    const values = { count: 1, oldestSince, isMethodMissing, lastError: item.error };
    summary.add(getWorkIdentity(type, item), values);
  }
  for (const { item, error } of deadLetters)
    summary.add(getWorkIdentity(type, item), { deadLetterCount: 1, lastError: error });
  return summary.rows;
}
