/**
 * A value that is too large for one message is written as immutable chunks, followed by a manifest under its key.
 *
 * The chunks are written after the message that the manifest is to replace. So once a manifest is committed, all
 * earlier chunks of the key belong to manifests that were replaced or can never be accepted.
 */
import { systemRuntime } from "../../core/runtime.ts";
import type { StreamApi } from "./jetstream-api.ts";
import type { ChunkManifest } from "./message-codec.ts";
import type { Subjects } from "./subjects.ts";

export class ChunkStorage {
  readonly maxChunkBytes: number;
  private readonly stream: StreamApi;
  private readonly subjects: Subjects;

  constructor(stream: StreamApi, subjects: Subjects, maxChunkBytes: number) {
    this.stream = stream;
    this.subjects = subjects;
    this.maxChunkBytes = maxChunkBytes;
  }

  async writeValue(keySubject: string, value: Buffer): Promise<ChunkManifest> {
    const { stream, subjects, maxChunkBytes } = this;
    const valueId = systemRuntime.createUniqueId();
    const chunkCount = Math.ceil(value.length / maxChunkBytes);
    const sequences = await Promise.all(
      Array.from({ length: chunkCount }, (_, index) => {
        const chunk = value.subarray(index * maxChunkBytes, (index + 1) * maxChunkBytes);
        return stream.appendMessage(subjects.getChunkSubject(keySubject, valueId, index), chunk);
      }),
    );
    return { valueId, chunkCount, firstSequence: Math.min(...sequences) };
  }

  /** Returns undefined if a chunk is missing, as it is after a concurrent write has purged it. */
  async readValue(keySubject: string, { valueId, chunkCount }: ChunkManifest): Promise<string | undefined> {
    const { stream, subjects, maxChunkBytes } = this;
    const chunks = await Promise.all(
      Array.from({ length: chunkCount }, (_, index) =>
        stream.readLastMessage(subjects.getChunkSubject(keySubject, valueId, index), maxChunkBytes),
      ),
    );
    if (!chunks.every((chunk) => chunk !== undefined)) return undefined;
    return Buffer.concat(chunks.map((chunk) => chunk.data)).toString();
  }

  purgeChunksBefore(keySubject: string, endSequence: number): Promise<void> {
    return this.stream.purgeMessages(this.subjects.getChunkSubject(keySubject, "*", "*"), endSequence);
  }

  purgeValue(keySubject: string, { valueId }: ChunkManifest): Promise<void> {
    return this.stream.purgeMessages(this.subjects.getChunkSubject(keySubject, valueId, "*"));
  }
}
