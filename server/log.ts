import { pino } from "pino";
import type { Log, LogFields } from "../core/runtime.ts";

/** `commonFields` are added to every record. */
export function createStderrLog(level = "info", commonFields: LogFields | null = null): Log {
  return pino({ level, base: commonFields }, pino.destination({ fd: 2, sync: true }));
}
