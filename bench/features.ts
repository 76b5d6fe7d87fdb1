/** Measures collections, indexes, transactions, tasks and workflows through each interface, and on each store. */
import { Command } from "commander";
import type { Cell, Feature } from "./features/cell.ts";
import { createCliClient, createHttpClient, createSdkClient } from "./features/clients.ts";
import { MODULE_PATH } from "./features/entities.ts";
import { FEATURES } from "./features/table.ts";
import { BenchCluster, HTTP_FLAGS } from "./harness/bench-cluster.ts";
import { runClosedLoop } from "./harness/closed-loop.ts";
import { parseFlags } from "./harness/flags.ts";
import { HttpClient } from "./harness/http-client.ts";
import { formatInteger, formatValue, printHardware, printHeader, printRow } from "./harness/report.ts";
import { startNatsStore, startPostgresStore, type StartStore } from "./harness/stores.ts";
import { runCli } from "./harness/subprocess.ts";

interface Column {
  title: string;
  interfaceName: "sdk" | "http" | "cli";
  isLarge?: true;
}

/** The columns that share a cluster. */
interface ColumnGroup {
  columns: Column[];
  nodeCount?: number;
  startStore?: StartStore;
}

const CONCURRENCY = 64;
/** During a cluster's warm-up, all features run at once. */
const WARM_UP_CONCURRENCY = 4;
const CELL_WARM_UP_SECONDS = 0.1;

const COLUMN_GROUPS: ColumnGroup[] = [
  {
    columns: [
      { title: "SDK", interfaceName: "sdk" },
      { title: "SDK, large", interfaceName: "sdk", isLarge: true },
      { title: "HTTP", interfaceName: "http" },
      { title: "HTTP, large", interfaceName: "http", isLarge: true },
      { title: "CLI, ms", interfaceName: "cli" },
    ],
  },
  { columns: [{ title: "3 nodes", interfaceName: "sdk" }], nodeCount: 3 },
  { columns: [{ title: "PostgreSQL", interfaceName: "sdk" }], startStore: startPostgresStore },
  { columns: [{ title: "3 NATS replicas", interfaceName: "sdk" }], startStore: startNatsStore },
];

const command = new Command("npm run bench -- features").option(
  "--columns <pattern>",
  "run the columns whose title matches",
  "",
);
const flags = parseFlags(
  {
    seconds: [0.7, "duration of each cell"],
    warmUp: [6, "seconds of load on each cluster before its cells, for JIT compilation"],
  },
  FEATURES,
  command,
);
const columnPattern = new RegExp(command.opts<{ columns: string }>().columns);
let cellCount = 0;

/** Starts a cluster that `resources` owns. Returns a function that measures 1 cell, in operations per second. */
async function startGroup(group: ColumnGroup, resources: AsyncDisposableStack) {
  const { storeUrl, flags: serverFlags = [] } = (await group.startStore?.(resources)) ?? {};
  const cluster = resources.use(new BenchCluster(MODULE_PATH, { storeUrl }));
  const [router] = await cluster.start({
    nodeCount: group.nodeCount ?? 1,
    flags: serverFlags,
    routerFlags: HTTP_FLAGS,
  });
  const sdk = await cluster.connect();
  // It returns when every node has its shards.
  if (group.nodeCount) await runCli("rebalance", "--router", router!);
  const clients = {
    sdk: createSdkClient(sdk),
    http: createHttpClient(resources.use(new HttpClient(cluster.routers[0]!.httpAddress!))),
    cli: createCliClient(router!),
  };
  const fixtures = new Map<string, Promise<unknown>>();
  const createFixture: Cell["createFixture"] = (name, create) => fixtures.getOrInsertComputed(name, create);
  return async (feature: Feature, column: Column, concurrency: number, seconds: number): Promise<number> => {
    await using cellResources = new AsyncDisposableStack();
    const cellNumber = ++cellCount;
    const size = feature.sizes[column.isLarge ? 1 : 0];
    const load = await feature.prepare({
      client: clients[column.interfaceName],
      sdk,
      size,
      text: "x".repeat(size),
      concurrency,
      getId: (index) => `${cellNumber}-${index}`,
      createFixture,
      resources: cellResources,
    });
    let count = 0;
    const runLoad = (duration: number) =>
      runClosedLoop(
        () => load.runOperation(count++),
        concurrency,
        duration,
        async () => load.waitForBacklog?.(count),
      );
    if (column.interfaceName !== "cli") await runLoad(CELL_WARM_UP_SECONDS);
    const { callsPerSecond } = await runLoad(seconds);
    await load.verify?.(count);
    return callsPerSecond;
  };
}

function reportFailure(description: string, error: unknown): string {
  console.error(`${description} failed:`, error);
  process.exitCode = 1;
  return "failed";
}

const rows = flags.selectedCases.map(([name, feature]) => ({ name, feature, cells: [] as string[] }));
const titles = [];
printHardware(
  `operations/s with ${CONCURRENCY} in flight, in 1 run of ${flags.seconds} s; SDK, small input, 1 node and the embedded store, unless stated`,
);
for (const group of COLUMN_GROUPS) {
  const columns = group.columns.filter(({ title }) => columnPattern.test(title));
  if (columns.length === 0) continue;
  await using resources = new AsyncDisposableStack();
  const measureCell = await startGroup(group, resources);
  for (const column of columns) {
    const isCli = column.interfaceName === "cli";
    titles.push(column.title);
    console.error(`measuring the column "${column.title}" at ${formatInteger(process.uptime())} s`);
    if (!isCli && column === columns.find(({ interfaceName }) => interfaceName === column.interfaceName))
      await Promise.all(
        rows.map(({ name, feature }) =>
          measureCell(feature, column, WARM_UP_CONCURRENCY, flags.warmUp).catch((error) =>
            reportFailure(`the warm-up of "${name}"`, error),
          ),
        ),
      );
    for (const { name, feature, cells } of rows) {
      if (isCli && feature.hasCli === false) {
        cells.push("");
        continue;
      }
      cells.push(
        await measureCell(feature, column, isCli ? 1 : CONCURRENCY, flags.seconds).then(
          (rate) => formatValue(isCli ? 1000 / rate : rate),
          (error) => reportFailure(`"${name}" in the column "${column.title}"`, error),
        ),
      );
    }
  }
}
printHeader("Feature", "Small and large input", ...titles);
for (const { name, feature, cells } of rows) {
  const [small, large, unit] = feature.sizes;
  printRow(name, `${formatInteger(small)} and ${formatInteger(large)} ${unit}`, ...cells);
}
