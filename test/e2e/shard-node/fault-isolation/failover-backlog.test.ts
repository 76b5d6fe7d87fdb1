/** With FULL_SIZE=1 the backlog is 10 times as large, and the recovery times are printed. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { test } from "vitest";
import { CLI } from "../../../../examples/local-cluster.ts";
import { createArray } from "../../../support/create-array.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { startFaultyCluster } from "./faulty-cluster.ts";

const IS_FULL_SIZE = process.env.FULL_SIZE === "1";
/** Each of the 2 nodes has about half. */
const CALL_COUNT = IS_FULL_SIZE ? 1000 : 100;
const TIMER_COUNT = IS_FULL_SIZE ? 6000 : 600;
const SCHEDULING_MS = IS_FULL_SIZE ? 6000 : 1500;

test("calls and timers that are pending at a SIGKILL each run once, and none is quarantined", async (context) => {
  const { cluster, startNode, listQuarantine } = await startFaultyCluster(context);
  const program = [CLI, "node", join(import.meta.dirname, "poison-entities.js")];
  const [node] = await Promise.all(["node-1", "node-2"].map((name) => startNode({ name, program })));
  await waitUntil(async () => (await cluster.getStatus()).nodes.every(({ shards }) => shards === 128));
  const createAccounts = (prefix: string, count: number) =>
    createArray(count, (index) => cluster.client.entity<any>("account", `${prefix}-${index}`));

  const dueAt = Date.now() + SCHEDULING_MS;
  const timerAccounts = createAccounts("timer", TIMER_COUNT);
  await Promise.all(timerAccounts.map((account) => account.scheduleIncrement(dueAt)));
  const counts = Promise.all(createAccounts("call", CALL_COUNT).map((account) => account.incrementAt(dueAt)));
  await sleep(Math.max(0, dueAt - 200 - Date.now()));
  const killedAt = Date.now();
  await node.kill();

  context.expect(new Set(await counts)).toEqual(new Set([1]));
  const callsMs = Date.now() - killedAt;
  // A query would activate its entity, and so fire its timer before the wakeup queue does.
  if (IS_FULL_SIZE) await sleep(5000);
  const states = await waitUntil(async () => {
    const current = await Promise.all(timerAccounts.map((account) => account.getState()));
    return current.every(({ count }) => count > 0) && current;
  });
  const timersMs = Math.max(...states.map(({ incrementedAt }) => incrementedAt)) - killedAt;
  if (IS_FULL_SIZE) console.log(JSON.stringify({ callsMs, timersMs }));
  context.expect(new Set(states.map(({ count }) => count))).toEqual(new Set([1]));
  context.expect(await listQuarantine()).toEqual([]);
});
