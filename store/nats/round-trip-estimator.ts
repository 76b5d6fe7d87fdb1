import { TICK_MS } from "../tick.ts";

const SAMPLE_COUNT = 3;
const ROUND_TRIPS_PER_TIMEOUT = 2;

/** Estimates the round-trip time as the minimum of the latest samples, so that 1 outlier does not delay failover. */
export class RoundTripEstimator {
  private samplesMs: number[] = [];

  /** The ticks to add to each timeout. 0 for a round-trip time under 50 ms. */
  get extraTicks(): number {
    if (this.samplesMs.length === 0) return 0;
    return Math.floor((ROUND_TRIPS_PER_TIMEOUT * Math.min(...this.samplesMs)) / TICK_MS);
  }

  addSample(durationMs: number): void {
    this.samplesMs = [...this.samplesMs, durationMs].slice(-SAMPLE_COUNT);
  }
}
