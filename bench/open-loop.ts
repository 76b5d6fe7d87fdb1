/** Measures latency under Poisson arrivals at a fixed mean rate, which does not depend on earlier replies. */
import { BenchCluster } from "./harness/bench-cluster.ts";
import { parseFlags } from "./harness/flags.ts";
import { getRandomId } from "./harness/keys.ts";
import { runConcurrently, runOpenLoop, sampleExponential, waitUntil } from "./harness/load.ts";
import { formatInteger, measureAndPrintRow, printHardware, printHeader } from "./harness/report.ts";
import { computeMedian, computeQuantile } from "./harness/statistics.ts";
import { durableCounter, MODULE_PATH, volatileCounter } from "./harness/workload-entities.ts";

const KEY_COUNT = 10_000;
const CALL_RATES = [1000, 5000, 20_000, 40_000];

const { runs, seconds, selectedCases } = parseFlags(
  { runs: [3, "runs at each rate, after a warm-up"], seconds: [4, "duration of each run"] },
  Object.fromEntries(
    [volatileCounter, durableCounter].flatMap((counter) =>
      CALL_RATES.map((callsPerSecond) => [
        `${counter.name} at ${formatInteger(callsPerSecond)}/s`,
        { counter, callsPerSecond },
      ]),
    ),
  ),
);

/** Returns the p50, p99 and p99.9 latency, and the generator's median lag. Rejects if any call fails. */
async function measureLatency(callsPerSecond: number, sendCall: () => Promise<unknown>): Promise<number[]> {
  const lagsMs: number[] = [];
  const latenciesMs: number[] = [];
  const errors: unknown[] = [];
  const startCall = (_index: number, scheduledAt: number) => {
    lagsMs.push(performance.now() - scheduledAt);
    sendCall().then(
      () => latenciesMs.push(performance.now() - scheduledAt),
      (error: unknown) => errors.push(error),
    );
  };
  await runOpenLoop(callsPerSecond, seconds, startCall, sampleExponential);
  await waitUntil("every call has finished", () => latenciesMs.length + errors.length === lagsMs.length);
  if (errors.length > 0)
    throw new Error(`${errors.length} of ${lagsMs.length} calls failed`, { cause: errors[0] });
  return [
    ...[0.5, 0.99, 0.999].map((quantile) => computeQuantile(latenciesMs, quantile)),
    computeMedian(lagsMs),
  ];
}

printHardware(
  `Poisson arrivals over ${formatInteger(KEY_COUNT)} keys; medians and ranges of ${runs} runs of ${seconds} s`,
);
console.log(
  "Latency is measured from a call's scheduled time, so it includes the lag of the generator's 1 ms timer.",
);
printHeader("Workload", "p50 ms", "p99 ms", "p99.9 ms", "Generator lag, p50 ms");
await using cluster = new BenchCluster(MODULE_PATH);
await cluster.start();
const client = await cluster.connect();
for (const [name, { counter, callsPerSecond }] of selectedCases) {
  const incrementCounter = (id: string) => client.entity(counter, id).add(1);
  await runConcurrently(5 * KEY_COUNT, (index) => incrementCounter(String(index % KEY_COUNT)));
  await measureAndPrintRow(name, runs, () =>
    measureLatency(callsPerSecond, () => incrementCounter(getRandomId(KEY_COUNT))),
  );
}
