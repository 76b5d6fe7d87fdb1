import { setTimeout as sleep } from "node:timers/promises";
import { type Client, connect } from "shardling/client";
import { BenchCluster } from "../harness/bench-cluster.ts";
import { getRandomId } from "../harness/keys.ts";
import { runOpenLoop } from "../harness/load.ts";
import type { Comparison } from "./comparison.ts";
import { MODULE_PATH, page } from "./entities.ts";

const CLIENT_COUNT = 200;
const CALLS_PER_SECOND = 1000;
const WARM_UP_SECONDS = 3;
const OUTAGE_SECONDS = 10;
const RECONNECT_INTERVAL_MS = 1000;

interface Sender {
  sendCall(): Promise<unknown>;
  close(): Promise<unknown>;
}

type CreateSender = (client: Client, router: string) => Sender;

const recordView = (client: Client, timeoutMs?: number) =>
  client.entity(page, getRandomId(10_000)).recordView(undefined, timeoutMs ? { timeoutMs } : {});

const createDefaultSender: CreateSender = (client) => ({
  sendCall: () => recordView(client),
  close: () => client.close(),
});

/** The baseline: after a failed call it reconnects at a fixed interval, and then sends its whole backlog at once. */
const createFlushingSender: CreateSender = (initialClient, router) => {
  let connection = Promise.resolve(initialClient);
  const reconnect = (): Promise<Client> =>
    connect({ routers: [router], connectTimeoutMs: RECONNECT_INTERVAL_MS }).catch(reconnect);
  const sendCall = async (): Promise<unknown> => {
    const usedConnection = connection;
    const client = await usedConnection;
    return recordView(client, client === initialClient ? 3 * RECONNECT_INTERVAL_MS : undefined).catch(
      (error: unknown) => {
        if (client !== initialClient) throw error;
        if (connection === usedConnection) connection = initialClient.close().then(reconnect);
        return sendCall();
      },
    );
  };
  return { sendCall, close: async () => (await connection).close() };
};

/** Returns the largest number of `sortedTimes` in any window of 1,000 ms. */
function getPeakPerSecond(sortedTimes: readonly number[]): number {
  let peakCount = 0;
  let windowStartIndex = 0;
  for (const [index, time] of sortedTimes.entries()) {
    while (sortedTimes[windowStartIndex]! <= time - 1000) windowStartIndex++;
    peakCount = Math.max(peakCount, index - windowStartIndex + 1);
  }
  return peakCount;
}

/** Kills the router, restarts it at the same address, and measures the peak arrival rate at the node. */
async function runOutage(createSender: CreateSender, recoverySeconds: number) {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start();
  const router = cluster.routers[0]!;
  const senders = (await cluster.connectMany(CLIENT_COUNT)).map((client) =>
    createSender(client, router.address),
  );
  await Promise.all(senders.map((sender) => sender.sendCall()));
  const calls: Promise<unknown>[] = [];
  const errors: unknown[] = [];
  const traffic = runOpenLoop(CALLS_PER_SECOND, WARM_UP_SECONDS + OUTAGE_SECONDS + recoverySeconds, (index) =>
    calls.push(senders[index % CLIENT_COUNT]!.sendCall().catch((error: unknown) => errors.push(error))),
  );
  await sleep(1000 * WARM_UP_SECONDS);
  await router.stop("SIGKILL");
  const killedAt = Date.now();
  await sleep(1000 * OUTAGE_SECONDS);
  await cluster.start({ nodeCount: 0, routerFlags: ["--name", "router-1", "--listen", router.address] });
  await traffic;
  await Promise.all(calls);
  await Promise.all(senders.map((sender) => sender.close()));
  const observer = await cluster.connect({ routers: [router.address] });
  const viewTimes = await observer.entity(page, "any").takeViewTimes();
  const peakRatio = getPeakPerSecond(viewTimes.filter((time) => time > killedAt)) / CALLS_PER_SECOND;
  if (errors.length > 0) console.error(`first error: ${String(errors[0])}`);
  return {
    peakRatio,
    errorCount: errors.length,
    text: `${peakRatio.toFixed(2)}x, ${errors.length} calls failed`,
  };
}

export async function measureOutageRecovery(): Promise<Comparison[]> {
  const throttled = await runOutage(createDefaultSender, 12);
  const flushed = await runOutage(createFlushingSender, 5);
  return [
    {
      name: `peak rate after a ${OUTAGE_SECONDS} s outage, relative to the steady rate`,
      mitigated: throttled.text,
      baseline: `${flushed.text} (backlogs flushed)`,
      target: { text: "under 2x", isMet: throttled.peakRatio < 2 && throttled.errorCount === 0 },
    },
  ];
}
