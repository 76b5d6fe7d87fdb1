import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { CLI } from "../../../../examples/local-cluster.ts";
import { startCluster } from "../../../harness/in-process-cluster.ts";
import { ProcessCluster } from "../../../harness/process-cluster.ts";
import { createTempDirectory } from "../../../support/subprocess.ts";

const modulePath = join(import.meta.dirname, "outbox-module.js");

/** The router and the client run in the test's process, and each node in its own. */
export async function startOutboxCluster() {
  const cluster = await startCluster({ entities: [], nodeCount: 0, routerCount: 0 });
  const router = await cluster.addRouter({ http: "127.0.0.1:0" });
  const processes = await ProcessCluster.start({ store: { url: cluster.storeUrl }, modulePath });
  onTestFinished(() => processes.stop());
  const logPath = join(createTempDirectory(), "events");
  writeFileSync(logPath, "");
  return {
    router,
    client: await cluster.connect(),
    processes,
    logPath,
    readEvents: () => readFileSync(logPath, "utf8").split("\n").slice(0, -1),
    startNode: (...nodeJsFlags: string[]) =>
      processes.startNode({ program: [...nodeJsFlags, CLI, "node", modulePath] }),
  };
}
