import { setTimeout as sleep } from "node:timers/promises";
import { BenchCluster } from "../harness/bench-cluster.ts";
import { measureSeconds, runConcurrently, waitUntil } from "../harness/load.ts";
import { formatInteger, type Measurement } from "../harness/report.ts";
import { computeQuantile } from "../harness/statistics.ts";
import { activeReminder, MODULE_PATH, nodeProbe, passivatedReminder, REMINDER_IDLE_MS } from "./entities.ts";

const DAY_MS = 86_400_000;
/** Overdue timers, spread over the ring. When all have fired, a new node has scanned the whole pending-work index. */
const SENTINEL_COUNT = 500;
const TIMERS_PER_SECOND = 50;
const PASSIVATION_DELAY_MS = REMINDER_IDLE_MS + 2000;

const formatMebibytes = (bytes: number) => `${formatInteger(bytes / 2 ** 20)} MiB`;

/** Uses 1 node, and 1 entity per timer. */
export async function measurePendingTimers(timerCount: number): Promise<Measurement[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start();
  const client = await cluster.connect();
  const probe = client.entity(nodeProbe, "probe");
  const emptyUsage = await probe.getMemoryUsage();
  const scheduleSeconds = await measureSeconds(() =>
    runConcurrently(timerCount, (index) =>
      client.entity(passivatedReminder, `r${index}`).setTimer(Date.now() + DAY_MS + index),
    ),
  );
  await sleep(PASSIVATION_DELAY_MS);
  const passivatedUsage = await probe.getMemoryUsage();

  await runConcurrently(SENTINEL_COUNT, (index) =>
    client.entity(passivatedReminder, `sentinel-${index}`).runSentinel(),
  );
  const stopSeconds = await measureSeconds(() => cluster.nodes[0]!.stop());
  await sleep(1000);
  const restartSeconds = await measureSeconds(async () => {
    await cluster.start({ routerCount: 0 });
    await waitUntil(
      "every overdue timer has fired",
      async () => (await probe.getStats()).firedSentinelCount >= SENTINEL_COUNT,
    );
  });
  const { maxEventLoopDelayMs } = await probe.getStats();
  const restartedUsage = await probe.getMemoryUsage();
  const formatHeapPerTimer = ({ heapUsed }: NodeJS.MemoryUsage) =>
    `${formatInteger((heapUsed - emptyUsage.heapUsed) / timerCount)} B`;
  return [
    {
      name: `Scheduling ${formatInteger(timerCount)} timers on 1 node`,
      value: `${scheduleSeconds.toFixed(1)} s, ${formatInteger(timerCount / scheduleSeconds)}/s`,
    },
    { name: "Heap per timer, after passivation", value: formatHeapPerTimer(passivatedUsage) },
    { name: "Stopping the node", value: `${stopSeconds.toFixed(1)} s` },
    { name: "From restart until the index is scanned", value: `${restartSeconds.toFixed(1)} s` },
    { name: "Longest event loop delay during the scan", value: `${formatInteger(maxEventLoopDelayMs)} ms` },
    { name: "Heap per timer, after the restart", value: formatHeapPerTimer(restartedUsage) },
    {
      name: "Resident memory, empty / restarted",
      value: `${formatMebibytes(emptyUsage.rss)} / ${formatMebibytes(restartedUsage.rss)}`,
    },
  ];
}

/** Measures the time from a timer's due time until its handler starts, on 3 otherwise idle nodes. */
export async function measureTimerLateness(seconds: number): Promise<Measurement[]> {
  await using cluster = new BenchCluster(MODULE_PATH);
  await cluster.start({ nodeCount: 3 });
  const client = await cluster.connect();
  const timerCount = seconds * TIMERS_PER_SECOND;
  const measurements: Measurement[] = [];
  for (const [label, definition] of Object.entries({
    "in memory": activeReminder,
    passivated: passivatedReminder,
  })) {
    const reminders = Array.from({ length: timerCount }, (_, index) =>
      client.entity(definition, `r${index}`),
    );
    const firstDueAt = Date.now() + 2 * PASSIVATION_DELAY_MS;
    await runConcurrently(timerCount, (index) =>
      reminders[index]!.setTimer(firstDueAt + (1000 * index) / TIMERS_PER_SECOND),
    );
    if (Date.now() > firstDueAt - PASSIVATION_DELAY_MS)
      throw new Error(
        `scheduling ${timerCount} timers took over ${PASSIVATION_DELAY_MS} ms; the machine is too busy`,
      );
    await sleep(firstDueAt + 1000 * (seconds + 1) - Date.now());
    const latenessMs = await Promise.all(
      reminders.map(async (reminder) => (await reminder.getLatenessMs()) ?? Infinity),
    );
    measurements.push({
      name: `Lateness of ${formatInteger(timerCount)} timers, ${label}: p50 / p99 (target: 50 ms)`,
      value: `${computeQuantile(latenessMs, 0.5)} / ${computeQuantile(latenessMs, 0.99)} ms`,
    });
  }
  return measurements;
}
