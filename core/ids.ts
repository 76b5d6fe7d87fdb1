import { throwInvalidInput } from "./errors.ts";
import { exceedsBytes, quote } from "./text.ts";

export const MAX_ID_BYTES = 512;
/** The prefix of the caller id of an entity's sends. No client's caller id has it. */
export const ENTITY_CALLER_PREFIX = "~";
const REPLY_KEY_SEPARATOR = "#";

export const formatEntityCallerId = (recordEpoch: string, replyKey: string | undefined) =>
  ENTITY_CALLER_PREFIX + recordEpoch + (replyKey === undefined ? "" : REPLY_KEY_SEPARATOR + replyKey);

/** A target may store only `storedId`. See shard-node/dedup/reply-cipher.ts. */
export function splitCallerId(callerId: string): { storedId: string; replyKey: string | undefined } {
  const index = callerId.startsWith(ENTITY_CALLER_PREFIX) ? callerId.indexOf(REPLY_KEY_SEPARATOR) : -1;
  return index < 0
    ? { storedId: callerId, replyKey: undefined }
    : { storedId: callerId.slice(0, index), replyKey: callerId.slice(index + 1) };
}

/** A string, or an object of the attributes that the type declares. */
export type EntityId = string | Readonly<Record<string, string | number>>;

/** An id on the wire and in the store: equal ids have equal text. A composite one is JSON with its attributes sorted. */
export interface EncodedId {
  id: string;
  composite: boolean;
}

const NAME_PATTERN = /^[A-Za-z_$][\w$.-]{0,127}$/;

/** Whether `text` is valid as the name of a type, a method or an id attribute. */
export function isValidName(text: unknown): text is string {
  return typeof text === "string" && NAME_PATTERN.test(text);
}

export function checkIdText(text: unknown, label: string): asserts text is string {
  let problem: string;
  if (typeof text !== "string") problem = `is ${text === null ? "null" : `of type ${typeof text}`}`;
  else if (text === "") problem = "is empty";
  else if (exceedsBytes(text, MAX_ID_BYTES)) problem = `is ${Buffer.byteLength(text)} bytes long`;
  else if (!text.isWellFormed()) problem = "has a lone surrogate";
  else return;
  throwInvalidInput(`${label} ${problem}; it must be a well-formed string of 1 to ${MAX_ID_BYTES} bytes`);
}

/** Integers become strings, so { line: 1 } and { line: "1" } name one entity. */
export function normalizeIdAttributes(id: object): Record<string, string> {
  const entries = Object.entries(id).map(([name, value]: [string, unknown]): [string, string] => {
    const text = Number.isSafeInteger(value) ? (value as number).toString() : value;
    checkIdText(text, `id attribute ${quote(name)}`);
    return [name, text];
  });
  if (entries.length === 0) throwInvalidInput("id is an object with no attributes");
  if (entries.length > 1)
    checkIdText(entries.map(([, text]) => text).join(""), "id, over all its attributes,");
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function encodeId(id: unknown): EncodedId {
  if (typeof id === "object" && id !== null && !Array.isArray(id)) {
    return { id: JSON.stringify(normalizeIdAttributes(id)), composite: true };
  }
  checkIdText(id, "id");
  return { id, composite: false };
}

/** For an id that `encodeId` made. An id from the network needs `parseId`. */
export function decodeId({ id, composite }: EncodedId): string | Record<string, string> {
  return composite ? (JSON.parse(id) as Record<string, string>) : id;
}

/** For messages and logs, such as `account "alice"`. */
export function formatEntityLabel(type: string, { id, composite }: EncodedId): string {
  return `${type} ${composite ? quote(id).slice(1, -1).replaceAll('\\"', '"') : quote(id)}`;
}
