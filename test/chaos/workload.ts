import { setTimeout as sleep } from "node:timers/promises";

const TICK_MS = 10;

export interface Workload {
  readonly name: string;
  readonly operationsPerSecond: number;
  /** Resolves with true if the entity replied. */
  runOperation(): Promise<boolean>;
  /** Reads every entity and returns the violations. Call it when no fault is active and no operation is in flight. */
  verifyState(printLine: (line: string) => void): Promise<string[]>;
}

/** Starts operations at a fixed rate until `signal` aborts, so a stalled shard does not reduce the load on the others. */
export async function runOpenLoop(
  workload: Workload,
  signal: AbortSignal,
): Promise<{ startedCount: number; replyCount: number }> {
  const inFlight = new Set<Promise<void>>();
  const counts = { startedCount: 0, replyCount: 0 };
  for (const startMs = performance.now(); !signal.aborted; await sleep(TICK_MS)) {
    const dueCount = ((performance.now() - startMs) / 1000) * workload.operationsPerSecond;
    for (; counts.startedCount < dueCount; counts.startedCount++) {
      const operation = workload.runOperation().then((hasReply) => {
        if (hasReply) counts.replyCount++;
        inFlight.delete(operation);
      });
      inFlight.add(operation);
    }
  }
  await Promise.all(inFlight);
  return counts;
}
