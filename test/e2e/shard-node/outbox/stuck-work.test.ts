import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { expectOneLineError, parseJsonOutput, runCli } from "../../../support/cli.ts";
import { sendHttpRequest } from "../../../support/http-requests.ts";
import { retryUntilSuccess, waitUntil } from "../../../support/wait-until.ts";
import { startOutboxCluster } from "./outbox-cluster.ts";

/** With this padding, depth 7 fills both outboxes as depth 15 does without it. */
const { depth, padding, expectedCounts } = process.env.FULL_SIZE
  ? { depth: 15, padding: "", expectedCounts: [21_845, 43_690] }
  : { depth: 7, padding: "x".repeat(40_000), expectedCounts: [85, 170] };

test(
  `2 entities that answer each send with 2, to depth ${depth}, deliver every send`,
  { timeout: 320_000 },
  async () => {
    const { client, startNode } = await startOutboxCluster();
    await startNode();
    const getEntity = (id: string) => client.entity<any>("fanOut", id);
    await getEntity("source").start([depth, padding]);
    await retryUntilSuccess(async () => {
      const counts = await Promise.all(["a", "b"].map((id) => getEntity(id).getReceivedCount()));
      expect(counts).toEqual(expectedCounts);
    }, 300_000);
  },
);

test("an operator lists a refused event, skips and replays it, and redirects the timer of a renamed method", async () => {
  const { client, router, logPath, readEvents, startNode } = await startOutboxCluster();
  const { address, httpAddress } = router;
  const runCommand = (...args: string[]) => runCli([...args, "--router", address]);
  const postOperation = (name: string, input: object) =>
    sendHttpRequest(httpAddress!, `/v1/admin/${name}`, {
      headers: { "content-type": "application/json" },
      body: JSON.stringify(input),
    });
  const entity = client.entity<any>("reminder", "a");
  const oldNode = await startNode();
  const requiredPath = `${logPath}.accept`;
  await entity.emitEvents(
    [1, 2, 3, 4].map((value) => ({ logPath, value, ...(value % 2 === 1 && { requiredPath }) })),
  );
  await entity.scheduleReminder();
  await oldNode.drain();
  await startNode("--import", 'data:text/javascript,process.env.REMINDER_METHOD="notify"');

  await waitUntil(async () =>
    (await postOperation("listPendingWork", {})).body.rows.some(({ lastError }: any) => lastError),
  );
  const [json, table, unknownMethod] = await Promise.all([
    runCommand("pending", "--json"),
    runCommand("pending", "reminder"),
    runCommand("pending", "redirect", "reminder", "remind", "notfiy"),
  ]);
  expect(parseJsonOutput(json).rows).toMatchObject([
    {
      type: "reminder",
      kind: "event",
      count: 4,
      lastError: "the sink refuses 1",
      examples: [{ id: "a", sequence: 1 }],
    },
    { type: "reminder", kind: "timer", method: "remind", count: 1, isMethodMissing: true },
  ]);
  expect(table.stdout).toMatch(/reminder +remind +timer +1 .*reminder "a" +5 +no such method/);
  expectOneLineError(unknownMethod, 'reminder has no command "notfiy"');
  expect(readEvents()).toEqual([]);

  const [skip, redirect, drop] = await Promise.all([
    runCommand("pending", "skip", "reminder", "a", "1"),
    runCommand("pending", "redirect", "reminder", "remind", "notify"),
    postOperation("resolvePendingItem", { type: "reminder", id: "a", action: "drop", sequence: 3 }),
  ]);
  expect([skip.stdout, redirect.stdout, drop.body]).toEqual([
    "item 1 is now a dead letter\n",
    "redirected 1 item in 1 record\n",
    { count: 1 },
  ]);
  await waitUntil(() => readEvents().length === 2);
  writeFileSync(requiredPath, "");
  await postOperation("resolveDeadLetters", { type: "reminder", id: "a", action: "replay" });
  await waitUntil(() => readEvents().length === 3);
  expect(readEvents()).toEqual(["2", "4", "1"]);
  await waitUntil(async () => (await entity.getLastMethod()) === "notify");
});
