import type { Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../../core/runtime.ts";
import { defineEntity } from "../../../entity/index.ts";
import { currentHandlerStorage } from "../../../shard-node/fault-isolation/current-handler.ts";
import { startNode } from "../../../shard-node/index.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";

const countProcessResources = () => ({
  threadCount: (process.report.getReport() as { workers: unknown[] }).workers.length,
  monitorCount: process.listenerCount("uncaughtExceptionMonitor"),
  exitListenerCount: process.listenerCount("exit"),
});

test("nodes in one process share a watchdog, run their own code outside the handler's context, and leak nothing", async () => {
  const entityIdsByLocation: Record<string, string | undefined> = {};
  const recordCurrentEntity = (location: string) => {
    entityIdsByLocation[location] = currentHandlerStorage.getStore()?.entity.idText;
  };
  const contextProbe = defineEntity({
    name: "contextProbe",
    initial: () => ({}),
    commands: {
      async run() {
        await Promise.resolve();
        recordCurrentEntity("handler");
        // The node calls this getter when it encodes the reply.
        return {
          get reply() {
            return recordCurrentEntity("node");
          },
        };
      },
    },
  });
  const cluster = await startCluster({ entities: [], nodeCount: 0 });
  const initialCounts = countProcessResources();
  const startedThreads: Worker[] = [];
  const recordThread = (worker: Worker) => void startedThreads.push(worker);
  process.on("worker", recordThread);
  onTestFinished(() => void process.off("worker", recordThread));
  const options = { entities: [contextProbe], store: cluster.storeUrl, log: silentLog, leaseMs: 10_000 };
  const [firstNode, secondNode] = await Promise.all([startNode(options), startNode(options)]);
  await expect(startNode({ ...options, listen: firstNode.address })).rejects.toThrow(
    new RegExp(`cannot listen on ${firstNode.address}.* in use`),
  );
  await firstNode.stop();
  // A thread that has exited has no name.
  expect(startedThreads.filter(({ threadName }) => threadName === "shardling watchdog")).toHaveLength(1);
  expect(countProcessResources()).toMatchObject({
    monitorCount: initialCounts.monitorCount + 1,
  });

  await cluster.client.entity(contextProbe, "alice").run();
  expect(entityIdsByLocation).toStrictEqual({ handler: "alice", node: undefined });
  await secondNode.stop();
  expect(countProcessResources()).toEqual(initialCounts);
});
