/** `npm run chaos`: injects faults into real processes under load, then checks everything that the clients observed. */
import { randomInt } from "node:crypto";
import { appendFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { Command } from "commander";
import { createNumberFlag } from "../../cli/flags.ts";
import { getErrorMessage } from "../../core/errors.ts";
import { CLI } from "../../examples/local-cluster.ts";
import { EVICTION_LOG_PATTERN, ProcessCluster, type StoreKind } from "../harness/process-cluster.ts";
import { OccurrenceCounts } from "../support/occurrence-counts.ts";
import { SeededRandom } from "../support/seeded-random.ts";
import { canMountDisk, mountSmallDisk } from "../support/small-disk.ts";
import { runNodeJs } from "../support/subprocess.ts";
import { BankWorkload } from "./bank-workload.ts";
import { CatalogWorkload } from "./catalog-workload.ts";
import { ClientPool } from "./client-pool.ts";
import { DirectoryWorkload } from "./directory-workload.ts";
import { EXECUTION_LOG_VARIABLE } from "./execution-log.ts";
import { FaultScheduler } from "./fault-scheduler.ts";
import { createFaults, createFullRestartFault, createRollingUpgradeFault } from "./faults.ts";
import { LedgerWorkload } from "./ledger-workload.ts";
import { createStoreOption, runOnEachStore } from "./store-selection.ts";
import { TransactionWorkload } from "./transaction-workload.ts";
import { WorkflowWorkload } from "./workflow-workload.ts";
import { runOpenLoop, type Workload } from "./workload.ts";

/** The image is sparse, so it takes only the space that the store writes. */
const DISK_SIZE_MB = 4096;
const EXPECTED_EVICTION = "after a fault on the node";
const UNEXPECTED_EVICTION = "with no fault on the node";

const { minutes, store, seed, loadFactor } = new Command("chaos")
  .addOption(createNumberFlag("--minutes <n>", "how long to inject faults, for each store").default(2))
  .addOption(createStoreOption("postgres"))
  .addOption(
    createNumberFlag("--seed <k>", "fixes the order and duration of the faults").default(
      randomInt(1, 1e6),
      "random",
    ),
  )
  .addOption(
    createNumberFlag("--load-factor <x>", "scales the call rate and the number of accounts").default(1),
  )
  .parse()
  .opts<{ minutes: number; store: StoreKind | "both"; seed: number; loadFactor: number }>();

/** Faults and the final restart can take most of a short run, so its ratio depends on the machine's speed. */
const minReplyRatio = minutes < 2 ? 0 : 0.5;

const printReport = (topic: string, line: string) => console.log(`  ${topic.padEnd(10)} ${line}`);

/** Returns the violations. */
async function runWorkloads(
  cluster: ProcessCluster,
  scheduler: FaultScheduler,
  onCallError: (description: string) => void,
): Promise<string[]> {
  const routerAddresses = cluster.routers.map(({ address }) => address);
  await using clients = await ClientPool.connect(routerAddresses, onCallError);
  const random = new SeededRandom(-seed);
  const workloads: Workload[] = [
    new LedgerWorkload(clients, random, loadFactor),
    await BankWorkload.create(clients, random, loadFactor),
    new CatalogWorkload(clients, random, loadFactor),
    new DirectoryWorkload(clients, random, loadFactor),
    new TransactionWorkload(clients, random, loadFactor),
    new WorkflowWorkload(clients, random, loadFactor),
  ];
  const loadController = new AbortController();
  const eventLoopDelay = monitorEventLoopDelay();
  eventLoopDelay.enable();
  const load = Promise.all(workloads.map((workload) => runOpenLoop(workload, loadController.signal)));
  const faults = createFaults(cluster);
  // It restarts every node in turn, which would take all of a shorter run.
  if (minutes >= 1) faults.push(createRollingUpgradeFault(cluster));
  await scheduler.runFaults(faults, createFullRestartFault(cluster), minutes * 60_000);
  loadController.abort();
  const operationCounts = await load;
  eventLoopDelay.disable();
  printReport(
    "harness",
    `maximum event loop delay ${Math.round(eventLoopDelay.max / 1e6)} ms (delays every proxy)`,
  );
  printReport("faults", String(scheduler.completedCounts));
  printReport(
    "errors",
    `${String(clients.errorCounts)}; maximum latency ${Math.round(clients.maxLatencyMs)} ms`,
  );

  const violations = scheduler.listViolations();
  await cluster.waitUntilStable().catch((error: unknown) => violations.push(getErrorMessage(error)));
  for (const [index, workload] of workloads.entries()) {
    const { startedCount, replyCount } = operationCounts[index]!;
    const summary = `${replyCount} of ${startedCount} operations got a reply`;
    printReport(workload.name, summary);
    if (replyCount <= minReplyRatio * startedCount)
      violations.push(`${workload.name}: ${summary}, expected over ${100 * minReplyRatio}%`);
    violations.push(...(await workload.verifyState((line) => printReport(workload.name, line))));
  }
  const { code, stdout, stderr } = await runNodeJs([CLI, "verify", ...cluster.getStoreFlags()]);
  printReport("verify", (stdout + stderr).trim().split("\n").at(-1)!);
  if (code !== 0) violations.push(`verify exited with ${code}: ${stdout}${stderr}`);
  return [...violations, ...clients.violations.values()];
}

/** Returns true if there was no violation. */
async function runChaos(storeKind: StoreKind): Promise<boolean> {
  const logDirectory = mkdtempSync(join(tmpdir(), "shardling-chaos-"));
  const logPath = join(logDirectory, "log");
  console.log(
    `${storeKind} store, seed ${seed}, ${minutes} min; log: ${logPath} (deleted after a clean run)`,
  );
  // The checker's explanations use the same clock.
  const writeLog = (line: string) => appendFileSync(logPath, `${Math.round(performance.now())} ms ${line}\n`);
  process.env[EXECUTION_LOG_VARIABLE] = join(logDirectory, "executions");
  const scheduler = new FaultScheduler(new SeededRandom(seed), (line) => writeLog(`FAULT ${line}`));
  const evictionCounts = new OccurrenceCounts();
  const quarantineLines: string[] = [];
  const disk = canMountDisk ? mountSmallDisk(DISK_SIZE_MB) : undefined;
  if (!disk) printReport("omitted", '"fill disk", because mounting a disk image needs root on Linux');
  const cluster = await ProcessCluster.start({
    disk,
    store: storeKind,
    modulePath: join(import.meta.dirname, "hosted-module.js"),
    nodeCount: 3,
    routerCount: 2,
    proxied: true,
    onLog({ name }, line) {
      writeLog(`${name} ${line}`);
      if (line.includes("is quarantined on its entity"))
        quarantineLines.push(`${name} attributed a fault to a handler: ${line}`);
      if (!EVICTION_LOG_PATTERN.test(line)) return;
      const { node } = JSON.parse(line) as { node: string };
      const cause = scheduler.hadRecentFault(node) ? EXPECTED_EVICTION : UNEXPECTED_EVICTION;
      writeLog(`EVICTION ${cause}: ${node}`);
      evictionCounts.increment(cause);
    },
  });
  let hasCallErrors = false;
  const violations = await runWorkloads(cluster, scheduler, (description) => {
    hasCallErrors = true;
    writeLog(`ERROR ${description}`);
  }).finally(() => cluster.stop());
  disk?.remove();
  violations.push(...cluster.unexpectedExits, ...quarantineLines);
  printReport("evictions", String(evictionCounts));
  for (const violation of violations) printReport("violation", violation);
  printReport("result", violations.length === 0 ? "passed" : "FAILED");
  const isCleanRun = violations.length === 0 && !evictionCounts.has(UNEXPECTED_EVICTION) && !hasCallErrors;
  if (isCleanRun) rmSync(logDirectory, { recursive: true });
  return violations.length === 0;
}

await runOnEachStore(store, runChaos);
