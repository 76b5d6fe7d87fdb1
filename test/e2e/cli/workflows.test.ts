import { beforeAll, expect, test } from "vitest";
import { approval, payment } from "../../fixtures/approval-workflow.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { expectOneLineError, parseJsonOutput, runCli } from "../../support/cli.ts";
import { waitUntil } from "../../support/wait-until.ts";

const cluster = useSharedCluster({ entities: [approval, payment] });
let address: string;
beforeAll(async () => {
  ({ address } = await cluster.addRouter());
});

const runCommand = (line: string) => runCli(["workflows", ...line.split(" ")], { SHARDLING_ROUTER: address });

const waitForSignalStep = (id: string) =>
  waitUntil(async () => (await cluster.client.getWorkflow(approval, id).getStatus()).status === "waiting");

test("a run is started, listed, signalled and shown", async () => {
  expect((await runCommand('start approval a {"cents":5}')).stdout).toBe('started run "a" of approval\n');
  await waitForSignalStep("a");
  expect((await runCommand("--status waiting")).stdout).toMatch(/^approval +a +waiting .* signal:approved$/m);
  expect(parseJsonOutput(await runCommand('signal approval a approved "bob" --json'))).toEqual({
    accepted: true,
  });
  expect(parseJsonOutput(await runCommand("result approval a"))).toMatchObject({ cents: 5, approver: "bob" });
  expect((await runCommand("show approval a")).stdout).toMatch(
    /completed\n.*^reserve +step +completed .* "5"\nsignal:approved +signal/ms,
  );
  expectOneLineError(await runCommand("signal approval a approved"), "has ended");
});

test("a run is cancelled", async () => {
  const run = await cluster.client.startWorkflow(approval, "b", { cents: 1 });
  expect((await runCommand("cancel approval b")).stdout).toBe('cancelling run "b" of approval\n');
  await expect(run.getResult()).rejects.toMatchObject({ code: "cancelled" });
});

test("a failed run's error is printed as text, and the run is retried", async () => {
  expectOneLineError(await runCommand("start payment c --wait"), "declined");
  const { stdout } = await runCommand("show payment c");
  expect(stdout).toContain("declined\\u001b[2J");
  expect(stdout).not.toContain("\u001b");
  expect((await runCommand("retry payment c")).code).toBe(0);
  expect(await cluster.client.getWorkflow(payment, "c").getResult()).toBe("paid");
});
