/** Converts values that release 0.1 wrote. Only entity records changed shape; other payloads are the same JSON. */
import { IMPORT_KEY, RECORD_PREFIX } from "../records/keys.ts";

interface Format1Item {
  sequence: number;
  name?: string;
  method?: string;
}

interface Format1Header {
  format: number;
  write: string;
  version: number;
  ledger: unknown[];
  spilledUntil?: number;
  id?: string;
  /** Of the state, in UTF-16 code units. Absent in a tombstone. */
  length?: number;
  life?: string;
  lastSequence?: number;
  timers?: Format1Item[];
  outbox?: Format1Item[];
  deadLetters?: ({ timer?: Format1Item; send?: Format1Item } & Format1Item)[];
}

const convertTimer = (timer: Format1Item) => ({
  kind: timer.name === undefined ? "inbox" : "timer",
  ...timer,
});
const convertSend = (send: Format1Item | undefined) => ({ kind: "send", ...send });

function convertPendingWork({ life, timers = [], outbox = [], deadLetters = [] }: Format1Header): object[] {
  return [
    ...timers.map(convertTimer),
    // An event may already have been published under this id.
    ...outbox.map((item) =>
      item.method === undefined
        ? { kind: "event", id: `${life}-${item.sequence}`, ...item }
        : convertSend(item),
    ),
    ...deadLetters.map(({ timer, send, ...deadLetter }) => ({
      kind: "deadLetter",
      ...deadLetter,
      item: timer ? convertTimer(timer) : convertSend(send),
    })),
  ];
}

function convertEntityRecord(text: string, sequenceOffset: number): string | undefined {
  const newlineIndex = text.indexOf("\n");
  const stateLine = newlineIndex < 0 ? "" : text.slice(newlineIndex);
  const header = JSON.parse(newlineIndex < 0 ? text : text.slice(0, newlineIndex)) as Format1Header;
  const { format, write, version, ledger, spilledUntil, id, length, life, lastSequence } = header;
  if (format !== 1 || stateLine.length !== (length === undefined ? 0 : length + 1)) return undefined;
  const pendingWork = life && {
    epoch: life,
    lastSequence: lastSequence! + sequenceOffset,
    pending: convertPendingWork(header),
  };
  return JSON.stringify({ write, version, dedup: ledger, ...pendingWork, spilledUntil, id }) + stateLine;
}

/**
 * Returns the format 2 payload, or undefined if `text` is not a format 1 value for `key`.
 * `sequenceOffset` is added to an entity's last sequence number.
 */
export function convertFormat1Value(key: string, text: string, sequenceOffset = 0): string | undefined {
  try {
    if (key.startsWith(RECORD_PREFIX)) return convertEntityRecord(text, sequenceOffset);
    const isValid =
      key === IMPORT_KEY ? !Number.isNaN(Date.parse(text)) : typeof JSON.parse(text) === "object";
    return isValid ? text : undefined;
  } catch {
    return undefined;
  }
}
