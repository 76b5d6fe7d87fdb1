/**
 * The format of a journal entry, which holds the writes of 1 sync. docs/stored-format.md lists its fields.
 *
 * Each write has a sequence number, counted from the previous entry's last. An entry's checksum continues that of the
 * previous entry, and the first is random, so neither an entry from an earlier lap nor a user's text passes as the next one.
 */
import { crc32 } from "node:zlib";
import { ENVELOPE_HEADER_LENGTH, writeEnvelope } from "../../checksum.ts";
import type { Revision } from "../../store.ts";
import { getOffset, type ReadBytes, RING_BYTES, type RingFile } from "./ring-file.ts";

export const HEADER_BYTES = 24;
const [VALUES_CHECKSUM_OFFSET, VALUES_LENGTH_OFFSET, DIRECTORY_LENGTH_OFFSET, SEQUENCE_OFFSET] = [
  4, 8, 12, 16,
];
const INITIAL_BUFFER_BYTES = 256 * 1024;
const MAX_RETAINED_BUFFER_BYTES = 8 * 1024 * 1024;

/** The length of a removed key's value. */
export const REMOVED = -1;
export const UNKNOWN_ROW_ID = 0;

/** The point between 2 entries. `sequence` and `checksum` are those of the earlier entry. */
export interface Boundary {
  sequence: number;
  position: number;
  checksum: number;
  /** Of the earlier entry, without the gap after a return to offset 0. Absent if that entry was not read. */
  entryBytes?: number;
}

/**
 * A write's revision is its sequence number, unless `revisions` is present. Its row id is only a hint: the row can have
 * been created or removed since.
 */
type Directory = [keys: string[], lengths: number[], rowIds: number[], revisions?: Revision[]];

export interface Entry {
  directory: Directory;
  end: Boundary;
}

/** An entry without writes takes 1 sequence number, and its successor starts at offset 0. */
function getEnd(start: Boundary, writeCount: number, sizeBytes: number, checksum: number): Boundary {
  const position = start.position + sizeBytes;
  if (writeCount > 0)
    return { sequence: start.sequence + writeCount, position, checksum, entryBytes: sizeBytes };
  return {
    sequence: start.sequence + 1,
    position: position + getOffset(RING_BYTES - getOffset(position)),
    checksum,
    entryBytes: sizeBytes,
  };
}

const computeChecksum = (start: Boundary, header: Buffer, directory: Buffer) =>
  crc32(directory, crc32(header.subarray(VALUES_CHECKSUM_OFFSET, HEADER_BYTES), start.checksum));

/**
 * Returns undefined if there is no complete entry at `start`. The values of an entry up to `syncedSequence` are not
 * checked: it cannot be torn, and a value that was damaged later fails its own checksum, which affects no other key.
 */
export function readEntry(readBytes: ReadBytes, start: Boundary, syncedSequence: number): Entry | undefined {
  const header = readBytes(start.position, HEADER_BYTES);
  const valuesBytes = header.readUInt32LE(VALUES_LENGTH_OFFSET);
  const directoryBytes = header.readUInt32LE(DIRECTORY_LENGTH_OFFSET);
  const sizeBytes = HEADER_BYTES + valuesBytes + directoryBytes;
  if (header.readDoubleLE(SEQUENCE_OFFSET) !== start.sequence || sizeBytes > RING_BYTES) return undefined;
  const valuesPosition = start.position + HEADER_BYTES;
  const encodedDirectory = readBytes(valuesPosition + valuesBytes, directoryBytes);
  const checksum = computeChecksum(start, header, encodedDirectory);
  if (directoryBytes === 0 || checksum !== header.readUInt32LE(0)) return undefined;
  const mayBeTorn = start.sequence >= syncedSequence;
  if (
    mayBeTorn &&
    crc32(readBytes(valuesPosition, valuesBytes)) !== header.readUInt32LE(VALUES_CHECKSUM_OFFSET)
  )
    return undefined;
  const directory = JSON.parse(encodedDirectory.toString()) as Directory;
  return { directory, end: getEnd(start, directory[0].length, sizeBytes, checksum) };
}

export const readStoredChecksum = (file: RingFile, start: Boundary) =>
  file.read(start.position, 4).readUInt32LE();

/** Builds 1 entry at a time, in a buffer that it reuses. */
export class EntryBuilder {
  private buffer = Buffer.allocUnsafeSlow(INITIAL_BUFFER_BYTES);
  private directory: Directory = [[], [], []];
  /** Of the header and the values so far. */
  sizeBytes = HEADER_BYTES;

  get writeCount(): number {
    return this.directory[0].length;
  }

  /** Returns the value's length in bytes. */
  appendValue(value: string | Buffer): number {
    const [buffer, offset] = [this.reserveSpace(value.length), this.sizeBytes];
    const length = typeof value === "string" ? buffer.write(value, offset) : value.copy(buffer, offset);
    this.sizeBytes += length;
    return length;
  }

  /** As `appendValue`, of the envelope of `payload`. */
  appendEnvelope(key: string, payload: string): number {
    const buffer = this.reserveSpace(ENVELOPE_HEADER_LENGTH + payload.length);
    const length = writeEnvelope(buffer, this.sizeBytes, key, payload);
    this.sizeBytes += length;
    return length;
  }

  /** `length` is that of the value that was appended last, or `REMOVED`. Either every write of an entry has a `revision`, or none. */
  addWrite(key: string, length: number, rowId: number, revision?: Revision): void {
    const { directory } = this;
    directory[0].push(key);
    directory[1].push(length);
    directory[2].push(rowId);
    if (revision !== undefined) (directory[3] ??= []).push(revision);
  }

  /** `bytes` is valid until the next value is appended. */
  finish(start: Boundary): { bytes: Buffer; end: Boundary } {
    const { directory, writeCount, sizeBytes: valuesEnd } = this;
    const directoryBytes = this.appendValue(JSON.stringify(directory));
    const bytes = this.buffer.subarray(0, this.sizeBytes);
    bytes.writeUInt32LE(crc32(bytes.subarray(HEADER_BYTES, valuesEnd)), VALUES_CHECKSUM_OFFSET);
    bytes.writeUInt32LE(valuesEnd - HEADER_BYTES, VALUES_LENGTH_OFFSET);
    bytes.writeUInt32LE(directoryBytes, DIRECTORY_LENGTH_OFFSET);
    bytes.writeDoubleLE(start.sequence, SEQUENCE_OFFSET);
    const checksum = computeChecksum(start, bytes, bytes.subarray(valuesEnd));
    bytes.writeUInt32LE(checksum, 0);
    this.clear();
    return { bytes, end: getEnd(start, writeCount, bytes.length, checksum) };
  }

  clear(): void {
    this.directory = [[], [], []];
    this.sizeBytes = HEADER_BYTES;
    if (this.buffer.length > MAX_RETAINED_BUFFER_BYTES)
      this.buffer = Buffer.allocUnsafeSlow(INITIAL_BUFFER_BYTES);
  }

  /** Returns a buffer with space for `unitCount` more UTF-16 code units, each of which takes at most 3 bytes. */
  private reserveSpace(unitCount: number): Buffer {
    const maxSizeBytes = this.sizeBytes + 3 * unitCount;
    if (maxSizeBytes > this.buffer.length) {
      const buffer = Buffer.allocUnsafeSlow(Math.max(maxSizeBytes, 2 * this.buffer.length));
      this.buffer.copy(buffer, 0, 0, this.sizeBytes);
      this.buffer = buffer;
    }
    return this.buffer;
  }
}
