import assert from "node:assert/strict";
import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { measureSeconds } from "../harness/load.ts";
import { formatInteger, measureAndPrintRow, printHeader } from "../harness/report.ts";
import { runCli } from "../harness/subprocess.ts";

const ROW_COUNT = 500_000;
const KEY_COUNT = 10_000;

const SAMPLES = [
  { format: "csv", header: "user,path\n", column: "user", formatRow: (id: number) => `${id},/cart\n` },
  {
    format: "jsonl",
    header: "",
    column: "user.id",
    formatRow: (id: number) => `{"user":{"id":${id}},"path":"/cart"}\n`,
  },
];

export async function measureKeysCommand(runCount: number): Promise<void> {
  using directory = mkdtempDisposableSync(join(tmpdir(), "shardling-bench-"));
  printHeader("Command, including its start-up", "Rows/s");
  for (const { format, header, column, formatRow } of SAMPLES) {
    const path = join(directory.path, `sample.${format}`);
    writeFileSync(
      path,
      header + Array.from({ length: ROW_COUNT }, (_, index) => formatRow(index % KEY_COUNT)).join(""),
    );
    const runCommand = async () => {
      const { candidates } = JSON.parse((await runCli("keys", path, "--by", column, "--json")).stdout);
      assert.equal(candidates[0].cardinality, KEY_COUNT);
    };
    await measureAndPrintRow(`keys on ${formatInteger(ROW_COUNT)} rows of ${format}`, runCount, async () => [
      ROW_COUNT / (await measureSeconds(runCommand)),
    ]);
  }
}
