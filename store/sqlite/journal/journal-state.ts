/** The 1 row of the table `journal_state`, which says how much of the journal the rows have. */
import { decodeEnvelope, encodeEnvelope } from "../../checksum.ts";
import type { Boundary } from "./entry.ts";
import { getOffset } from "./ring-file.ts";

const ENVELOPE_KEY = "journal-state";

export const SELECT_JOURNAL_STATE = "SELECT CAST(state AS TEXT) FROM journal_state";
export const UPDATE_JOURNAL_STATE = "UPDATE journal_state SET state = ?";

/** Writes are copied in the order of this pair. */
export interface CopyCursor {
  rowId: number;
  key: string;
}

export interface JournalState {
  start: Boundary;
  /** The rows lack writes that entries up to this sequence number superseded, so those entries must exist. */
  requiredSequence: number;
  /** While a pass copies the writes up to `endSequence`: the last one that it has copied. */
  pass?: { endSequence: number; cursor: CopyCursor } | undefined;
}

type StoredState = [
  sequence: number,
  offset: number,
  checksum: number,
  requiredSequence: number,
  pass?: [endSequence: number, rowId: number, key: string],
];

export function encodeJournalState({ start, requiredSequence, pass }: JournalState): string {
  const stored: StoredState = [start.sequence, getOffset(start.position), start.checksum, requiredSequence];
  if (pass) stored[4] = [pass.endSequence, pass.cursor.rowId, pass.cursor.key];
  return encodeEnvelope(ENVELOPE_KEY, JSON.stringify(stored));
}

/** Returns undefined if `text` is damaged. */
export function decodeJournalState(text: string): JournalState | undefined {
  const payload = decodeEnvelope(ENVELOPE_KEY, text);
  if (payload === undefined) return undefined;
  const [sequence, position, checksum, requiredSequence, pass] = JSON.parse(payload) as StoredState;
  return {
    start: { sequence, position, checksum },
    requiredSequence,
    pass: pass && { endSequence: pass[0], cursor: { rowId: pass[1], key: pass[2] } },
  };
}
