import { Command } from "commander";
import { expect, test, vi } from "vitest";
import { addStatusCommands } from "../../cli/status.ts";

vi.mock("../../cli/admin-client.ts", async (importOriginal) => ({
  ...(await importOriginal<object>()),
  callAdmin: async () => ({ nodes: [], routers: [] }),
}));

test("status names the cause if the router's reply has no health, as in release 0.1", async () => {
  const program = new Command();
  addStatusCommands(program);
  await expect(program.parseAsync(["status", "--router", "old:7400"], { from: "user" })).rejects.toThrow(
    "the router at old:7400 reports no health, because it runs release 0.1",
  );
});
