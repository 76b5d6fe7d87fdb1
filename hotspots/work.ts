/**
 * Work is the part of a node's event-loop time that can be attributed to an entity: the measured time of its code, and
 * estimates for its writes and sends. cost-model.ts adds the remainder, which is the overhead of calls.
 */
import { sumBy } from "../core/collections/sum.ts";

/** The rows of an entity's breakdown that are not its methods. A method's name cannot contain parentheses. */
export const COST_CATEGORIES = { calls: "(calls)", store: "(store)", sends: "(sends)", other: "(other)" };

/** For encoding a record, computing its checksum and passing it to the store: 5 ms per MB. */
export const WORK_MS_PER_STORED_BYTE = 5e-6;
/** For delivering a send and handling its reply, at the sender. The target counts it as a call. */
export const WORK_MS_PER_SEND = 0.01;

/** Milliseconds of work by method or category. */
export class WorkBreakdown {
  totalMs = 0;
  readonly msByMethod = new Map<string, number>();

  add(method: string, workMs: number): void {
    this.totalMs += workMs;
    this.msByMethod.set(method, (this.msByMethod.get(method) ?? 0) + workMs);
  }

  merge(other: WorkBreakdown): void {
    for (const [method, workMs] of other.msByMethod) this.add(method, workMs);
  }

  /** Returns at most `maxCount` entries, largest first. The smallest are combined, so the sum stays `totalMs`. */
  listLargest(maxCount: number): [method: string, workMs: number][] {
    const entries = [...this.msByMethod].sort(([, a], [, b]) => b - a);
    if (entries.length <= maxCount) return entries;
    const otherMs = sumBy(entries.splice(maxCount - 1), ([, workMs]) => workMs);
    return [...entries, [COST_CATEGORIES.other, otherMs]];
  }
}
