/** The stored form of pending work: JSON objects tagged with `kind`. docs/stored-format.md describes the fields. */
import * as codec from "../../core/codec/codec.ts";
import { decodeChild } from "../../core/codec/decode-error.ts";
import { createObjectEncoder } from "../../core/codec/json-text.ts";
import type {
  AttemptLease,
  DeadLetter,
  InboxMessage,
  OutboxEvent,
  OutboxMessage,
  PendingItem,
  StoredPendingWork,
  StoredTask,
  StoredTimer,
} from "./pending-work.ts";

type ItemFields<Item> = codec.Fields<Omit<Item, "kind">>;

const { number, string } = codec;
const [optionalNumber, optionalString] = [codec.optional(number), codec.optional(string)] as const;

const commandFields: Omit<ItemFields<InboxMessage>, "receivedAt" | "metadata" | "isTimer"> = {
  sequence: ["sequence", number],
  method: ["method", string],
  input: ["input", string],
  at: ["at", number],
  failures: ["failures", optionalNumber],
  retryAt: ["retryAt", optionalNumber],
};

const inboxFields: ItemFields<InboxMessage> = {
  ...commandFields,
  receivedAt: ["receivedAt", optionalNumber],
  metadata: ["metadata", optionalString],
  isTimer: ["isTimer", codec.optional(codec.boolean)],
};

const timerFields: ItemFields<StoredTimer> = {
  ...commandFields,
  name: ["name", string],
  offsetMs: ["offsetMs", optionalNumber],
  everyMs: ["everyMs", optionalNumber],
  cron: ["cron", optionalString],
  timeZone: ["timeZone", optionalString],
};

const sendFields: ItemFields<OutboxMessage> = {
  sequence: ["sequence", number],
  at: ["at", number],
  type: ["type", string],
  id: ["id", string],
  composite: ["composite", codec.boolean],
  method: ["method", string],
  input: ["input", string],
  replyTo: ["replyTo", optionalString],
  metadata: ["metadata", optionalString],
  traceparent: ["traceparent", optionalString],
  error: ["error", optionalString],
  errorCode: ["errorCode", optionalString],
};

const eventFields: ItemFields<OutboxEvent> = {
  sequence: ["sequence", number],
  at: ["at", number],
  id: ["id", string],
  event: ["event", string],
  error: ["error", optionalString],
  errorCode: ["errorCode", optionalString],
};

const leaseCodec = codec.object<AttemptLease>({
  incarnation: ["incarnation", string],
  expiresAt: ["expiresAt", number],
});

const taskFields: ItemFields<StoredTask> = {
  sequence: ["sequence", number],
  at: ["at", number],
  id: ["id", string],
  name: ["name", string],
  input: ["input", string],
  replyTo: ["replyTo", optionalString],
  onError: ["onError", optionalString],
  metadata: ["metadata", optionalString],
  traceparent: ["traceparent", optionalString],
  failures: ["failures", optionalNumber],
  retryAt: ["retryAt", optionalNumber],
  lease: ["lease", codec.optional(leaseCodec)],
  error: ["error", optionalString],
  errorCode: ["errorCode", optionalString],
};

const workVariants = {
  timer: timerFields,
  inbox: inboxFields,
  send: sendFields,
  event: eventFields,
  task: taskFields,
};

const itemVariants: codec.Variants<PendingItem, "kind"> = {
  ...workVariants,
  index: {
    sequence: ["sequence", number],
    at: ["at", number],
    index: ["index", string],
    rowKey: ["row", string],
    value: ["value", optionalString],
    isUnique: ["unique", codec.optional(codec.literal(true))],
    error: ["error", optionalString],
    errorCode: ["errorCode", optionalString],
  },
  deadLetter: {
    sequence: ["sequence", number],
    at: ["at", number],
    error: ["error", string],
    item: ["item", codec.union<DeadLetter["item"], "kind">("kind", "kind", workVariants)],
  },
};
const itemCodec = codec.union<PendingItem, "kind">("kind", "kind", itemVariants);
const encodersByKind = new Map(
  Object.entries<object>(itemVariants).map(([kind, fields]) => [
    kind,
    createObjectEncoder({ kind: ["kind", string], ...fields } as codec.Fields<PendingItem>),
  ]),
);

export function encodePendingItem(item: PendingItem): string {
  return encodersByKind.get(item.kind)!(item);
}

type PendingItems = Pick<StoredPendingWork, "timers" | "outbox" | "deadLetters">;

/** An unknown `kind` throws, so that no release drops work that it cannot run. */
export function decodePendingItems(jsonItems: unknown[]): PendingItems {
  const items: PendingItems = { timers: [], outbox: [], deadLetters: [] };
  for (const json of jsonItems) {
    const item = decodeChild(itemCodec, json, "pending");
    if (item.kind === "deadLetter") items.deadLetters.push(item);
    else if (item.kind === "timer" || item.kind === "inbox") items.timers.push(item);
    else items.outbox.push(item);
  }
  return items;
}
