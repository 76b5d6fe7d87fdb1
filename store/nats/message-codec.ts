/** The format of the 1 message under a key's subject, whose first byte is its tag, and the revision that it has. */
import { ABSENT, type Revision } from "../store.ts";
import type { StreamMessage } from "./jetstream-protocol.ts";

/** Identifies the chunks of a large value. */
export interface ChunkManifest {
  valueId: string;
  chunkCount: number;
  /** The lowest stream sequence of the chunks. */
  firstSequence: number;
}

export type KeyMessage = { sequence: number } & (
  | { kind: "value"; value: string }
  | { kind: "manifest"; manifest: ChunkManifest }
  | { kind: "damaged"; reason: string }
  /** The key is absent. "reservation": the chunks of its first value are being written. "none": there is no message. */
  | { kind: "tombstone" | "reservation" | "none" }
);

export const TOMBSTONE = Buffer.from("x");
export const RESERVATION = Buffer.from("r");

/** More than the largest value needs with a `max_payload` of 1 KiB. */
const MAX_CHUNK_COUNT = 16_384;

export function encodeValueMessage(value: string): Buffer {
  return Buffer.from(`v${value}`);
}

export function encodeManifestMessage({ valueId, chunkCount, firstSequence }: ChunkManifest): Buffer {
  return Buffer.from(`p${JSON.stringify({ id: valueId, count: chunkCount, first: firstSequence })}`);
}

function decodeManifest(text: string): ChunkManifest | undefined {
  try {
    const { id, count, first } = JSON.parse(text) as { id: unknown; count: number; first: number };
    const isValidId = typeof id === "string" && /^[\w-]{1,64}$/.test(id);
    const isValidCount = Number.isInteger(count) && count > 0 && count <= MAX_CHUNK_COUNT;
    if (!isValidId || !isValidCount || !Number.isSafeInteger(first)) return undefined;
    return { valueId: id, chunkCount: count, firstSequence: first };
  } catch {
    return undefined;
  }
}

export function decodeKeyMessage(message: StreamMessage | undefined): KeyMessage {
  if (!message) return { kind: "none", sequence: 0 };
  const { data, sequence } = message;
  const tag = data.toString("latin1", 0, 1);
  if (tag === "v") return { kind: "value", sequence, value: data.toString("utf8", 1) };
  // The whole message is compared, so that a value with a damaged tag is not decoded as an absent key.
  if (data.equals(TOMBSTONE)) return { kind: "tombstone", sequence };
  if (data.equals(RESERVATION)) return { kind: "reservation", sequence };
  const manifest = tag === "p" ? decodeManifest(data.toString("utf8", 1)) : undefined;
  if (manifest) return { kind: "manifest", sequence, manifest };
  return { kind: "damaged", sequence, reason: `message ${sequence} of the NATS stream cannot be decoded` };
}

/** A revision is odd if the value may have chunks, so that the next writer knows to purge them without a read. */
export function encodeRevision(sequence: number, isChunked: boolean): Revision {
  return sequence * 2 + Number(isChunked);
}

export function getMessageRevision({ kind, sequence }: KeyMessage): Revision {
  if (kind === "value") return encodeRevision(sequence, false);
  return kind === "manifest" || kind === "damaged" ? encodeRevision(sequence, true) : ABSENT;
}

export function getRevisionSequence(revision: Revision): number {
  return Math.floor(revision / 2);
}

export function isChunkedRevision(revision: Revision): boolean {
  return revision % 2 === 1;
}
