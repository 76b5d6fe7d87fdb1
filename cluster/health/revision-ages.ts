import type { Revision } from "../../store/store.ts";

/** A longer interval between 2 reads means that the observer was paused, and the writers may have been too. */
const MAX_STEP_MS = 1500;

export interface RevisionAge {
  /** A lower bound on the time since the record was written. */
  ageMs: number;
  /** The record was written while it was observed. Otherwise it may be arbitrarily old. */
  hasChanged: boolean;
}

interface Observation extends RevisionAge {
  revision: Revision;
  /** The time up to which `ageMs` is counted. */
  countedUntilMs: number;
}

/** Measures how long each record has kept its revision, on the observer's monotonic clock only. */
export class RevisionAges {
  private observations: Map<string, Observation> | undefined;

  /** `revisions` were read between `startedAtMs` and `endedAtMs`. The duration of a slow read adds to no age. */
  observe(revisions: ReadonlyMap<string, Revision>, startedAtMs: number, endedAtMs: number): void {
    const previousObservations = this.observations;
    this.observations = new Map();
    for (const [key, revision] of revisions) {
      const previous = previousObservations?.get(key);
      const hasChanged = previousObservations !== undefined;
      const observation =
        previous?.revision === revision
          ? previous
          : { revision, hasChanged, ageMs: 0, countedUntilMs: endedAtMs };
      const stepMs = Math.max(0, startedAtMs - observation.countedUntilMs);
      observation.ageMs += Math.min(stepMs, MAX_STEP_MS);
      observation.countedUntilMs += stepMs;
      this.observations.set(key, observation);
    }
  }

  get(key: string): RevisionAge | undefined {
    return this.observations?.get(key);
  }

  /** Discards all observations. */
  reset(): void {
    this.observations = undefined;
  }
}
