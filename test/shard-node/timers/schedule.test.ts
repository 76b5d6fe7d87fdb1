import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { getNextFireTime, parseSchedule } from "../../../shard-node/timers/schedule.ts";
import { getTimerDueAt, type StoredTimer } from "../../../store/records/pending-work.ts";
import { createArray } from "../../support/create-array.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../support/durations.ts";

/** Returns the timer that `entityKey` stores for `schedule` at wall time 0. */
function createTimer(schedule: object, entityKey: string): StoredTimer {
  const timing = parseSchedule("t", schedule as never, 0, entityKey);
  return { kind: "timer", name: "t", sequence: 1, method: "tick", input: "", ...timing };
}

test.each([{ everyMs: HOUR_MS }, { cron: "0 * * * *" }])(
  "timers scheduled together with %o keep a constant offset each, and under 1 percent are due in any second",
  (schedule) => {
    const timers = createArray(10_000, (id) => createTimer(schedule, `session/${id}`));
    const timersBySecond = Map.groupBy(timers, (timer) =>
      Math.floor((getTimerDueAt(timer) - HOUR_MS) / 1000),
    );
    expect(Math.max(...timersBySecond.values().map(({ length }) => length))).toBeLessThan(
      timers.length / 100,
    );
    expect(timersBySecond.keys().every((second) => second >= 0 && second < 720)).toBe(true);
    const [timer] = timers;
    const dueAt = getTimerDueAt(timer);
    expect(getTimerDueAt({ ...timer, at: getNextFireTime(timer, dueAt)! }) - dueAt).toBe(HOUR_MS);
  },
);

test("the offset is below 15 minutes by default, and 0 with jitterMs: 0", () => {
  const getMaxOffsetMs = (options: object) =>
    Math.max(
      ...createArray(
        200,
        (id) => getTimerDueAt(createTimer({ everyMs: DAY_MS, ...options }, `${id}`)) - DAY_MS,
      ),
    );
  expect(getMaxOffsetMs({})).toSatisfy((offsetMs) => offsetMs > 14 * MINUTE_MS && offsetMs < 15 * MINUTE_MS);
  expect(getMaxOffsetMs({ jitterMs: 0 })).toBe(0);
});

// In Paris, 02:00 to 03:00 does not occur on 28 March 2027, and occurs twice on 31 October. Both change at 01:00 UTC.
test.for([
  ["30 2,14 * * *", "2027-10-31", ["00:30", "13:30"]],
  ["30 2-3 * * *", "2027-10-31", ["00:30", "02:30"]],
  ["0,30 2 * * *", "2027-10-31", ["00:00", "00:30"]],
  ["30 2,14 * * *", "2027-03-28", ["01:00", "12:30"]],
  ["0,30 2,3 * * *", "2027-03-28", ["01:00", "01:30"]],
  ["*/30 2 * * *", "2027-10-31", ["00:00", "00:30", "01:00", "01:30"]],
  ["*/30 2 * * *", "2027-03-28", []],
] as const)("cron %s in Europe/Paris on %s fires at %j UTC", ([cron, date, expectedTimes]) => {
  const dayStart = Date.parse(date);
  const schedule = parseSchedule("t", { cron, timeZone: "Europe/Paris", jitterMs: 0 }, dayStart - 1, "a");
  const times: string[] = [];
  for (
    let { at } = schedule;
    at < dayStart + DAY_MS - 2 * HOUR_MS;
    at = getNextFireTime({ ...schedule, at }, at)!
  )
    times.push(new Date(at).toISOString().slice(11, 16));
  expect(times).toEqual(expectedTimes);
});

test("at accepts a Date from another realm", () => {
  expect(parseSchedule("t", { at: runInNewContext("new Date(5)") }, 0, "a")).toEqual({ at: 5 });
});
