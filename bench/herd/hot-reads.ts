import { BenchCluster } from "../harness/bench-cluster.ts";
import { measureSeconds } from "../harness/load.ts";
import { formatInteger } from "../harness/report.ts";
import type { Comparison } from "./comparison.ts";
import { MODULE_PATH, score, SCORE_TTL_MS } from "./entities.ts";

const READ_COUNT = 1_000_000;
const ROUTER_COUNT = 2;
const CLIENT_COUNT = 10;
const CONCURRENCY_PER_CLIENT = 100;
/** With jitter, a value is cached for at least this fraction of its TTL. */
const MIN_TTL_FRACTION = 0.9;

export async function measureHotReads(): Promise<Comparison[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start({ routerCount: ROUTER_COUNT });
  const clients = await cluster.connectMany(CLIENT_COUNT);
  const readNodeQueryCount = () => clients[0]!.entity(score, "final").readUncached();
  const runReads = async (query: "readCached" | "readUncached") => {
    const initialQueryCount = await readNodeQueryCount();
    let remainingCount = READ_COUNT;
    const runReader = async (_: unknown, index: number) => {
      const entity = clients[index % CLIENT_COUNT]!.entity(score, "final");
      while (remainingCount-- > 0) await entity[query]();
    };
    const seconds = await measureSeconds(() =>
      Promise.all(Array.from({ length: CLIENT_COUNT * CONCURRENCY_PER_CLIENT }, runReader)),
    );
    const queryCount = (await readNodeQueryCount()) - initialQueryCount - 1;
    return { queryCount, seconds, text: `${formatInteger(queryCount)} in ${seconds.toFixed(1)} s` };
  };
  const cached = await runReads("readCached");
  const uncached = await runReads("readUncached");
  const maxQueryCount = ROUTER_COUNT * Math.ceil((1000 * cached.seconds) / (MIN_TTL_FRACTION * SCORE_TTL_MS));
  return [
    {
      name: `queries on the node for ${formatInteger(READ_COUNT)} reads, TTL ${SCORE_TTL_MS} ms`,
      mitigated: cached.text,
      baseline: `${uncached.text} (no cache)`,
      target: { text: `at most ${maxQueryCount}`, isMet: cached.queryCount <= maxQueryCount },
    },
  ];
}
