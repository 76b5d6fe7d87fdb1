/** Usage: npm run bench -- [NAME] [FLAGS]. Runs bench/NAME.ts; the default is "calls". Build first. */
const BENCHMARK_NAMES = [
  "calls",
  "collections",
  "indexes",
  "backfill",
  "compare",
  "application",
  "failover",
  "herd",
  "hotspots",
  "planner",
  "interfaces",
  "features",
  "scale",
  "open-loop",
  "memory",
  "dedup-keys",
  "slow-readers",
  "soak",
  "workflow-scale",
];

const hasName = process.argv[2] !== undefined && !process.argv[2].startsWith("-");
const [name] = hasName ? process.argv.splice(2, 1) : BENCHMARK_NAMES;
if (!BENCHMARK_NAMES.includes(name!))
  throw new Error(`unknown benchmark "${name}"; expected one of ${BENCHMARK_NAMES.join(", ")}`);
await import(`./${name}.ts`);
