/** Measures what 1 client with many large replies costs the servers' memory and the other clients' latency. */
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import type { Server } from "../examples/local-cluster.ts";
import {
  BLOB_MODULE_PATH,
  type BulkClientOptions,
  openWatcher,
  readMetric,
  sendUnreadGrpcCalls,
  sendUnreadHttpCalls,
  startBulkClient,
} from "./slow-readers/clients.ts";
import { blob } from "./slow-readers/blob.ts";
import { BenchCluster, HTTP_FLAGS } from "./harness/bench-cluster.ts";
import { parsePositiveNumber } from "./harness/flags.ts";
import { HEAP_STATS_EXEC_ARGS, readHeapBytes } from "./harness/process-stats.ts";
import {
  formatInteger,
  formatTarget,
  formatValue,
  printHardware,
  printHeader,
  printRow,
} from "./harness/report.ts";
import { computeQuantile } from "./harness/statistics.ts";

const TARGET_LATENCY_MS = 250;
const PAUSE_MS = 4000;

const flags = new Command("npm run bench -- slow-readers")
  .option("--calls <number>", "replies of 400 KB that the client requests", parsePositiveNumber, 4000)
  .option("--watchers <number>", "HTTP watchers that stop reading", parsePositiveNumber, 400)
  .option("--heap-mb <number>", "the heap limit of the router and the node", parsePositiveNumber, 256)
  .option("--sdk <file>", "the dist/client/index.js of another release, for the client with large replies")
  .option("--only <pattern>", "run the scenarios that match", "")
  .parse()
  .opts<Record<"calls" | "watchers" | "heapMb", number> & { sdk?: string; only: string }>();

interface Scenario {
  router: Server;
  resources: AsyncDisposableStack;
  increment(id: string): Promise<unknown>;
}

const runBulkClient =
  (options: Partial<BulkClientOptions>) =>
  async ({ router, resources }: Scenario) => {
    const client = resources.use(
      await startBulkClient({
        router: router.address,
        callCount: flags.calls,
        sdkPath: flags.sdk,
        ...options,
      }),
    );
    const exitCode = await (options.shouldPause ? sleep(PAUSE_MS, 0) : client.exitCode);
    if (exitCode !== 0) throw new Error(`the client exited with code ${exitCode}`);
  };

const runWatchers = (entityCount: number) => async (scenario: Scenario) => {
  const ids = Array.from({ length: entityCount }, (_, index) => `watched-${index}`);
  const responses = await Promise.all(
    Array.from({ length: flags.watchers }, (_, index) =>
      openWatcher(scenario.router.httpAddress!, ids[index % entityCount]!),
    ),
  );
  scenario.resources.defer(() => responses.forEach((response) => response.destroy()));
  // Enough values to fill the kernel's socket buffers.
  for (let round = 0; round < 12; round++)
    await Promise.all([...ids.map((id) => scenario.increment(id)), sleep(500)]);
};

const scenariosByName: Record<string, (scenario: Scenario) => Promise<void>> = {
  "client reads on": runBulkClient({}),
  "client reads on, after small replies": runBulkClient({ isEstimateStale: true }),
  "direct client reads on": runBulkClient({ direct: true }),
  "client paused": runBulkClient({ shouldPause: true }),
  "client paused, after small replies": runBulkClient({ shouldPause: true, isEstimateStale: true }),
  "direct client paused": runBulkClient({ shouldPause: true, direct: true }),
  "HTTP watchers of 1 entity": runWatchers(1),
  "HTTP watchers of 1 entity each": runWatchers(flags.watchers),
  "HTTP calls unread": ({ router, resources }) =>
    sleep(PAUSE_MS, void resources.use(sendUnreadHttpCalls(router.httpAddress!, flags.calls))),
  "unary gRPC calls unread": ({ router, resources }) =>
    sleep(PAUSE_MS, void resources.use(sendUnreadGrpcCalls(router.address, flags.calls))),
};

printHardware(
  `${formatInteger(flags.calls)} calls or ${flags.watchers} watchers, heaps of ${flags.heapMb} MB`,
);
printHeader(
  "Scenario",
  "Seconds",
  "Small call p50 ms",
  "Max ms",
  "Target",
  "Router MB",
  "Node MB",
  "Discarded",
  "Disconnected",
);
for (const [name, runScenario] of Object.entries(scenariosByName)) {
  if (!new RegExp(flags.only).test(name)) continue;
  await using resources = new AsyncDisposableStack();
  const getExecArgs = () => [...HEAP_STATS_EXEC_ARGS, `--max-old-space-size=${flags.heapMb}`];
  const cluster = resources.use(new BenchCluster(BLOB_MODULE_PATH, { getExecArgs }));
  await cluster.start({ flags: HTTP_FLAGS });
  const [router, node] = [cluster.routers[0]!, cluster.nodes[0]!];
  const client = await cluster.connect();
  const increment = (id: string) => client.entity(blob, id).increment();
  await increment("probe");

  const latenciesMs: number[] = [];
  const startedAt = performance.now();
  const scenario = runScenario({ router, resources, increment }).then(() => true);
  do {
    const sentAt = performance.now();
    await increment("probe");
    latenciesMs.push(performance.now() - sentAt);
  } while (!(await Promise.race([scenario, sleep(10, false)])));

  const maxMs = Math.max(...latenciesMs);
  const sumMetric = async (suffix: string) =>
    (await readMetric(router.httpAddress!, `router_${suffix}`)) +
    (await readMetric(node.httpAddress!, `node_${suffix}`));
  printRow(
    name,
    formatValue((performance.now() - startedAt) / 1000),
    formatValue(computeQuantile(Float64Array.from(latenciesMs), 0.5)),
    formatValue(maxMs),
    name.includes("reads on")
      ? formatTarget({ text: `< ${TARGET_LATENCY_MS}`, isMet: maxMs < TARGET_LATENCY_MS })
      : "",
    formatInteger((await readHeapBytes(router)) / 2 ** 20),
    formatInteger((await readHeapBytes(node)) / 2 ** 20),
    formatInteger(await sumMetric("replies_discarded_total")),
    formatInteger(await sumMetric("slow_readers_disconnected_total")),
  );
}
