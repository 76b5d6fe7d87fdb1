import { onTestFinished } from "vitest";
import type { InProcessCluster } from "../harness/in-process-cluster.ts";
import { waitUntil } from "./wait-until.ts";

/**
 * Call it inside a test, under load. Waits until the result of the `hotspots` operation satisfies `predicate`, and blocks
 * the load reports of `servers` until the test ends. Each server has its own timer, so each is blocked after a write.
 */
export async function freezeReportsWhen(
  cluster: InProcessCluster,
  servers: string[],
  predicate: (hotspots: any) => boolean,
): Promise<void> {
  for (;;) {
    const blockedWrites = servers.map((server) =>
      cluster.storeSpy.blockOperations("put", "report/recent/", { server, afterExecution: true }),
    );
    const releaseWrites = () => blockedWrites.forEach((writes) => writes.release());
    onTestFinished(releaseWrites);
    await waitUntil(() => blockedWrites.every(({ keys }) => keys.length > 0));
    if (predicate(await cluster.runAdminOperation("hotspots"))) return;
    releaseWrites();
  }
}
