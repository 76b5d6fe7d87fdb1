/** The pending work in an entity's record, tagged by `kind`. Inputs and events are encoded values. */
import type { RowIdentity } from "./index-row.ts";
import { NEVER, type WakeupRequirement } from "./pending-work-index.ts";

interface SequencedItem {
  /** Increasing, and unique within one `recordEpoch`. */
  sequence: number;
}

/** A command that the entity runs on itself when it is due. */
interface ScheduledCommandFields extends SequencedItem {
  method: string;
  input: string;
  /** The wall time at which it is next due, before `offsetMs`. */
  at: number;
  /** Consecutive failed attempts. */
  failures?: number | undefined;
  /** After a failed attempt, the wall time of the next one. It overrides `at`. */
  retryAt?: number | undefined;
}

/** From `ctx.schedule`. */
export interface StoredTimer extends ScheduledCommandFields {
  kind: "timer";
  name: string;
  /** A constant delay that spreads the timers of different entities. */
  offsetMs?: number | undefined;
  everyMs?: number | undefined;
  cron?: string | undefined;
  timeZone?: string | undefined;
}

/** The result of a send or task, for `replyTo`, `onSendFailed` or `onError`, or a replayed dead letter. */
export interface InboxMessage extends ScheduledCommandFields {
  kind: "inbox";
  /** The wall time at which a result arrived. Its `at` is 0, so that results run in order whatever the clock does. */
  receivedAt?: number | undefined;
  /** The encoded metadata of the send. */
  metadata?: string | undefined;
  /** It replays the dead letter of a timer. */
  isTimer?: boolean | undefined;
}

export type ScheduledCommand = StoredTimer | InboxMessage;

interface OutboxItemFields extends SequencedItem {
  /** Why its delivery keeps failing. It is for operators, and does not affect the delivery. */
  error?: string | undefined;
  errorCode?: string | undefined;
}

/** From `ctx.send`. */
export interface OutboxMessage extends OutboxItemFields {
  kind: "send";
  type: string;
  id: string;
  composite: boolean;
  method: string;
  input: string;
  replyTo?: string | undefined;
  /** Of the sending command, if it was traced. */
  traceparent?: string | undefined;
  /** The encoded `ctx.metadata` of its target's handler, unless that is empty. */
  metadata?: string | undefined;
  /** The wall time of the sending command. */
  at: number;
}

/** From `ctx.emit`. */
export interface OutboxEvent extends OutboxItemFields {
  kind: "event";
  /** Not derived from the record, so that a restored record never gives a new event the id of a lost one. */
  id: string;
  event: string;
  /** The wall time of the emitting command. */
  at: number;
}

/** A change to 1 of the entity's index rows. In a unique index it is always a removal, which frees the row's claim. */
export interface IndexUpdate extends OutboxItemFields, RowIdentity {
  kind: "index";
  /** Undefined removes the row. */
  value?: string | undefined;
  /** The wall time of the oldest change that it covers. */
  at: number;
}

/** An attempt that is still running on a previous owner of its entity. See shard-node/tasks/running-work.ts. */
export interface AttemptLease {
  incarnation: string;
  /** A wall time. */
  expiresAt: number;
}

/** From `ctx.enqueueTask`. */
export interface StoredTask
  extends
    OutboxItemFields,
    Pick<OutboxMessage, "input" | "replyTo" | "traceparent" | "metadata" | "at">,
    Pick<ScheduledCommandFields, "failures" | "retryAt"> {
  kind: "task";
  /** `ctx.idempotencyKey`. Like an event's id, it is not derived from the record. */
  id: string;
  name: string;
  onError?: string | undefined;
  lease?: AttemptLease | undefined;
}

export type OutboxItem = OutboxMessage | OutboxEvent | IndexUpdate | StoredTask;

/** An item that failed permanently, or that an operator skipped. It stays until an operator replays or drops it. */
export interface DeadLetter extends SequencedItem {
  kind: "deadLetter";
  /** The wall time of the last failure. */
  at: number;
  error: string;
  item: ScheduledCommand | OutboxMessage | OutboxEvent | StoredTask;
}

export type PendingItem = ScheduledCommand | OutboxItem | DeadLetter;

export interface StoredPendingWork {
  /** A random id that changes if the record is deleted and created again. Empty until the first item. */
  recordEpoch: string;
  lastSequence: number;
  /** Encrypts the replies that the targets of its sends store. Undefined until the first send or event. */
  replyKey?: string | undefined;
  /** The outbox items up to this sequence predate a purge. Undefined once the outbox has been empty since. */
  purgedSequence?: number | undefined;
  /** Timers and inbox messages. */
  timers: ScheduledCommand[];
  outbox: OutboxItem[];
  deadLetters: DeadLetter[];
}

export function getTimerDueAt(command: ScheduledCommand): number {
  return command.retryAt ?? command.at + (command.kind === "timer" ? (command.offsetMs ?? 0) : 0);
}

export const isSendResult = (command: ScheduledCommand) => command.kind === "inbox" && command.at === 0;

/** Returns when the command first became due, or becomes due. Undefined for a result that release 0.1 stored. */
export function getPendingSince(command: ScheduledCommand): number | undefined {
  if (command.kind === "timer") return command.at + (command.offsetMs ?? 0);
  return command.receivedAt ?? (command.at || undefined);
}

/** Stands for a method's name. No method has a colon in its name. */
export const formatTaskLabel = ({ name }: Pick<StoredTask, "name">) => `task:${name}`;

/** Items with the same destination are delivered in order, except tasks. Only a send's destination has a slash. */
export function getDestination(item: OutboxItem): string {
  if (item.kind === "task") return formatTaskLabel(item);
  if (item.kind === "index") return `${item.index} ${item.isUnique ? "claims" : item.rowKey[0]}`;
  return item.kind === "send" ? `${item.type}/${item.id}` : "events";
}

/** Returns what reports group the item by. `type` is that of its entity. */
export function getWorkIdentity(
  type: string,
  item: ScheduledCommand | OutboxItem,
): { type: string; method: string; kind: OutboxItem["kind"] | "timer" } {
  if (item.kind === "index") return { type, method: item.index, kind: "index" };
  if (item.kind === "task") return { type, method: item.name, kind: "task" };
  if (item.kind === "event") return { type, method: "", kind: "event" };
  if (item.kind === "send") return { type: item.type, method: item.method, kind: "send" };
  return { type, method: item.method, kind: "timer" };
}

/** A stored record can keep such an item for a minute after its delivery, so it is no evidence of a delay. */
export function mayBeDelivered(item: OutboxItem): boolean {
  return item.kind === "index" && !item.isUnique && item.error === undefined;
}

/** True if `outbox` has an index update from the wall time `at` or earlier. */
export function hasIndexUpdateFrom(outbox: readonly OutboxItem[], at: number): boolean {
  return outbox.some((item) => item.kind === "index" && item.at <= at);
}

/** Returns what the index entry of a record with this pending work must satisfy. */
export function getWakeupRequirement(
  commands: Iterable<ScheduledCommand>,
  outboxSize: number,
  deadLetterCount: number,
): WakeupRequirement {
  const hasDeadLetters = deadLetterCount > 0;
  if (outboxSize > 0) return { dueAt: 0, hasDeadLetters };
  let dueAt = NEVER;
  for (const command of commands) dueAt = Math.min(dueAt, getTimerDueAt(command));
  return { dueAt, hasDeadLetters };
}
