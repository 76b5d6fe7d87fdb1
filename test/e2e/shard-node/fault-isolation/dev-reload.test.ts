import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { callAdmin } from "../../../../cli/admin-client.ts";
import { connect } from "../../../../client/index.ts";
import { startCliServer } from "../../../support/cli.ts";
import { createTempDirectory, REPOSITORY_ROOT } from "../../../support/subprocess.ts";
import { retryUntilSuccess, waitUntil } from "../../../support/wait-until.ts";

test("under dev, saving the fix of an endless loop in an imported file releases the quarantine", async () => {
  const directory = createTempDirectory({
    "app.mjs": `
      import { defineEntity } from "shardling";
      import { computeFee } from "./fee.mjs";
      export const account = defineEntity({ name: "account", initial: () => ({}), commands: { withdraw: () => computeFee() } });`,
    // It waits, so that the loop uses no CPU time.
    "fee.mjs":
      "export function computeFee() { for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50); }",
  });
  mkdirSync(join(directory, "node_modules"));
  symlinkSync(REPOSITORY_ROOT, join(directory, "node_modules/shardling"));
  const flags = ["--store", `file:${directory}/store`, "--listen", "127.0.0.1:0"];
  const server = await startCliServer(["dev", join(directory, "app.mjs"), ...flags]);
  const client = await connect({ routers: [server.address] });
  onTestFinished(() => client.close());
  const account = client.entity<any>("account", "alice");
  const countEntries = async () => (await callAdmin(server.address, "listQuarantine")).bans.length;

  await expect(account.withdraw()).rejects.toMatchObject({ code: "quarantined" });
  await waitUntil(async () => (await countEntries()) === 1);
  writeFileSync(join(directory, "fee.mjs"), "export const computeFee = () => 5;");
  expect(await retryUntilSuccess(() => account.withdraw())).toBe(5);
  await client.close();
  expect(await server.stop()).toBe(0);
});
