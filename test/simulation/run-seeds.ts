import type { Counters } from "../harness/simulated/simulator.ts";
import { simulateSeed, type SimulationOptions } from "./simulate.ts";

/** Simulates `seedCount` seeds, adds their counters to `totals`, and yields a description of each violation. */
export async function* runSeeds(
  firstSeed: number,
  seedCount: number,
  totals: Counters,
  options?: SimulationOptions,
) {
  for (let seed = firstSeed; seed < firstSeed + seedCount; seed++) {
    const { counters, violation } = await simulateSeed(seed, options);
    for (const [name, amount] of counters) totals.set(name, (totals.get(name) ?? 0) + amount);
    if (violation) yield `seed ${seed}, ${violation}`;
  }
}
