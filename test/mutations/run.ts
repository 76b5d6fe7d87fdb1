/**
 * Removes each safety rule from a copy of the source, and checks that its race test passes before and fails after.
 * `--rule TEXT` selects rules by their wording. `--seeds N` also reports how many of N simulation seeds fail.
 */
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempDisposableSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import { applyMutation, mutations } from "./mutations.ts";

const ROOT_DIRECTORY = join(import.meta.dirname, "../..");
/** Without its configuration, vitest starts no servers. */
const EXCLUDED_NAMES = ["node_modules", "dist", ".git", ".cache", "vitest.config.ts"];
const TIMEOUT_MS = 300_000;

interface TestResult {
  file: string;
  status: string;
}

const { values: flags } = parseArgs({
  options: { seeds: { type: "string" }, rule: { type: "string", default: "" } },
});
const selectedMutations = mutations.filter(({ rule }) => rule.includes(flags.rule));
if (selectedMutations.length === 0) throw new Error(`--rule "${flags.rule}" matches no rule`);

using workDirectory = mkdtempDisposableSync(join(tmpdir(), "shardling-mutations-"));
const readOriginal = (file: string) => readFileSync(join(ROOT_DIRECTORY, file), "utf8");

function runNodeJs(...args: string[]): string {
  const { stdout, error } = spawnSync(process.execPath, args, {
    cwd: workDirectory.path,
    stdio: ["ignore", "pipe", "inherit"],
    encoding: "utf8",
    timeout: TIMEOUT_MS,
    maxBuffer: 1e9,
  });
  if (error) throw error;
  return stdout;
}

/** Returns the results by title. A test whose file does not load has none. */
function runRaceTests(path: string, titlePattern: string): Map<string, TestResult> {
  const reportPath = join(workDirectory.path, "report.json");
  const options = ["--reporter=json", `--outputFile=${reportPath}`, "--no-isolate", "--maxWorkers=1"];
  rmSync(reportPath, { force: true });
  runNodeJs("node_modules/vitest/vitest.mjs", "run", path, `--testNamePattern=${titlePattern}`, ...options);
  const { testResults } = JSON.parse(readFileSync(reportPath, "utf8")) as {
    testResults: { name: string; assertionResults: { title: string; status: string }[] }[];
  };
  return new Map(
    testResults.flatMap(({ name: file, assertionResults }) =>
      assertionResults.map(({ title, status }) => [title, { file, status }]),
    ),
  );
}

function runSimulation(seedCount: string): string {
  return /\d+ of \d+ seeds failed/.exec(runNodeJs("test/simulation/run.ts", "--seeds", seedCount))![0];
}

cpSync(ROOT_DIRECTORY, workDirectory.path, {
  recursive: true,
  filter: (path) => !EXCLUDED_NAMES.includes(basename(path)),
});
symlinkSync(join(ROOT_DIRECTORY, "node_modules"), join(workDirectory.path, "node_modules"));
const baseline = runRaceTests(
  "test/races",
  selectedMutations.map(({ failingTest }) => RegExp.escape(failingTest)).join("|"),
);
let caughtCount = 0;
for (const mutation of selectedMutations) {
  const { rule, failingTest } = mutation;
  const baselineResult = baseline.get(failingTest);
  if (baselineResult?.status !== "passed")
    throw new Error(`"${failingTest}" does not pass on the unmodified source`);
  const textByFile = applyMutation(mutation, readOriginal);
  for (const [file, text] of textByFile) writeFileSync(join(workDirectory.path, file), text);
  const isCaught =
    runRaceTests(baselineResult.file, RegExp.escape(failingTest)).get(failingTest)?.status === "failed";
  if (isCaught) caughtCount++;
  console.log(
    `${isCaught ? "caught  " : "SURVIVED"} ${rule}${flags.seeds ? ` (${runSimulation(flags.seeds)})` : ""}`,
  );
  for (const file of textByFile.keys()) writeFileSync(join(workDirectory.path, file), readOriginal(file));
}
console.log(`${caughtCount} of ${selectedMutations.length} mutations made their test fail`);
process.exitCode = caughtCount < selectedMutations.length ? 1 : 0;
