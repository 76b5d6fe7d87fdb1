/** Reads single keys. A confirmed read is linearizable; see `confirmMessage` and `isCertainlyAbsent`. */
import { iterateAttempts } from "../../core/retry.ts";
import { systemRuntime } from "../../core/runtime.ts";
import type { DamagedRecord, StoredValue } from "../store.ts";
import type { ChunkStorage } from "./chunks.ts";
import { Contention, CONTENTION_BACKOFF, retryOnContention } from "./contention-retry.ts";
import type { StreamApi } from "./jetstream-api.ts";
import { NoRespondersError, type StreamMessage } from "./jetstream-protocol.ts";
import { decodeKeyMessage, getMessageRevision, type KeyMessage } from "./message-codec.ts";
import { SharedRequests } from "./shared-requests.ts";

const EMPTY_DATA = new Uint8Array();
/** A chunk that is missing once may be due to a concurrent writer, or to the response of a deposed leader. */
const MAX_CHUNK_MISS_COUNT = 3;
/**
 * A key that is created before a count and purged before the next read appears unloadable. If it is created and removed
 * continuously, that happens in about 25% of attempts, so only this many in a row are reported as damage.
 */
const ABSENCE_BACKOFF = { ...CONTENTION_BACKOFF, maxAttempts: 21 };

/** Undefined for an absent key. */
export type ReadResult = StoredValue | Omit<DamagedRecord, "key"> | undefined;

/** Returns undefined for a manifest too. */
function getInlineRecord(message: KeyMessage): ReadResult {
  const revision = getMessageRevision(message);
  if (message.kind === "value") return { value: message.value, revision };
  return message.kind === "damaged" ? { revision, reason: message.reason } : undefined;
}

export class Reader {
  private readonly stream: StreamApi;
  private readonly chunks: ChunkStorage;
  private readonly scratchSubject: string | undefined;
  /** The server rejects a conditional write while another for its subject is in flight, so such reads would contend. */
  private readonly confirmedReads = new SharedRequests((subject) => this.readConfirmedRecord(subject));
  private readonly barriers = new SharedRequests(() => this.writeBarrier());

  /** @param scratchSubject undefined for a server without a cluster, whose reads need no confirmation */
  constructor(stream: StreamApi, chunks: ChunkStorage, scratchSubject: string | undefined) {
    this.stream = stream;
    this.chunks = chunks;
    this.scratchSubject = scratchSubject;
  }

  async readRecord(subject: string, isConfirmed: boolean): Promise<ReadResult> {
    if (isConfirmed) return this.confirmedReads.getResult(subject);
    return this.resolveRecord(subject, await this.readUnconfirmedKey(subject));
  }

  /** Returns the record of `message`, or a later record if its chunks were purged concurrently. */
  async resolveRecord(subject: string, message: KeyMessage): Promise<ReadResult> {
    if (message.kind !== "manifest") return getInlineRecord(message);
    let missCount = 0;
    return retryOnContention<ReadResult>(async (attempt) => {
      const previousSequence = message.sequence;
      if (attempt > 0) message = await this.readConfirmedKey(subject);
      if (message.kind !== "manifest") return getInlineRecord(message);
      const { manifest } = message;
      const revision = getMessageRevision(message);
      missCount = attempt > 0 && message.sequence === previousSequence ? missCount + 1 : 0;
      if (missCount === MAX_CHUNK_MISS_COUNT)
        return {
          revision,
          reason: `not all ${manifest.chunkCount} chunks of its value are in the NATS stream`,
        };
      const value = await this.chunks.readValue(subject, manifest);
      return value === undefined ? new Contention() : { value, revision };
    });
  }

  async readConfirmedKey(subject: string): Promise<KeyMessage> {
    return this.decodeAndPurgeTombstone(subject, await this.readConfirmedMessage(subject));
  }

  async readUnconfirmedKey(subject: string): Promise<KeyMessage> {
    return this.decodeAndPurgeTombstone(subject, await this.stream.readLastMessage(subject));
  }

  /** Returns the last message that matches `filter`. */
  async readConfirmedMessage(filter: string): Promise<StreamMessage | undefined> {
    return this.confirmMessage(filter, await this.stream.readLastMessage(filter));
  }

  /** Returns a sequence such that a server that has reached it has every write acknowledged before this call. */
  async writeBarrier(): Promise<number> {
    return this.scratchSubject === undefined ? 0 : this.stream.appendMessage(this.scratchSubject, EMPTY_DATA);
  }

  /** Deletes the tombstone and earlier messages of `subject`. If it fails, the next read of the key repeats it. */
  purgeTombstone(subject: string, tombstoneSequence: number): Promise<void> {
    return this.stream.purgeMessages(subject, tombstoneSequence + 1);
  }

  decodeAndPurgeTombstone(subject: string, message: StreamMessage | undefined): KeyMessage {
    const decoded = decodeKeyMessage(message);
    if (decoded.kind === "tombstone") void this.purgeTombstone(subject, decoded.sequence);
    return decoded;
  }

  private async readConfirmedRecord(subject: string): Promise<ReadResult> {
    const lastMessage = await this.stream.readLastMessage(subject);
    if (!lastMessage && (await this.isCertainlyAbsent(subject))) return undefined;
    const message = this.decodeAndPurgeTombstone(subject, await this.confirmMessage(subject, lastMessage));
    return message.kind === "none" ? this.verifyAbsence(subject) : this.resolveRecord(subject, message);
  }

  /**
   * Returns the last message that matches `filter`, which has just been read as `firstMessage`.
   *
   * A leader that was paused and deposed still serves reads, but it cannot commit. So a message is current if a write
   * conditional on its sequence commits, or if it follows a barrier that was written during this read. The barrier is
   * for a key that changes too often for the conditional write to succeed.
   */
  private async confirmMessage(
    filter: string,
    firstMessage: StreamMessage | undefined,
  ): Promise<StreamMessage | undefined> {
    const { stream, scratchSubject } = this;
    if (scratchSubject === undefined) return firstMessage;
    let barrierSequence = Infinity;
    return retryOnContention<StreamMessage | undefined>(async (attempt) => {
      const message = attempt === 0 ? firstMessage : await stream.readLastMessage(filter);
      const expectedSequence = message?.sequence ?? 0;
      if (expectedSequence > barrierSequence) return message;
      const { sequence } = await stream.publishConditionally([
        { subject: scratchSubject, data: EMPTY_DATA, checkedSubject: filter, expectedSequence },
      ]);
      if (sequence !== undefined) return message;
      if (attempt === 0) barrierSequence = await this.barriers.getResult("");
      return new Contention();
    });
  }

  /** A count reports how far its server has got, so it needs only a barrier, which the reads of all keys share. */
  private async isCertainlyAbsent(subject: string): Promise<boolean> {
    const barrierSequence = await this.barriers.getResult("");
    try {
      return (await this.stream.countSubjects(subject, barrierSequence)) === 0;
    } catch (error) {
      if (error instanceof NoRespondersError) return false;
      throw error;
    }
  }

  /** The server responds "no message found" for a message with a bad checksum, but its subject index still has it. */
  private async verifyAbsence(subject: string): Promise<ReadResult> {
    for await (const attempt of iterateAttempts(systemRuntime, ABSENCE_BACKOFF)) {
      const message = attempt > 0 ? await this.readConfirmedKey(subject) : undefined;
      if (message && message.kind !== "none") return this.resolveRecord(subject, message);
      if ((await this.stream.countSubjects(subject)) === 0) return undefined;
    }
    return {
      revision: undefined,
      reason: "the NATS stream has a message for it that the server cannot load",
    };
  }
}
