/** Measures the same calls through each interface, the start-up time of the CLI and SDK, and the CLI's bulk commands. */
import { prepareBackup } from "./harness/backups.ts";
import { BenchCluster } from "./harness/bench-cluster.ts";
import { parseFlags } from "./harness/flags.ts";
import { measureSeconds } from "./harness/load.ts";
import { formatInteger, measureAndPrintRow, printHardware, printHeader } from "./harness/report.ts";
import { runCli, runNodeJs } from "./harness/subprocess.ts";
import { MODULE_PATH } from "./harness/workload-entities.ts";
import { measureInterface } from "./interfaces/calls.ts";
import {
  createCliClient,
  createHttpClient,
  createSdkClient,
  createUnaryGrpcClient,
} from "./interfaces/clients.ts";
import { measureKeysCommand } from "./interfaces/keys-command.ts";

const INTERFACES = {
  SDK: { createClient: createSdkClient, concurrency: 64 },
  "unary gRPC": { createClient: createUnaryGrpcClient, concurrency: 64 },
  HTTP: { createClient: createHttpClient, concurrency: 64 },
  CLI: { createClient: createCliClient, concurrency: 1 },
};
/** A start-up is short and has high variance, so it is repeated more often. */
const STARTS_PER_RUN = 3;
const BACKUP_SIZES = [
  { entityCount: 100_000, stateBytes: 100 },
  { entityCount: 400, stateBytes: 256_000 },
];

async function measureStartUp(): Promise<void> {
  await using cluster = new BenchCluster(MODULE_PATH);
  const [router] = await cluster.start();
  const evaluateModule = (code: string) => runNodeJs("--input-type=module", "--eval", code);
  const programs = {
    "Node.js alone": () => evaluateModule(""),
    '`import "shardling"`': () => evaluateModule('import "shardling"'),
    '`import "shardling/client"`': () => evaluateModule('import "shardling/client"'),
    "`shardling --help`": () => runCli("--help"),
    "`shardling status`": () => runCli("status", "--router", router!),
    "`shardling call`": () => runCli("call", "durable", "one", "add", "1", "--router", router!),
    "`shardling inspect`": () => runCli("inspect", "durable", "one", "--router", router!),
    "`shardling pending`": () => runCli("pending", "--router", router!),
  };
  printHeader("Program", "From start to exit, ms");
  for (const [name, runProgram] of Object.entries(programs))
    await measureAndPrintRow(name, STARTS_PER_RUN * runs, async () => [
      1000 * (await measureSeconds(runProgram)),
    ]);
}

async function measureStoreCommands(): Promise<void> {
  printHeader("Command, including its start-up", "Entities/s", "MB/s");
  for (const { entityCount, stateBytes } of BACKUP_SIZES) {
    await using cluster = new BenchCluster(MODULE_PATH);
    const backup = await prepareBackup(cluster, entityCount, stateBytes);
    for (const command of ["export", "verify", "import"] as const) {
      const title = `${command} ${formatInteger(entityCount)} entities of ${formatInteger(stateBytes)} B`;
      await measureAndPrintRow(title, runs, async () => {
        const elapsedSeconds = await measureSeconds(backup[command]);
        return [entityCount / elapsedSeconds, backup.sizeBytes / 1e6 / elapsedSeconds];
      });
    }
  }
}

const cases: Record<string, () => Promise<void>> = {};
for (const [label, options] of Object.entries(INTERFACES)) {
  for (const hasTls of [false, true]) {
    const name = hasTls ? `${label} with TLS` : label;
    cases[name] = () => measureInterface({ ...options, name, hasTls }, runs, seconds);
  }
}
cases["start-up"] = measureStartUp;
cases["export, verify and import"] = measureStoreCommands;
cases["shard keys"] = () => measureKeysCommand(runs);

const { runs, seconds, selectedCases } = parseFlags(
  { runs: [3, "runs of each row"], seconds: [0.7, "duration of each run of calls"] },
  cases,
);
printHardware(`1 router and 1 node; medians and ranges of ${runs} runs`);
for (const [, runCase] of selectedCases) await runCase();
