import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { ProcessCluster } from "../../harness/process-cluster.ts";
import { createTempDirectory } from "../../support/subprocess.ts";
import { waitUntil } from "../../support/wait-until.ts";

const readLines = (path: string) => readFileSync(path, "utf8").trimEnd().split("\n");

/** Runs one timer whose first owner is killed at `crashPoint`, relative to the commit. */
async function runTimerWithCrash(crashPoint: "before" | "after", expectedDeliveryCount: number) {
  const directory = createTempDirectory();
  const [runLogPath, eventLogPath] = [join(directory, "runs"), join(directory, "events")];
  const { client, storeUrl } = await startCluster({ entities: [], nodeCount: 0 });
  const modulePath = join(import.meta.dirname, "crashing-timer.js");
  const processes = await ProcessCluster.start({ store: { url: storeUrl }, modulePath, nodeCount: 2 });
  onTestFinished(() => processes.stop());
  const entity = client.entity<any>("crashingTimer", "a");
  await entity.scheduleTimer({ runLogPath, eventLogPath, crashPoint });

  const { unexpectedExits } = processes;
  await waitUntil(
    () => unexpectedExits.length > 0 && readLines(eventLogPath).length === expectedDeliveryCount,
  );
  const fireCount = await entity.getFireCount();
  expect(unexpectedExits).toEqual([expect.stringContaining("exited with SIGKILL")]);
  return {
    fireCount,
    runCount: readLines(runLogPath).length,
    eventIdCount: new Set(readLines(eventLogPath)).size,
  };
}

test("a timer fires once, with no traffic, if its owner is killed before or after the commit", async () => {
  // Concurrently, since each run mostly waits for a lease to expire.
  const [before, after] = await Promise.all([runTimerWithCrash("before", 1), runTimerWithCrash("after", 2)]);
  expect(before).toEqual({ fireCount: 1, runCount: 2, eventIdCount: 1 });
  expect(after).toEqual({ fireCount: 1, runCount: 1, eventIdCount: 1 });
});
