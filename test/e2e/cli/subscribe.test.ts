import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { CLI } from "../../../examples/local-cluster.ts";
import { chatRoom } from "../../fixtures/chat-room.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { expectOneLineError, runCli } from "../../support/cli.ts";
import { waitUntil } from "../../support/wait-until.ts";

test("subscribe prints old and new entries, exits when its reader does, and reports a gap", async () => {
  const cluster = await startCluster({ entities: [chatRoom] });
  const args = ["subscribe", "room", "a", "messages", "--router", (await cluster.addRouter()).address];
  const room = cluster.client.entity(chatRoom, "a");
  await room.post(["skipped", "\u009b2J"]);
  const child = spawn(process.execPath, [CLI, ...args, "--start", "1"]);
  onTestFinished(() => void child.kill("SIGKILL"));
  const exit = once(child, "exit");
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();

  const { value: firstLine } = await lines.next();
  expect(firstLine).not.toContain("\u009b");
  expect(JSON.parse(firstLine)).toEqual({ index: 1, value: "\u009b2J", cursor: expect.any(String) });
  await room.post([5n]);
  expect(JSON.parse((await lines.next()).value)).toMatchObject({ index: 2, value: "5" });

  child.stdout.destroy();
  await waitUntil(async () => {
    await room.post(["unread"]);
    return child.exitCode !== null;
  });
  expect(await exit).toEqual([0, null]);

  await room.remove(false);
  const { cursor } = JSON.parse(firstLine);
  expectOneLineError(await runCli([...args, "--after", cursor]), "deleted");
});
