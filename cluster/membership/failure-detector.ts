import type { Revision } from "../../store/store.ts";
import type { Member } from "./member-records.ts";

interface Observation {
  revision: Revision;
  firstSeenAtMs: number;
  leaseMs: number;
}

/** Finds expired members: those whose record has kept 1 revision for their whole `leaseMs`. See lease.ts. */
export class FailureDetector {
  private observations = new Map<string, Observation>();

  /** Returns the expired members. `nowMs` must be read after `members`; a node passes `Lease.getHealthyTimeMs()`. */
  observe(members: readonly Member[], nowMs: number): Member[] {
    const previousObservations = this.observations;
    this.observations = new Map();
    return members.filter(({ incarnation, revision, leaseMs, isDamaged }) => {
      const previous = previousObservations.get(incarnation);
      const observation = {
        revision,
        firstSeenAtMs: previous?.revision === revision ? previous.firstSeenAtMs : nowMs,
        // An incarnation's `leaseMs` is constant, so the value read before the damage still applies.
        leaseMs: isDamaged && previous ? previous.leaseMs : leaseMs,
      };
      this.observations.set(incarnation, observation);
      return nowMs - observation.firstSeenAtMs >= observation.leaseMs;
    });
  }

  /** Whether the member has missed a renewal, as of the last `observe`. */
  isSuspected({ incarnation, leaseMs }: Member, nowMs: number): boolean {
    return nowMs - (this.observations.get(incarnation)?.firstSeenAtMs ?? nowMs) > leaseMs / 4;
  }
}
