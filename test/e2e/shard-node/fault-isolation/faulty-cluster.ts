/** Nodes that host faulty-entities.js in child processes, with the router and the client in the test's process. */
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "vitest";
import { InProcessCluster } from "../../../harness/in-process-cluster.ts";
import { ProcessCluster, type ServerOverrides } from "../../../harness/process-cluster.ts";

const MODULE_PATH = join(import.meta.dirname, "faulty-entities.js");
const HOST_PROGRAM = ["--expose-gc", join(import.meta.dirname, "host-program.js")];

/** Safe in concurrent tests. `storeUrl` defaults to a new embedded store. */
export async function startFaultyCluster({ onTestFinished }: TestContext, storeUrl?: string) {
  const directory = mkdtempDisposableSync(join(tmpdir(), "shardling-test-"));
  onTestFinished(() => directory.remove());
  const cluster = new InProcessCluster();
  onTestFinished(() => cluster.stop());
  await cluster.start({ entities: [], nodeCount: 0, storeUrl });
  /** Of every node, including processes that have exited. */
  const logLines: string[] = [];
  const processes = await ProcessCluster.start({
    store: { url: cluster.storeUrl },
    modulePath: MODULE_PATH,
    onLog: (_server, line) => void logLines.push(line),
  });
  onTestFinished(() => processes.stop());
  const startNode = async (overrides?: ServerOverrides) => {
    const node = await processes.startNode(overrides);
    await cluster.waitUntilStable();
    return node;
  };
  return {
    cluster,
    processes,
    logLines,
    directory: directory.path,
    startNode,
    startHostProgram: (flags?: string[]) => startNode({ program: HOST_PROGRAM, flags }),
    getEntity: (id: string): any => cluster.client.entity("faulty", id),
    listQuarantine: async () => (await cluster.runAdminOperation("listQuarantine")).bans,
  };
}
