import { setTimeout as sleep } from "node:timers/promises";
import { BenchCluster } from "../harness/bench-cluster.ts";
import { getRandomId } from "../harness/keys.ts";
import { runOpenLoop } from "../harness/load.ts";
import { formatInteger } from "../harness/report.ts";
import type { Comparison } from "./comparison.ts";
import { MODULE_PATH, page } from "./entities.ts";

const LIMIT_PER_SECOND = 900;
/** Calls per second, by router. */
const OFFERED_RATES = [2400, 250, 50];
const WARM_UP_SECONDS = 3;
const MEASURED_SECONDS = 5;

async function measureAdmittedRate(cluster: BenchCluster, routers: string[]): Promise<number> {
  const clients = await cluster.connectMany(routers.length, routers);
  let admittedCount = 0;
  const generators = clients.map((client, index) =>
    runOpenLoop(OFFERED_RATES[index]!, WARM_UP_SECONDS + MEASURED_SECONDS, () => {
      client
        .entity(page, getRandomId(1000))
        .increment(undefined, { timeoutMs: 1000 })
        .then(
          () => admittedCount++,
          () => {},
        );
    }),
  );
  await sleep(1000 * WARM_UP_SECONDS);
  const [initialCount, startedAt] = [admittedCount, performance.now()];
  await Promise.all(generators);
  return (1000 * (admittedCount - initialCount)) / (performance.now() - startedAt);
}

async function measureSharedLimit(): Promise<number> {
  await using cluster = new BenchCluster(MODULE_PATH);
  const routerFlags = ["--limit-cluster", `${LIMIT_PER_SECOND}`];
  return await measureAdmittedRate(
    cluster,
    await cluster.start({ routerCount: OFFERED_RATES.length, routerFlags }),
  );
}

/** Routers of different clusters exchange no demand, so each enforces a fixed 1/3 of the limit. */
async function measureStaticLimits(): Promise<number> {
  await using cluster = new BenchCluster(MODULE_PATH);
  const routerFlags = ["--limit-cluster", `${LIMIT_PER_SECOND / OFFERED_RATES.length}`];
  const routers = await Promise.all(
    OFFERED_RATES.map((_, index) => cluster.start({ flags: ["--cluster", `c${index}`], routerFlags })),
  );
  return await measureAdmittedRate(cluster, routers.flat());
}

export async function measureRateLimit(): Promise<Comparison[]> {
  const sharedRate = await measureSharedLimit();
  const staticRate = await measureStaticLimits();
  return [
    {
      name: `calls admitted per second, of ${OFFERED_RATES.join(" + ")} offered`,
      mitigated: formatInteger(sharedRate),
      baseline: `${formatInteger(staticRate)} (1/3 of the limit in each router)`,
      target: {
        text: `${LIMIT_PER_SECOND} ± 10%`,
        isMet: Math.abs(sharedRate / LIMIT_PER_SECOND - 1) <= 0.1,
      },
    },
  ];
}
