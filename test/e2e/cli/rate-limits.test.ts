import { expect, test } from "vitest";
import { counter } from "../../fixtures/counter.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { expectOneLineError, parseJsonOutput, runCli, startCliServer } from "../../support/cli.ts";

test("rate limits are set by flag and by variable, and overridden by the limits command", async () => {
  const cluster = await startCluster({ entities: [counter], routerCount: 0 });
  const { address } = await startCliServer(
    ["router", "--store", cluster.storeUrl, "--listen", "127.0.0.1:0", "--limit-user", "5"],
    { SHARDLING_LIMIT_IP: "7" },
  );
  const runCommand = (...args: string[]) => runCli(["limits", ...args, "--router", address]);
  expect(parseJsonOutput(await runCommand("set", "user", "off", "--json"))).toMatchObject({
    inForce: { ip: 7 },
    live: { user: null },
  });
  const [table, invalidRate] = await Promise.all([runCommand(), runCommand("set", "ip", "many")]);
  expect(table.stdout).toMatch(/user +- +off +5\nip +7 +- +7\n/);
  expectOneLineError(invalidRate, "calls per second");
  expect(parseJsonOutput(await runCommand("reset", "--json")).inForce).toEqual({ user: 5, ip: 7 });
});
