import { throwInvalidInput } from "../../core/errors.ts";
import { checkIdText } from "../../core/ids.ts";
import { quote } from "../../core/text.ts";

/** A replay holds the whole journal in memory. */
const MAX_JOURNAL_ENTRIES = 100_000;
const MAX_JOURNAL_BYTES = 32 * 1024 * 1024;
/** A run that is stopping may exceed both limits by this factor, so that it can still compensate. */
export const JOURNAL_RESERVE_FACTOR = 1.25;
export const MAX_PENDING_STEPS = 10_000;
/** Of the signals that a run has not read, which accumulate only while it is paused. */
export const MAX_UNREAD_REQUESTS = 1000;
/** With the run's id, a step's name is its idempotency key, which providers limit to 255 characters. */
const MAX_NAME_LENGTH = 200;

/** Returns the reason if the journal is full. */
export function findJournalExcess(entryCount: number, sizeBytes: number, factor = 1): string | undefined {
  if (entryCount < factor * MAX_JOURNAL_ENTRIES && sizeBytes < factor * MAX_JOURNAL_BYTES) return undefined;
  return `the journal has ${entryCount} entries of ${sizeBytes} bytes; the limit is ${MAX_JOURNAL_ENTRIES} entries or ${MAX_JOURNAL_BYTES} bytes`;
}

/** For the name of a step, a signal or a compensation. */
export function checkStepName(name: unknown, label: string): asserts name is string {
  checkIdText(name, label);
  if (name.length > MAX_NAME_LENGTH)
    throwInvalidInput(
      `${label} ${quote(name)} has ${name.length} characters; the limit is ${MAX_NAME_LENGTH}`,
    );
}
