/** An attempt ends on its entity's previous node, with an outcome at the limits of a value. */
import { expect } from "vitest";
import { MAX_VALUE_BYTES, MAX_VALUE_DEPTH } from "../../core/codec/value-validator.ts";
import { defineEntity, defineError, defineTask, defineWorkflow } from "../../entity/index.ts";
import { sleepResource } from "../harness/simulated/sleep-resource.ts";
import { type RaceScenario, testRace } from "./race-scenario.ts";

const ATTEMPT_MS = 1000;
/** Its encoding has `MAX_VALUE_BYTES`, and doubles when it is escaped again. */
const LARGEST_RESULT = '"'.repeat(MAX_VALUE_BYTES / 2 - 1);
const Declined = defineError<{ details: unknown }>("Declined");

const nestValue = (depth: number): unknown => (depth === 0 ? 1 : [nestValue(depth - 1)]);

let attemptCount = 0;

const download = defineTask({
  name: "download",
  async run({ use }, isDeclined: boolean) {
    attemptCount++;
    await use(sleepResource)(ATTEMPT_MS);
    if (isDeclined) throw new Declined({ details: nestValue(MAX_VALUE_DEPTH - 2) });
    return LARGEST_RESULT;
  },
});

const file = defineEntity({
  name: "file",
  initial: () => 0,
  commands: {
    fetch: (ctx, isDeclined: boolean) => ctx.enqueueTask(download, isDeclined, { replyTo: "save" }),
  },
  internalCommands: { save: (ctx, result: string) => void (ctx.state = result.length) },
});

const flow = defineWorkflow({
  name: "flow",
  async run(ctx) {
    const result = await ctx.runStep("download", async ({ use }) => {
      attemptCount++;
      await use(sleepResource)(ATTEMPT_MS);
      return LARGEST_RESULT;
    });
    return result.length;
  },
});

function testHandoff(
  title: string,
  startAttempt: (scenario: RaceScenario) => Promise<unknown>,
  verifyOutcome: (scenario: RaceScenario) => unknown,
): void {
  const script = async (scenario: RaceScenario) => {
    attemptCount = 0;
    await startAttempt(scenario);
    await scenario.sleep(100);
    await scenario.moveShard("b");
    await scenario.sleep(2 * ATTEMPT_MS);
    await verifyOutcome(scenario);
    expect(attemptCount).toBe(1);
  };
  testRace(title, script, { otherEntities: [file, download, flow] });
}

testHandoff(
  "a shard moves while a task with a result of the maximum size runs",
  ({ cluster }) => cluster.client.entity(file, "x").fetch(false),
  ({ cluster }) => expect(cluster.records.readEntities("file").get("x")?.state).toBe(LARGEST_RESULT.length),
);

testHandoff(
  "a shard moves while a task with an error of the maximum depth runs",
  ({ cluster }) => cluster.client.entity(file, "x").fetch(true),
  ({ cluster }) => expect(cluster.records.readEntities("file").get("x")?.deadLetters).toHaveLength(1),
);

testHandoff(
  "a shard moves while a step with a result of the maximum size runs",
  ({ cluster }) => cluster.client.startWorkflow(flow, "x"),
  async ({ cluster }) => {
    const handle = cluster.client.getWorkflow(flow, "x");
    expect(await handle.getStatus()).toMatchObject({ status: "completed" });
    expect(await handle.getResult()).toBe(LARGEST_RESULT.length);
  },
);
