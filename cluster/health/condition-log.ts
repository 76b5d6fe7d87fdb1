import type { Log, LogFields, Runtime } from "../../core/runtime.ts";

const REPEAT_INTERVAL_MS = 60_000;

interface ConditionState {
  nextLogAtMs: number;
  /** It was logged, and its end was not. */
  isOpen: boolean;
}

/** Logs each lasting condition at most once per `REPEAT_INTERVAL_MS`, even if it is intermittent, and then its end. */
export class ConditionLog {
  private readonly runtime: Pick<Runtime, "now">;
  private readonly log: Log;
  private readonly statesByKind = new Map<string, ConditionState>();

  constructor(runtime: Pick<Runtime, "now">, log: Log) {
    this.runtime = runtime;
    this.log = log;
  }

  /** `conditions` has the log fields of each condition that holds now, by kind. The number of kinds must be bounded. */
  update(conditions: ReadonlyMap<string, LogFields>): void {
    const nowMs = this.runtime.now();
    for (const [kind, fields] of conditions) {
      if (nowMs < (this.statesByKind.get(kind)?.nextLogAtMs ?? -Infinity)) continue;
      this.statesByKind.set(kind, { nextLogAtMs: nowMs + REPEAT_INTERVAL_MS, isOpen: true });
      this.log.warn({ finding: kind, ...fields }, "a health check failed");
    }
    for (const [kind, state] of this.statesByKind) {
      if (!state.isOpen || conditions.has(kind)) continue;
      state.isOpen = false;
      this.log.info({ finding: kind }, "a health check passes again");
    }
  }
}
