import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { BenchCluster } from "../harness/bench-cluster.ts";
import { runOpenLoop } from "../harness/load.ts";
import { formatInteger } from "../harness/report.ts";
import type { Comparison } from "./comparison.ts";
import { MODULE_PATH, PRICE_TTL_MS, priceCache, stalePriceCache } from "./entities.ts";

const READ_COUNT = 100_000;
const CLIENT_COUNT = 10;
const LOAD_MS = 200;
const DURATION_SECONDS = 4;

type ReadValue = () => Promise<number>;

/** The slow data source behind the caches. */
class Origin {
  loadCount = 0;
  private readonly loadedAtByValue = new Map<number, number>();

  /** Each load returns a new value. */
  async loadValue(): Promise<number> {
    const value = ++this.loadCount;
    await sleep(LOAD_MS);
    this.loadedAtByValue.set(value, performance.now());
    return value;
  }

  /** Whether a read that started at `startedAt` waited more than `LOAD_MS / 2` for `value` to load. */
  didBlockRead(value: number, startedAt: number): boolean {
    return this.loadedAtByValue.get(value)! - startedAt > LOAD_MS / 2;
  }
}

/** The baseline: a cache-aside reader without request coalescing. */
function createCacheAsideReader(origin: Origin): ReadValue {
  let entry = { value: 0, expiresAt: 0 };
  return async () => {
    const now = performance.now();
    if (now >= entry.expiresAt) entry = { value: await origin.loadValue(), expiresAt: now + PRICE_TTL_MS };
    return entry.value;
  };
}

/** Fills the cache, and then reads it during an interval that is centered on its expiry. */
async function readAcrossExpiry(origin: Origin, readers: ReadValue[]) {
  await Promise.all(readers.map((readValue) => readValue()));
  await sleep(PRICE_TTL_MS - LOAD_MS - (1000 * DURATION_SECONDS) / 2);
  const initialLoadCount = origin.loadCount;
  const reads: Promise<unknown>[] = [];
  let blockedCount = 0;
  await runOpenLoop(READ_COUNT / DURATION_SECONDS, DURATION_SECONDS, (index) => {
    const startedAt = performance.now();
    reads.push(
      readers[index % CLIENT_COUNT]!().then(
        (value) => origin.didBlockRead(value, startedAt) && blockedCount++,
      ),
    );
  });
  await Promise.all(reads);
  return { loadCount: origin.loadCount - initialLoadCount, blockedCount };
}

export async function measureCacheExpiry(): Promise<Comparison[]> {
  const origin = new Origin();
  await using server = createServer(
    (_, response) => void origin.loadValue().then((value) => response.end(`${value}`)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start({ nodeCount: 2, routerCount: 2 });
  const clients = await cluster.connectMany(CLIENT_COUNT);
  const createReaders = (cache: typeof priceCache | typeof stalePriceCache) =>
    clients.map((client) => () => client.entity(cache, url).get());
  const coalesced = await readAcrossExpiry(origin, createReaders(priceCache));
  const stale = await readAcrossExpiry(origin, createReaders(stalePriceCache));
  const cacheAside = await readAcrossExpiry(
    origin,
    clients.map(() => createCacheAsideReader(origin)),
  );
  return [
    {
      name: `loads for ${formatInteger(READ_COUNT)} reads across an expiry`,
      mitigated: `${coalesced.loadCount}; with staleMs, ${stale.loadCount}`,
      baseline: `${formatInteger(cacheAside.loadCount)} (cache-aside)`,
      target: { text: "1", isMet: coalesced.loadCount === 1 && stale.loadCount === 1 },
    },
    {
      name: `reads that waited over ${LOAD_MS / 2} ms for the load`,
      mitigated: `${formatInteger(coalesced.blockedCount)}; with staleMs, ${formatInteger(stale.blockedCount)}`,
      baseline: formatInteger(cacheAside.blockedCount),
      target: { text: "0 with staleMs", isMet: stale.blockedCount === 0 },
    },
  ];
}
