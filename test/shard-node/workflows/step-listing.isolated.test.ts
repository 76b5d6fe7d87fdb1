/** The memory that `getSteps` uses. It measures the heap, so it runs in a process of its own. */
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, onTestFinished, test, vi } from "vitest";
import { defineWorkflow } from "../../../entity/index.ts";
import { ListHandle } from "../../../shard-node/collections/list.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { createArray, createRange } from "../../support/create-array.ts";

const MIB = 1024 * 1024;

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc") as () => void;

function measureHeapBytes(): number {
  collectGarbage();
  return process.memoryUsage().heapUsed;
}

/** Completes a run of parallel steps. `wrapScan` then runs around each scan of its journal. */
async function completeRun(
  stepCount: number,
  result: string,
  wrapScan: (scan: () => Promise<void>) => Promise<void>,
) {
  const flow = defineWorkflow({
    name: "flow",
    async run(ctx) {
      await Promise.all(createRange(stepCount).map((index) => ctx.runStep(`${index}`, () => result)));
    },
  });
  const cluster = await startFixedLatencyCluster({ entities: [flow], maxMemoryBytes: 8 * MIB });
  const handle = await cluster.runUntil(cluster.client.startWorkflow(flow, "1"));
  await cluster.runUntil(handle.getResult());
  const scanValues = ListHandle.scanValues.bind(ListHandle);
  const spy = vi
    .spyOn(ListHandle, "scanValues")
    .mockImplementation((...parameters) => wrapScan(() => scanValues(...parameters)));
  onTestFinished(() => spy.mockRestore());
  return { cluster, handle };
}

test("a page of steps retains no result of another page", async () => {
  let growthBytes = Infinity;
  const { cluster, handle } = await completeRun(200, "x".repeat(60_000), async (scan) => {
    const initialBytes = measureHeapBytes();
    await scan();
    growthBytes = measureHeapBytes() - initialBytes;
  });
  const { items } = await cluster.runUntil(handle.getSteps({ limit: 1 }));
  expect(items[0]!.result).toHaveLength(60_000);
  expect(growthBytes).toBeLessThan(4 * MIB);
});

test("concurrent listings of a long journal run one at a time", async () => {
  const scanCounts = { running: 0, peak: 0 };
  const { cluster, handle } = await completeRun(2000, "", async (scan) => {
    scanCounts.peak = Math.max(scanCounts.peak, ++scanCounts.running);
    await scan();
    scanCounts.running--;
  });
  await cluster.runUntil(Promise.all(createArray(4, () => handle.getSteps())));
  expect(scanCounts.peak).toBe(1);
});

test("the pages of a journal share 1 scan, which is retained for 5 s", async () => {
  let scanCount = 0;
  const { cluster, handle } = await completeRun(30, "", (scan) => (scanCount++, scan()));
  const readPage = (cursor?: string) => cluster.runUntil(handle.getSteps({ limit: 10, cursor }));
  const { cursor } = await readPage((await readPage()).cursor);
  expect(scanCount).toBe(1);
  await cluster.advance(5001);
  expect((await readPage(cursor)).items).toHaveLength(10);
  expect(scanCount).toBe(2);
});
