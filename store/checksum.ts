/**
 * The envelope of every format 2 value: "#2", 8 hex digits of the CRC-32 of the payload followed by the key, a space,
 * and the payload. Covering the key detects a valid value under the wrong key.
 */
import { crc32 } from "node:zlib";
import { quote } from "../core/text.ts";

const FORMAT = 2;
const FORMAT_MARKER = `#${FORMAT}`;
export const ENVELOPE_HEADER_LENGTH = FORMAT_MARKER.length + 9;
const HEX_BYTES = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

function encodeHeader(checksum: number): string {
  // A table lookup, because `toString(16)` is slow for numbers above 2³¹.
  const toHex = (shift: number) => HEX_BYTES[(checksum >>> shift) & 0xff]!;
  return `${FORMAT_MARKER}${toHex(24)}${toHex(16)}${toHex(8)}${toHex(0)} `;
}

export function encodeEnvelope(key: string, payload: string): string {
  return encodeHeader(crc32(key, crc32(payload))) + payload;
}

/** Writes the UTF-8 of `encodeEnvelope` at `offset`, with no intermediate copy. Returns its length in bytes. */
export function writeEnvelope(buffer: Buffer, offset: number, key: string, payload: string): number {
  const start = offset + ENVELOPE_HEADER_LENGTH;
  const end = start + buffer.write(payload, start);
  buffer.write(encodeHeader(crc32(key, crc32(buffer.subarray(start, end)))), offset, "latin1");
  return end - offset;
}

/** Returns the payload, or undefined if `text` is not a valid envelope for `key`. */
export function decodeEnvelope(key: string, text: string): string | undefined {
  const payload = text.slice(ENVELOPE_HEADER_LENGTH);
  return text.startsWith(encodeHeader(crc32(key, crc32(payload)))) ? payload : undefined;
}

/** Returns the key that differs from `key` in one bit and has this checksum, if there is one. */
function findOriginalKey(key: string, payload: string, checksum: number): string | undefined {
  const payloadChecksum = crc32(payload);
  const keyBytes = Buffer.from(key);
  for (let bit = 0; bit < 8 * keyBytes.length; bit++) {
    const candidate = Buffer.from(keyBytes);
    candidate[bit >> 3]! ^= 1 << (bit & 7);
    if (crc32(candidate, payloadChecksum) === checksum) return candidate.toString();
  }
  return undefined;
}

/** Returns why `decodeEnvelope` rejected `text`. */
export function describeInvalidEnvelope(key: string, text: string): string {
  const [, format, checksum] = /^#(\d)([\da-f]{8}) /.exec(text) ?? [];
  if (checksum === undefined) return "it has no checksum, and is not a valid format 1 value";
  if (Number(format) > FORMAT)
    return `it is in format ${format} and this release reads format ${FORMAT}; upgrade Shardling`;
  const originalKey = findOriginalKey(key, text.slice(ENVELOPE_HEADER_LENGTH), parseInt(checksum, 16));
  if (originalKey === undefined || Number(format) < FORMAT)
    return "its checksum does not match its key and value";
  return `its checksum is that of the key ${quote(originalKey)}`;
}
