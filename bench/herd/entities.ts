import { setTimeout as sleep } from "node:timers/promises";
import { defineCache, defineEntity } from "shardling";

export const MODULE_PATH = import.meta.filename;
export const PRICE_TTL_MS = 6000;
export const SCORE_TTL_MS = 100;
export const HANDLER_MS = 2;

/** The cache key is the URL of an origin server that the benchmark runs, and that counts its requests. */
const load = async (url: string) => Number(await (await fetch(url)).text());
export const priceCache = defineCache({ name: "price", ttlMs: PRICE_TTL_MS, load });
export const stalePriceCache = defineCache({
  name: "stale-price",
  ttlMs: PRICE_TTL_MS,
  staleMs: 60_000,
  load,
});

/** Per process. */
let queryCount = 0;
const viewTimes: number[] = [];

/** Both queries return the number of queries that the node has run. */
export const score = defineEntity({
  name: "score",
  initial: () => 0,
  queries: {
    readCached: { cache: { ttlMs: SCORE_TTL_MS }, run: () => ++queryCount },
    readUncached: () => ++queryCount,
  },
});

export const page = defineEntity({
  name: "page",
  durable: false,
  initial: () => 0,
  commands: {
    recordView: () => void viewTimes.push(Date.now()),
    increment: (ctx) => ++ctx.state,
    awaitTimer: () => sleep(HANDLER_MS),
    spinCpu() {
      for (const deadline = performance.now() + HANDLER_MS; performance.now() < deadline;);
    },
  },
  queries: {
    takeViewTimes: () => viewTimes.splice(0),
    /** The node runs with --expose-gc. */
    getHeapBytes() {
      gc!();
      return process.memoryUsage().heapUsed;
    },
  },
});
