import type { RunResult } from "./closed-loop.ts";

/** 1 value of a setting whose best value depends on the workload, such as a connection count. */
export interface Configuration {
  name: string;
  apply(): Promise<void>;
}

const WARM_UP_SECONDS = 0.3;
const RUN_SECONDS = 1;

/** Returns the name of the configuration that it leaves applied, or undefined if there is none. */
export async function applyFastestConfiguration(
  runWorkload: (seconds: number) => Promise<RunResult>,
  configurations: Configuration[] = [],
): Promise<string | undefined> {
  const candidates = [];
  for (const configuration of configurations) {
    await configuration.apply();
    await runWorkload(WARM_UP_SECONDS);
    candidates.push({ configuration, rate: (await runWorkload(RUN_SECONDS)).callsPerSecond });
  }
  const fastest = candidates.sort((left, right) => right.rate - left.rate)[0]?.configuration;
  await fastest?.apply();
  return fastest?.name;
}
