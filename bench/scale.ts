/** Measures each feature's cost per unit at a base size and at 10 × that size. A ratio well above 1 is superlinear. */
import { BenchCluster } from "./harness/bench-cluster.ts";
import { parseFlags } from "./harness/flags.ts";
import { measureSeconds } from "./harness/load.ts";
import { readCpuSeconds } from "./harness/process-stats.ts";
import {
  formatInteger,
  formatMedianAndRange,
  printHardware,
  printHeader,
  printRow,
} from "./harness/report.ts";
import { computeMedian } from "./harness/statistics.ts";
import { MODULE_PATH } from "./harness/workload-entities.ts";
import { CASES, type Iteration, type ScaleCase } from "./scale/cases.ts";

/** In microseconds per unit. */
interface UnitCost {
  cpu: number;
  elapsed: number;
}

const { runs, seconds, selectedCases } = parseFlags(
  { runs: [3, "runs at each size, after a warm-up"], seconds: [0.35, "minimum duration of each run"] },
  CASES,
);

/** Servers that have exited are included in this process's own CPU time. */
function readTotalCpuSeconds({ nodes, routers }: BenchCluster): number {
  const runningServers = [...nodes, ...routers].filter(({ child }) => child.exitCode === null);
  return runningServers.reduce((sum, server) => sum + readCpuSeconds(server), readCpuSeconds());
}

async function measureUnitCost(
  cluster: BenchCluster,
  { unitCount, prepare, run }: Iteration & { unitCount: number },
  minSeconds: number,
): Promise<UnitCost> {
  let elapsedSeconds = 0;
  let cpuSeconds = 0;
  let totalUnitCount = 0;
  const deadline = performance.now() + 1000 * minSeconds;
  while (performance.now() < deadline) {
    await prepare?.();
    const initialCpuSeconds = readTotalCpuSeconds(cluster);
    elapsedSeconds += await measureSeconds(run);
    cpuSeconds += readTotalCpuSeconds(cluster) - initialCpuSeconds;
    totalUnitCount += unitCount;
  }
  return { elapsed: (1e6 * elapsedSeconds) / totalUnitCount, cpu: (1e6 * cpuSeconds) / totalUnitCount };
}

async function measureAtSize(scaleCase: ScaleCase, size: number): Promise<UnitCost[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  const iteration = { unitCount: size, ...(await scaleCase.setUp(cluster, size)) };
  // Without this warm-up, JIT compilation would inflate the cost at the base size, and so lower the ratio.
  await measureUnitCost(cluster, iteration, 4 * seconds);
  const costs: UnitCost[] = [];
  while (costs.length < runs) costs.push(await measureUnitCost(cluster, iteration, seconds));
  return costs;
}

printHardware(`medians and ranges of ${runs} runs`);
console.log("Costs are per unit. CPU time is the total of the client, the router and the nodes.");
printHeader("Size", "Unit", "CPU µs", "At 10 ×", "Ratio", "Elapsed µs", "At 10 ×", "Ratio");
for (const [name, scaleCase] of selectedCases) {
  const baseCosts = await measureAtSize(scaleCase, scaleCase.baseSize);
  const largeCosts = await measureAtSize(scaleCase, 10 * scaleCase.baseSize);
  const cells = (["cpu", "elapsed"] as const).flatMap((metric) => {
    const baseValues = baseCosts.map((cost) => cost[metric]);
    const largeValues = largeCosts.map((cost) => cost[metric]);
    const ratio = computeMedian(largeValues) / computeMedian(baseValues);
    return [formatMedianAndRange(baseValues), formatMedianAndRange(largeValues), ratio.toFixed(2)];
  });
  printRow(`${formatInteger(scaleCase.baseSize)} ${name}`, scaleCase.unit, ...cells);
}
