/** A file that is used as a circular buffer. A position counts bytes without wrapping. */
import { closeSync, fdatasyncSync, fstatSync, ftruncateSync, openSync, readSync, writeSync } from "node:fs";

export const RING_BYTES = 128 * 1024 * 1024;
const MIN_GROWTH_BYTES = 64 * 1024;
const MAX_GROWTH_BYTES = 1024 * 1024;
const MIN_WINDOW_BYTES = 1024;
const MAX_WINDOW_BYTES = 64 * 1024;

export type ReadBytes = (position: number, length: number) => Buffer;

export const getOffset = (position: number) => position % RING_BYTES;

export class RingFile implements Disposable {
  private readonly descriptor: number;

  constructor(path: string) {
    this.descriptor = openSync(path, "r+");
  }

  /** Bytes beyond the end of the file read as zeros. */
  read(position: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    for (let start = 0; start < length;) {
      const offset = getOffset(position + start);
      const maxCount = Math.min(length - start, RING_BYTES - offset);
      const count = readSync(this.descriptor, bytes, start, maxCount, offset);
      // Only up to the end of the ring: the bytes after that are at the start of the file.
      if (count === 0) bytes.fill(0, start, start + maxCount);
      start += count || maxCount;
    }
    return bytes;
  }

  /** Returns a `read` that reads ahead, for positions that mostly increase. It does not see later writes. */
  createBufferedReader(): ReadBytes {
    let window: Buffer | undefined;
    let windowPosition = 0;
    let windowBytes = MIN_WINDOW_BYTES;
    return (position, length) => {
      const start = position - windowPosition;
      if (window && start >= 0 && start + length <= window.length)
        return window.subarray(start, start + length);
      const isSequential = window && start >= 0 && start < 2 * window.length;
      windowBytes = isSequential ? Math.min(4 * windowBytes, MAX_WINDOW_BYTES) : MIN_WINDOW_BYTES;
      window = this.read(position, Math.max(length, windowBytes));
      windowPosition = position;
      return window.subarray(0, length);
    };
  }

  write(position: number, bytes: Uint8Array): void {
    for (let start = 0; start < bytes.length;) {
      const offset = getOffset(position + start);
      start += writeSync(
        this.descriptor,
        bytes,
        start,
        Math.min(bytes.length - start, RING_BYTES - offset),
        offset,
      );
    }
  }

  /**
   * Appends zeros if the file ends at `position`. Later writes then allocate no blocks, so their sync does not wait
   * for the file system's own journal.
   */
  preallocateAfter(position: number): void {
    const offset = getOffset(position);
    if (offset === 0 || fstatSync(this.descriptor).size !== offset) return;
    const growthBytes = Math.min(Math.max(offset, MIN_GROWTH_BYTES), MAX_GROWTH_BYTES, RING_BYTES - offset);
    try {
      this.write(offset, Buffer.alloc(growthBytes));
    } catch {
      // If the disk is full, the write that needs the space reports it.
    }
  }

  /** Overwrites the range with zeros, as far as the file has it. */
  erase(startPosition: number, endPosition: number): void {
    const { size } = fstatSync(this.descriptor);
    const zeros = Buffer.alloc(MAX_GROWTH_BYTES);
    for (let position = startPosition; position < endPosition;) {
      const offset = getOffset(position);
      const length = Math.min(zeros.length, endPosition - position, RING_BYTES - offset);
      if (offset < size) this.write(position, zeros.subarray(0, Math.min(length, size - offset)));
      position += length;
    }
  }

  sync(): void {
    fdatasyncSync(this.descriptor);
  }

  truncate(sizeBytes: number): void {
    ftruncateSync(this.descriptor, sizeBytes);
  }

  [Symbol.dispose](): void {
    closeSync(this.descriptor);
  }
}
