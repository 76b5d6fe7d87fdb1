/** Parses the options of `ctx.schedule`, and computes when a timer fires. */
import { isDate } from "node:util/types";
import { Cron } from "croner";
import { LRUCache } from "lru-cache";
import { describeValue } from "../../core/describe-value.ts";
import { getErrorMessage, throwInvalidInput } from "../../core/errors.ts";
import { getStableOffsetMs } from "../../core/jitter.ts";
import { quote } from "../../core/text.ts";
import { checkKnownOptions } from "../../core/validate-options.ts";
import { hashMurmur3, RING_SIZE } from "../../placement/ring.ts";
import type { StoredTimer } from "../../store/records/pending-work.ts";

const TIMING_OPTIONS = ["afterMs", "at", "everyMs", "cron"];
const OPTION_NAMES = ["method", "input", ...TIMING_OPTIONS, "timeZone", "jitterMs"];
/** Below half of the latest time that a Date can hold, so that a sum of 2 times is still valid. */
const MAX_TIME_MS = 4e15;
const MAX_CRON_LENGTH = 256;

export type TimerSchedule = Pick<StoredTimer, "at" | "offsetMs" | "everyMs" | "cron" | "timeZone">;
type PeriodicSchedule = TimerSchedule & { periodMs?: number };

const compiledCrons = new LRUCache<string, Cron>({ max: 256 });

function getNextCronTime(cron: string, timeZone: string, afterTime: number): number | undefined {
  const key = `${timeZone} ${cron}`;
  let compiled = compiledCrons.get(key);
  if (!compiled) {
    const zoneOptions = timeZone === "UTC" ? { utcOffset: 0 } : { timezone: timeZone };
    // Given no function, croner starts no timer of its own. By default it treats a list or range as an interval, which
    // daylight saving repeats or skips.
    compiled = new Cron(cron, { ...zoneOptions, fixedTimeRule: "no-wildcard" });
    compiledCrons.set(key, compiled);
  }
  return compiled.nextRun(new Date(afterTime))?.getTime();
}

function parseMilliseconds(optionName: string, value: unknown, minimum: number): number {
  if (typeof value === "number" && value >= minimum && value <= MAX_TIME_MS) return Math.ceil(value);
  const expected = `${optionName === "at" ? "a Date or " : ""}a number of milliseconds, ${minimum} or more`;
  throwInvalidInput(`${optionName} must be ${expected}; got ${describeValue(value)}`);
}

function throwInvalidTimeZone(timeZone: unknown): never {
  throwInvalidInput(`timeZone must be a time zone, such as "Europe/Paris"; got ${describeValue(timeZone)}`);
}

function parseCron(cron: unknown, timeZone: unknown, wallNow: number): PeriodicSchedule {
  // croner would parse text with a colon as a single date.
  if (typeof cron !== "string" || cron.includes(":") || cron.length > MAX_CRON_LENGTH)
    throwInvalidInput(`cron must be a cron expression; got ${describeValue(cron)}`);
  // croner would treat an empty string as the zone of whichever machine owns the entity.
  if (typeof timeZone !== "string" || timeZone === "") throwInvalidTimeZone(timeZone);
  let at: number | undefined;
  try {
    at = getNextCronTime(cron, timeZone, wallNow);
  } catch (error) {
    if (/time ?zone/i.test(getErrorMessage(error))) throwInvalidTimeZone(timeZone);
    throwInvalidInput(`${quote(cron)} is not a cron expression (${getErrorMessage(error)})`);
  }
  if (at === undefined) throwInvalidInput(`the cron expression ${quote(cron)} never matches`);
  return { at, cron, timeZone, periodMs: (getNextCronTime(cron, timeZone, at) ?? at) - at };
}

function parseTiming(options: Record<string, unknown>, wallNow: number): PeriodicSchedule {
  const givenOptions = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
  checkKnownOptions(givenOptions, OPTION_NAMES, "timer option");
  const timingOptions = TIMING_OPTIONS.filter((name) => name in givenOptions);
  if (timingOptions.length !== 1)
    throwInvalidInput(
      `the schedule must have exactly 1 of ${TIMING_OPTIONS.join(", ")}; got ${timingOptions.join(", ") || "none"}`,
    );
  const { afterMs, at, everyMs, cron, timeZone } = options;
  if (cron !== undefined) return parseCron(cron, timeZone ?? "UTC", wallNow);
  if (timeZone !== undefined) throwInvalidInput(`timeZone (${describeValue(timeZone)}) requires cron`);
  if (at !== undefined) return { at: parseMilliseconds("at", isDate(at) ? at.getTime() : at, 0) };
  if (afterMs !== undefined) return { at: wallNow + parseMilliseconds("afterMs", afterMs, 0) };
  const periodMs = parseMilliseconds("everyMs", everyMs, 1);
  return { at: wallNow + periodMs, everyMs: periodMs, periodMs };
}

/** `entityPath` and `timerName` determine the offset, so that each entity's timer has a different one. */
export function parseSchedule(
  timerName: string,
  options: Record<string, unknown>,
  wallNow: number,
  entityPath: string,
): TimerSchedule {
  try {
    const { periodMs = 0, ...schedule } = parseTiming(options, wallNow);
    const maxOffsetMs =
      options.jitterMs === undefined ? undefined : parseMilliseconds("jitterMs", options.jitterMs, 0);
    const offsetMs = getStableOffsetMs(
      hashMurmur3(`${entityPath} ${timerName}`) / RING_SIZE,
      periodMs,
      maxOffsetMs,
    );
    return offsetMs > 0 ? { ...schedule, offsetMs } : schedule;
  } catch (error) {
    throwInvalidInput(`timer ${quote(timerName)}: ${getErrorMessage(error)}`);
  }
}

/** Returns the first `at` that is still in the future, so that missed occurrences fire once. Undefined if there is none. */
export function getNextFireTime(
  { at, offsetMs = 0, everyMs, cron, timeZone = "UTC" }: TimerSchedule,
  wallNow: number,
): number | undefined {
  const afterTime = Math.max(at, wallNow - offsetMs);
  if (everyMs !== undefined) return at + everyMs * (Math.floor((afterTime - at) / everyMs) + 1);
  return cron === undefined ? undefined : getNextCronTime(cron, timeZone, afterTime);
}
