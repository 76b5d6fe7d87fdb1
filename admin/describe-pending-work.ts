/** Describes the items of an entity's pending work. The field names are public JSON. */
import { formatEntityLabel } from "../core/ids.ts";
import {
  type DeadLetter,
  getTimerDueAt,
  type OutboxItem,
  type ScheduledCommand,
  type StoredTimer,
} from "../store/records/pending-work.ts";
import { toDisplayValue } from "./display-value.ts";

export function describeTimer(timer: ScheduledCommand) {
  const { sequence, method, input, failures = 0 } = timer;
  const { name, everyMs, cron, timeZone }: Partial<StoredTimer> = timer.kind === "timer" ? timer : {};
  return {
    sequence,
    name: name ?? null,
    method,
    input: toDisplayValue(input),
    dueAt: getTimerDueAt(timer),
    everyMs,
    cron,
    timeZone,
    failures,
  };
}

export function describeOutboxItem(item: OutboxItem) {
  const commonFields = { sequence: item.sequence, at: item.at, error: item.error ?? null };
  if (item.kind === "index")
    return { ...commonFields, kind: "index", to: null, method: item.index, value: null };
  if (item.kind === "task") {
    const { id: idempotencyKey, name, input, failures = 0, retryAt = null } = item;
    return {
      ...commonFields,
      kind: "task",
      to: null,
      method: name,
      value: toDisplayValue(input),
      idempotencyKey,
      failures,
      retryAt,
    };
  }
  if (item.kind === "event")
    return { ...commonFields, kind: "event", to: null, method: null, value: toDisplayValue(item.event) };
  return {
    ...commonFields,
    kind: "send",
    to: formatEntityLabel(item.type, item),
    method: item.method,
    value: toDisplayValue(item.input),
  };
}

/** `subject` is the target of a send, the name of a timer, or the id of an event or task. */
function describeFailedItem(item: DeadLetter["item"]) {
  if (item.kind === "event")
    return { kind: "event", subject: item.id, method: "", input: toDisplayValue(item.event) };
  if (item.kind === "task")
    return { kind: "task", subject: item.id, method: item.name, input: toDisplayValue(item.input) };
  const command = { method: item.method, input: toDisplayValue(item.input) };
  if (item.kind === "send") return { kind: "send", subject: formatEntityLabel(item.type, item), ...command };
  return { kind: "timer", subject: item.kind === "timer" ? item.name : "", ...command };
}

export function describeDeadLetter({ sequence, at, item, error }: DeadLetter) {
  return { sequence, at, ...describeFailedItem(item), error };
}
