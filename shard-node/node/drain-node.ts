import { withTimeout } from "../../core/timeout.ts";
import type { ServerEnvironment } from "../../server/environment.ts";
import type { RunningWork } from "../tasks/running-work.ts";

/** Below the 30 s that Kubernetes allows after SIGTERM. */
export const DRAIN_TIMEOUT_MS = 20_000;
/** The time that remains for the handoff if running work has used all of `DRAIN_TIMEOUT_MS`. */
const MIN_HANDOFF_TIMEOUT_MS = 5000;

export interface Drain {
  /** Undefined if the node is not a member. */
  readonly runningWork: RunningWork | undefined;
  /** No other node can take the shards. */
  readonly isLastNode: boolean;
  /** How long running tasks and workflow steps may take, from the start of the drain. */
  readonly drainTimeoutMs: number;
  /** Resolves when the node owns no shard. */
  readonly handOffShards: () => Promise<void>;
}

/** Hands off the shards at once, so that no caller waits for the running attempts, which then forward their outcomes. */
export async function drainNode(
  { runtime, log }: Pick<ServerEnvironment, "runtime" | "log">,
  { runningWork, isLastNode, drainTimeoutMs, handOffShards }: Drain,
): Promise<void> {
  const startedAt = runtime.now();
  const getRemainingMs = (timeoutMs: number) => Math.max(0, startedAt + timeoutMs - runtime.now());
  // The last node has no owner to forward an outcome to.
  if (isLastNode && runningWork) {
    runningWork.isStopping = true;
    await withTimeout(runtime, drainTimeoutMs, runningWork.waitUntilIdle());
  }
  const timeoutMs = Math.max(MIN_HANDOFF_TIMEOUT_MS, getRemainingMs(DRAIN_TIMEOUT_MS));
  await withTimeout(runtime, timeoutMs, handOffShards(), () =>
    log.warn({ timeoutMs: Math.round(timeoutMs) }, "stopping before every shard was handed off"),
  );
  if (!runningWork?.count) return;
  await withTimeout(runtime, getRemainingMs(drainTimeoutMs), runningWork.waitUntilIdle(), () =>
    log.warn(
      { drainTimeoutMs, count: runningWork.count },
      "aborting the tasks and workflow steps that are still running; they will be repeated",
    ),
  );
}
