import type { FastForwardCluster } from "./start-cluster.ts";

/** Steps of `stepMs` keep the delays of retries realistic, which 1 long `advance` would stretch to minutes. */
export async function advanceUntil(
  cluster: FastForwardCluster,
  condition: () => boolean,
  timeoutMs: number,
  stepMs = 1000,
): Promise<void> {
  for (let elapsedMs = 0; !condition(); elapsedMs += stepMs) {
    if (elapsedMs >= timeoutMs)
      throw new Error(`timed out after ${timeoutMs} virtual ms waiting for ${String(condition)}`);
    await cluster.advance(stepMs);
  }
}
