import { Command } from "commander";
import { expect, test, vi } from "vitest";
import { addStatusCommands } from "../../cli/status.ts";
import { addEntityCommands } from "../../cli/stored-entities.ts";
import { defineEntity } from "../../entity/index.ts";
import { useSharedCluster } from "../harness/in-process-cluster.ts";
import { waitUntil } from "../support/wait-until.ts";

const defineReminder = (name: string, durable: boolean) =>
  defineEntity({
    name,
    durable,
    initial: () => ({ count: 7 }),
    commands: {
      scheduleWork(ctx) {
        ctx.schedule("new year", {
          method: "acceptInput",
          input: 1,
          cron: "0 0 1 1 *",
          timeZone: "Asia/Tokyo",
        });
        ctx.send(receiver, "bob").throwError({ cents: 5 });
      },
      acceptInput(_ctx, _input: unknown) {},
    },
  });
const receiver = defineEntity({
  name: "receiver",
  initial: () => 0,
  commands: {
    throwError(_ctx, _input: unknown) {
      throw new Error("refused");
    },
  },
});
const reminders = [defineReminder("stored", true), defineReminder("volatile", false)];
const cluster = useSharedCluster({ entities: [...reminders, receiver] });

async function runCommand(...args: string[]): Promise<string> {
  const program = new Command();
  addEntityCommands(program);
  addStatusCommands(program);
  using write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  await program.parseAsync([...args, "--router", cluster.routers[0].address], { from: "user" });
  return write.mock.calls.map(([text]) => text).join("");
}

test.for(reminders)(
  "inspect prints the number, argument and time zone of a $name entity's work",
  async (type) => {
    await cluster.client.entity(type, "alice").scheduleWork();
    await waitUntil(async () => (await runCommand("inspect", type.name, "alice")).includes("DEAD LETTER"));
    const output = await runCommand("inspect", type.name, "alice");
    expect(output).toContain('"count": 7');
    expect(output).toMatch(
      / \d+ {2}new year +acceptInput\(1\) +\d{4}-12-31T\S+Z +0 0 1 1 \* \(Asia\/Tokyo\)/,
    );
    expect(output).toMatch(
      / \d+ {2}\d{4}-\S+Z +send to receiver "bob": throwError\(\{"cents":5\}\) +.*refused/,
    );
  },
);

test("entities and locate show whitespace that would be invisible", async () => {
  const ids = ["carol ", " carol", "a  b", "a\u00a0b", '"carol "', "a b"];
  await Promise.all(ids.map((id) => cluster.client.entity(reminders[0], id).acceptInput(0)));
  const output = await runCommand("entities", "stored");
  for (const text of ['"carol "', '" carol"', '"a  b"', '"a\\u00a0b"', '"\\"carol \\""', "a b"])
    expect(output).toContain(`  ${text}\n`);
  expect(await runCommand("locate", "stored", "carol ")).toContain('"stored/carol "');
});
