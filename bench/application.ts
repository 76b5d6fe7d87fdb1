/** Measures timers, live queries and transfers, on child processes with the embedded store. */
import { measurePendingTimers, measureTimerLateness } from "./application/timers.ts";
import { measureTransfers } from "./application/transfers.ts";
import { measureWatchers } from "./application/watchers.ts";
import { parseFlags } from "./harness/flags.ts";
import { type Measurement, printHardware, printHeader, printRow } from "./harness/report.ts";

const CASES: Record<string, () => Promise<Measurement[]>> = {
  pending: () => measurePendingTimers(flags.timers),
  lateness: () => measureTimerLateness(flags.seconds),
  watchers: () => measureWatchers(flags.watchers),
  transfers: () => measureTransfers(flags.seconds),
};
const flags = parseFlags(
  {
    timers: [1_000_000, "number of pending timers"],
    watchers: [10_000, "number of watchers of 1 entity"],
    seconds: [10, "duration of the lateness and transfers cases"],
  },
  CASES,
);

printHardware("1 run");
printHeader("Metric", "Value");
for (const [, runCase] of flags.selectedCases)
  for (const { name, value } of await runCase()) printRow(name, value);
