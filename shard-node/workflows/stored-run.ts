/**
 * A run's record. docs/stored-format.md describes the fields.
 *
 *   state      a summary, for queries and listings
 *   journal    a list of every event that the run's code has observed, in the order in which it did
 *   requests   a list of events that commands have added, and that the run has not moved into its journal yet
 */
import * as codec from "../../core/codec/codec.ts";
import { decodeJson, encodeJson } from "../../core/codec/json-text.ts";
import { RUN_STATUSES, type RunStatus, type StepKind } from "../../entity/workflow-status.ts";
import type { AttemptLease } from "../../store/records/pending-work.ts";
import { decodeOrThrowUnreadable } from "../../store/unreadable-error.ts";

export const JOURNAL = "journal";
export const REQUESTS = "requests";

export interface RunState {
  status: RunStatus;
  /** Distinguishes it from an earlier run with the same id. */
  runId: string;
  version: number;
  startedAt: number;
  updatedAt: number;
  stepCount: number;
  journalBytes: number;
  pendingSteps?: readonly string[] | undefined;
  wakeAt?: number | undefined;
  /** The time of the first failure of a step that is still being retried. */
  failingSince?: number | undefined;
  /** An encoded `Failure`. */
  failure?: string | undefined;
  /** The encoded reply of `getOutcome`, once the run has completed. */
  outcome?: string | undefined;
  /** The `from` of a retry. A failed run without it cannot be retried. */
  retryFrom?: number | undefined;
}

interface StepFields {
  at: number;
  name: string;
  kind: StepKind;
}

/** Values and failures are encoded. */
export type StepEntry = StepFields &
  (
    | { event: "started"; target?: string | undefined; wakeAt?: number | undefined }
    /** The attempt is still running on the run's previous node. */
    | ({ event: "leased" } & AttemptLease)
    | { event: "retrying"; attempt: number; failure: string; wakeAt: number }
    | { event: "completed"; value: string }
    | { event: "failed"; failure: string }
  );

export interface InputEntry {
  event: "input";
  at: number;
  value: string;
  metadata?: string | undefined;
  traceparent?: string | undefined;
}

export type JournalEntry =
  | InputEntry
  | StepEntry
  | { event: "signal"; at: number; signal: string; value: string }
  | { event: "cancelled"; at: number }
  | { event: "retried"; at: number; from: number };

const optionalString = codec.optional(codec.string);
const optionalNumber = codec.optional(codec.number);

/** `status` is first, so that a listing can filter without decoding. */
const STATE_FIELDS: codec.Fields<RunState> = {
  status: ["status", codec.literal(...RUN_STATUSES)],
  runId: ["run", codec.string],
  version: ["version", codec.number],
  startedAt: ["startedAt", codec.number],
  updatedAt: ["updatedAt", codec.number],
  stepCount: ["steps", codec.number],
  journalBytes: ["bytes", codec.number],
  pendingSteps: ["pending", codec.optional<readonly string[], readonly string[]>(codec.array(codec.string))],
  wakeAt: ["wakeAt", optionalNumber],
  failingSince: ["failingSince", optionalNumber],
  failure: ["failure", optionalString],
  outcome: ["outcome", optionalString],
  retryFrom: ["retryFrom", optionalNumber],
};
export const stateCodec = codec.object(STATE_FIELDS);

const TIME_FIELD: codec.Fields<{ at: number }> = { at: ["at", codec.number] };
const STEP_FIELDS: codec.Fields<StepFields> = {
  ...TIME_FIELD,
  name: ["name", codec.string],
  kind: ["kind", codec.literal("step", "call", "transaction", "sleep", "signal")],
};

const eventCodec = codec.union<JournalEntry, "event">("event", "event", {
  input: {
    ...TIME_FIELD,
    value: ["value", codec.string],
    metadata: ["metadata", optionalString],
    traceparent: ["traceparent", optionalString],
  },
  started: { ...STEP_FIELDS, target: ["target", optionalString], wakeAt: ["wakeAt", optionalNumber] },
  leased: {
    ...STEP_FIELDS,
    incarnation: ["incarnation", codec.string],
    expiresAt: ["expiresAt", codec.number],
  },
  retrying: {
    ...STEP_FIELDS,
    attempt: ["attempt", codec.number],
    failure: ["failure", codec.string],
    wakeAt: ["wakeAt", codec.number],
  },
  completed: { ...STEP_FIELDS, value: ["value", codec.string] },
  failed: { ...STEP_FIELDS, failure: ["failure", codec.string] },
  signal: { ...TIME_FIELD, signal: ["signal", codec.string], value: ["value", codec.string] },
  cancelled: TIME_FIELD,
  retried: { ...TIME_FIELD, from: ["from", codec.number] },
});

const stepResultCodec = codec.tuple(codec.string, codec.number, codec.string);

/** Every write repeats the entries that are not in a page yet, so the most common one is `[NAME, AT, VALUE]`. */
export const entryCodec: codec.Codec<JournalEntry> = {
  encode: (entry) =>
    entry.event === "completed" && entry.kind === "step"
      ? [entry.name, entry.at, entry.value]
      : eventCodec.encode(entry),
  decode(json) {
    if (!Array.isArray(json)) return eventCodec.decode(json);
    const [name, at, value] = stepResultCodec.decode(json);
    return { event: "completed", at, name, kind: "step", value };
  },
};

/** Equal to `encodeJson` with `stateCodec`, and several times as fast. Every step writes the state. */
export function encodeRunState(state: RunState): string {
  const { status, runId: run, version, startedAt, updatedAt, stepCount: steps, journalBytes: bytes } = state;
  const { pendingSteps: pending, wakeAt, failingSince, failure, outcome, retryFrom } = state;
  // prettier-ignore
  return JSON.stringify({
    status, run, version, startedAt, updatedAt, steps, bytes, pending, wakeAt, failingSince, failure, outcome, retryFrom,
  });
}

export const encodeJournalEntry = (entry: JournalEntry) => encodeJson(entryCodec, entry);
export const getStatusPrefix = (status: RunStatus) => `{"status":"${status}"`;

export function decodeRunState(text: string): RunState {
  return decodeOrThrowUnreadable("the state of a workflow run", () => decodeJson(stateCodec, text));
}

export function decodeJournalEntry(text: string): JournalEntry {
  return decodeOrThrowUnreadable("an entry of a workflow's journal", () => decodeJson(entryCodec, text));
}

/**
 * A retry omits the steps that ended from its index `from` on. Those that failed run again. The others may no longer be
 * requested, and otherwise get their result from `recordedValues`. A signal's wait takes its value again.
 */
export function omitRetriedSteps(entries: readonly JournalEntry[]) {
  const retryIndexesByName = new Map<string, number>();
  const recordedValues = new Map<string, string>();
  for (const [index, entry] of entries.entries()) {
    if (entry.event !== "retried") continue;
    for (const earlier of entries.slice(entry.from, index)) {
      if (earlier.event !== "failed" && earlier.event !== "completed") continue;
      retryIndexesByName.set(earlier.name, index);
      if (earlier.event === "completed" && earlier.kind !== "signal")
        recordedValues.set(earlier.name, earlier.value);
    }
  }
  const indexedEntries = [...entries.entries()].filter(
    ([index, entry]) => !("name" in entry) || index > (retryIndexesByName.get(entry.name) ?? -1),
  );
  return { indexedEntries, recordedValues };
}
