import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { counter } from "../../fixtures/counter.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { expectOneLineError, parseJsonOutput, runCli } from "../../support/cli.ts";
import { waitUntil } from "../../support/wait-until.ts";

test("dead-letters lists, replays and drops", async () => {
  let isAccepting = false;
  const receiver = defineEntity({
    name: "receiver",
    initial: () => ({ messages: [] as string[] }),
    commands: {
      receive(ctx, message: string) {
        if (!isAccepting) throw new Error("rejected\x1b[2J");
        ctx.state.messages.push(message);
      },
    },
    queries: { listMessages: (ctx) => ctx.state.messages },
  });
  const sender = defineEntity({
    name: "sender",
    id: ["group", "index"],
    initial: () => ({}),
    commands: {
      sendAll(ctx, messages: string[]) {
        for (const message of messages) ctx.send(receiver, "r").receive(message);
      },
    },
  });
  const cluster = await startCluster({ entities: [receiver, sender, counter] });
  const runCommand = (...args: string[]) =>
    runCli(["dead-letters", ...args, "--router", cluster.routers[0].address]);
  const id = { group: "a/b", index: "1" };
  await cluster.client.entity(sender, id).sendAll(["first", "second\u009b", "third"]);
  await waitUntil(async () => (await cluster.runAdminOperation("listDeadLetters")).deadLetters.length === 3);
  const { deadLetters } = parseJsonOutput(await runCommand("--json"));
  expect(deadLetters).toHaveLength(3);
  expect(deadLetters[0]).toMatchObject({
    type: "sender",
    id,
    kind: "send",
    method: "receive",
    input: "first",
  });

  const senderArguments = ["sender", JSON.stringify(id)];
  const [table, otherType, missingSequence, unknownType, hugeSequence] = await Promise.all([
    runCommand(),
    runCommand("list", "counter"),
    runCommand("drop", ...senderArguments),
    runCommand("list", "sendre"),
    runCommand("drop", ...senderArguments, "9".repeat(400)),
  ]);
  expect(table.stdout).toContain('send to receiver "r": receive("first")');
  expect(table.stdout).not.toMatch(/[^\P{Cc}\n]/u);
  expect(otherType.stdout).toBe("there are no dead letters\n");
  expectOneLineError(missingSequence, "number or --all");
  expectOneLineError(unknownType, 'no entity type "sendre"');
  expectOneLineError(hugeSequence, "must be an integer");

  isAccepting = true;
  const replayResult = await runCommand("replay", ...senderArguments, `${deadLetters[2].sequence}`);
  expect(replayResult.stdout).toBe("replayed 1 dead letter\n");
  expect((await runCommand("drop", ...senderArguments, "--all")).stdout).toBe("dropped 2 dead letters\n");
  expectOneLineError(await runCommand("drop", ...senderArguments, "--all"), "has no dead letters");
  // A replay returns when the message is back in the outbox, which is before its delivery.
  const listMessages = () => cluster.client.entity(receiver, "r").listMessages();
  await waitUntil(async () => (await listMessages()).length > 0);
  expect(await listMessages()).toEqual(["third"]);
});
