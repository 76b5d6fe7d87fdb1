import { join } from "node:path";
import { connect } from "shardling/client";
import { expect, onTestFinished, test } from "vitest";
import { callAdmin } from "../../../cli/admin-client.ts";
import { startMonitoredRouter } from "../../harness/monitored-router.ts";
import { ProcessCluster } from "../../harness/process-cluster.ts";
import { runCli } from "../../support/cli.ts";
import { retryUntilSuccess } from "../../support/wait-until.ts";
import { image, publish } from "./costly-entities.js";

/** Each of them blocks once for 20 ms. A slow machine can only raise that, and the window is about 1 minute. */
const COSTLY_METHODS = ["resize", "task:thumbnail", "runStep", "run"];
const MIN_COST_MS_PER_SECOND = 0.2;

test("hotspots shows the time after an await as the cost of its command, task, workflow step or workflow", async () => {
  const cluster = await ProcessCluster.start({
    store: "embedded",
    modulePath: join(import.meta.dirname, "costly-entities.js"),
  });
  onTestFinished(() => cluster.stop());
  await cluster.startNode();
  const { address } = (await startMonitoredRouter(cluster)).router;
  const client = await connect({ routers: [address] });
  onTestFinished(() => client.close());
  await Promise.all([client.entity(image, "a").resize(), client.startWorkflow(publish, "b", undefined)]);

  await retryUntilSuccess(async () => {
    const { entities } = await callAdmin(address, "hotspots", { window: "minute" });
    const parts = entities
      .flatMap((entity) => entity.methods)
      .filter((part) => part.costMsPerSecond >= MIN_COST_MS_PER_SECOND);
    expect(parts.map((part) => part.method)).toEqual(expect.arrayContaining(COSTLY_METHODS));
  });
  const { stdout } = await runCli(["hotspots", "--window", "minute", "--router", address]);
  expect(stdout).toMatch(/^NODE +CALLS\/S +COST MS\/S/m);
  expect(stdout).toMatch(/^image a +(?=.*resize \d+%)(?=.*task:thumbnail \d+%)/m);
});
