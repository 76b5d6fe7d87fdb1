import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";

const createHistory = (readValue) => `{:process 0, :type :invoke, :f :put, :key "k", :value "a"}
{:process 0, :type :ok, :f :put, :key "k", :value "a"}
{:process 1, :type :invoke, :f :get, :key "k", :value nil}
{:process 1, :type :ok, :f :get, :key "k", :value "${readValue}"}
`;

test.each([
  [
    "the expected verdicts",
    { "a-ok.txt": createHistory("a"), "a-bad.txt": createHistory("") },
    0,
    "a-ok.txt: ok",
  ],
  ["an unexpected verdict", { "a-ok.txt": createHistory("") }, 1, "EXPECTED ok"],
  ["an unreadable history", { "a-bad.txt": "nonsense" }, 1, "a-bad.txt:1"],
  ["no histories", { "LICENSE.txt": "" }, 1, "has no"],
])("the script's exit status with %s", (_, files, expectedStatus, expectedOutput) => {
  const directory = mkdtempSync(join(tmpdir(), "histories-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  const script = join(import.meta.dirname, "known-histories.ts");
  const result = spawnSync(process.execPath, [script, directory], { encoding: "utf8" });
  expect(result.stdout + result.stderr).toContain(expectedOutput);
  expect(result.status).toBe(expectedStatus);
});
