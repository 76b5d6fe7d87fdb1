import { LogThrottle } from "../../core/log-throttle.ts";
import type { Log, Runtime } from "../../core/runtime.ts";
import type { DamagedRecord } from "../store.ts";

const LOG_INTERVAL_MS = 60_000;

/** Logs damage to a polled record, at most once per `LOG_INTERVAL_MS`. */
export class DamageLog {
  private readonly throttle: LogThrottle;
  private readonly log: Log;
  private readonly message: string;

  constructor(runtime: Pick<Runtime, "now">, log: Log, message: string) {
    this.throttle = new LogThrottle(runtime, LOG_INTERVAL_MS, 1);
    this.log = log;
    this.message = message;
  }

  recordDamage({ key, reason }: DamagedRecord): void {
    if (this.throttle.tryAdmit(key)) this.log.error({ key, reason }, this.message);
  }
}
