/**
 * A commit is 1 message per operation, each conditional on the last sequence of its key's subject, published as an
 * atomic batch. A check is an empty message to the scratch subject, conditional on the checked key's subject.
 * A removal publishes a tombstone and then purges the subject up to it, so an absent key has no message, a tombstone or
 * a reservation.
 */
import { Semaphore } from "../../core/semaphore.ts";
import { ABSENT, type CommitResult, type Operation, type PutGroup, type Revision } from "../store.ts";
import type { ChunkStorage } from "./chunks.ts";
import { Contention, retryOnContention } from "./contention-retry.ts";
import type { StreamApi } from "./jetstream-api.ts";
import type { ConditionalMessage } from "./jetstream-protocol.ts";
import {
  type ChunkManifest,
  encodeManifestMessage,
  encodeRevision,
  encodeValueMessage,
  getMessageRevision,
  getRevisionSequence,
  isChunkedRevision,
  RESERVATION,
  TOMBSTONE,
} from "./message-codec.ts";
import type { Reader } from "./reader.ts";
import type { Subjects } from "./subjects.ts";

const EMPTY_DATA = Buffer.alloc(0);
/** A server that syncs each write needs about 5 ms per batch. A longer queue there would time out lease renewals too. */
const MAX_CONCURRENT_BATCHES = 32;

interface CommitStep {
  kind: Operation["kind"];
  subject: string;
  expected: Revision;
  /** For an absent key, the sequence of its tombstone or reservation, or 0. */
  expectedSequence: number;
  data: Buffer;
  /** Set once the chunks of a large value are written. */
  manifest?: ChunkManifest | undefined;
}

const needsCleanup = ({ kind, manifest, expected }: CommitStep) =>
  kind === "remove" || manifest !== undefined || isChunkedRevision(expected);

export class Writer {
  private readonly stream: StreamApi;
  private readonly subjects: Subjects;
  private readonly chunks: ChunkStorage;
  private readonly reader: Reader;
  private readonly onAcknowledged: (sequence: number) => void;
  private readonly batchSemaphore = new Semaphore(MAX_CONCURRENT_BATCHES);

  constructor(
    stream: StreamApi,
    subjects: Subjects,
    chunks: ChunkStorage,
    reader: Reader,
    onAcknowledged: (sequence: number) => void,
  ) {
    this.stream = stream;
    this.subjects = subjects;
    this.chunks = chunks;
    this.reader = reader;
    this.onAcknowledged = onAcknowledged;
  }

  /** Rejects if the outcome is unknown. */
  async commit(operations: readonly Operation[]): Promise<CommitResult> {
    const steps = operations.map((operation) => this.createStep(operation));
    let result = await this.publishSteps(steps);
    if (result instanceof Contention)
      result = await retryOnContention<number | undefined>(() => this.publishSteps(steps), result);
    const lastSequence = result ?? (await this.cleanUpAfterConflict(steps));
    if (lastSequence === undefined) return { outcome: "conflict" };
    this.onAcknowledged(lastSequence);
    // The messages of a batch have consecutive sequences.
    const firstSequence = lastSequence - steps.length + 1;
    if (steps.some(needsCleanup))
      await Promise.all(steps.map((step, index) => this.cleanUpAfterCommit(step, firstSequence + index)));
    const revisions = steps.map(({ kind, expected, manifest }, index) => {
      if (kind === "put") return encodeRevision(firstSequence + index, manifest !== undefined);
      return kind === "check" ? expected : ABSENT;
    });
    return { outcome: "accepted", revisions };
  }

  /**
   * Makes 1 attempt to publish all puts as 1 batch, and returns their revisions. Returns undefined if the server stored
   * none, or if some put needs more than 1 message. Rejects if the outcome is unknown.
   */
  async tryPutAll(groups: readonly PutGroup[]): Promise<Revision[] | undefined> {
    const steps = groups.flatMap(({ keys, values, expected }) =>
      keys.map((key, index) =>
        this.createStep({ kind: "put", key, value: values[index]!, expected: expected[index]! }),
      ),
    );
    if (
      steps.some((step) => step.data.length > this.chunks.maxChunkBytes || needsCleanup(step)) ||
      new Set(steps.map(({ subject }) => subject)).size < steps.length
    )
      return undefined;
    const { sequence } = await this.stream.publishConditionally(
      steps.map((step) => this.createMessage(step)),
    );
    if (sequence === undefined) return undefined;
    this.onAcknowledged(sequence);
    return steps.map((_, index) => encodeRevision(sequence - steps.length + 1 + index, false));
  }

  private createStep(operation: Operation): CommitStep {
    const { key, expected } = operation;
    const kind = operation.kind === "remove" && expected === ABSENT ? "check" : operation.kind;
    const markerData = kind === "remove" ? TOMBSTONE : EMPTY_DATA;
    return {
      kind,
      subject: this.subjects.getKeySubject(key),
      expected,
      expectedSequence: getRevisionSequence(expected),
      data: operation.kind === "put" ? encodeValueMessage(operation.value) : markerData,
    };
  }

  private createMessage({ kind, subject, expectedSequence, data, manifest }: CommitStep): ConditionalMessage {
    return {
      subject: kind === "check" ? this.subjects.scratchSubject : subject,
      data: manifest ? encodeManifestMessage(manifest) : data,
      checkedSubject: subject,
      expectedSequence,
    };
  }

  /** Returns the last message's sequence, or undefined if some key is certainly not at its expected revision. */
  private async publishSteps(steps: CommitStep[]): Promise<number | undefined | Contention> {
    for (const step of steps) {
      const needsChunks = step.data.length > this.chunks.maxChunkBytes && !step.manifest;
      if (needsChunks && !(await this.writeChunks(step))) return undefined;
    }
    const messages = steps.map((step) => this.createMessage(step));
    const result = await (messages.length > 1
      ? this.batchSemaphore.run(() => this.stream.publishConditionally(messages))
      : this.stream.publishConditionally(messages));
    if (result.sequence !== undefined) return result.sequence;
    const { actualSequence, retryReason } = result;
    if (actualSequence === undefined) return new Contention(retryReason);
    // The server does not name the subject. A later sequence proves a conflict, even if a deposed leader reports it.
    if (steps.every((step) => step.expected !== ABSENT && actualSequence > step.expectedSequence))
      return undefined;
    const matches = await Promise.all(steps.map((step) => this.refreshStep(step)));
    return matches.includes(false) ? undefined : new Contention();
  }

  /** Returns whether the key may be at its expected revision. For an absent key, it updates `expectedSequence`. */
  private async refreshStep(step: CommitStep): Promise<boolean> {
    if ((await this.reader.readUnconfirmedKey(step.subject)).sequence === step.expectedSequence) return true;
    const current = await this.reader.readConfirmedKey(step.subject);
    if (current.sequence === step.expectedSequence) return true;
    if (step.expected !== ABSENT || getMessageRevision(current) !== ABSENT) return false;
    step.expectedSequence = current.sequence;
    // Chunks must be later than the message that their manifest replaces.
    if (step.manifest) await this.chunks.purgeValue(step.subject, step.manifest);
    step.manifest = undefined;
    return true;
  }

  /** Returns false if the key exists and was expected to be absent. */
  private async writeChunks(step: CommitStep): Promise<boolean> {
    if (step.expected === ABSENT) {
      const reservationSequence = await this.reserveKey(step.subject);
      if (reservationSequence === undefined) return false;
      step.expectedSequence = reservationSequence;
    }
    step.manifest = await this.chunks.writeValue(step.subject, step.data.subarray(1));
    return true;
  }

  /**
   * Gives an absent key a message for the manifest to replace. A manifest that is conditional on "no message" could
   * commit after a later removal had purged its chunks. Concurrent writers share a reservation, so that 1 of them wins.
   */
  private reserveKey(subject: string): Promise<number | undefined> {
    return retryOnContention<number | undefined>(async () => {
      const current = await this.reader.readConfirmedKey(subject);
      if (current.kind === "reservation") return current.sequence;
      if (getMessageRevision(current) !== ABSENT) return undefined;
      return (await this.replaceMessage(subject, RESERVATION, current.sequence)) ?? new Contention();
    });
  }

  /** Returns the new message's sequence, or undefined if it was not accepted. */
  private async replaceMessage(subject: string, data: Buffer, expectedSequence: number) {
    const message = { subject, data, checkedSubject: subject, expectedSequence };
    return (await this.stream.publishConditionally([message])).sequence;
  }

  private async cleanUpAfterCommit(step: CommitStep, sequence: number): Promise<void> {
    const { kind, subject, expected, manifest } = step;
    if (kind === "check") return;
    if (manifest || isChunkedRevision(expected))
      await this.chunks.purgeChunksBefore(subject, manifest?.firstSequence ?? sequence);
    if (kind === "remove") await this.reader.purgeTombstone(subject, sequence);
  }

  /** Returns the last message's sequence if one leader rejected the batch while its successor accepted it. */
  private async cleanUpAfterConflict(steps: CommitStep[]): Promise<number | undefined> {
    for (const [index, { subject, manifest }] of steps.entries()) {
      if (!manifest) continue;
      const current = await this.reader.readConfirmedKey(subject);
      const currentManifest = current.kind === "manifest" ? current.manifest : undefined;
      if (currentManifest?.valueId === manifest.valueId) return current.sequence + steps.length - 1 - index;
      await this.chunks.purgeValue(subject, manifest);
      // The chunks of a damaged manifest may be the only copy of its value.
      if (current.kind !== "damaged")
        await this.chunks.purgeChunksBefore(subject, currentManifest?.firstSequence ?? current.sequence);
      const tombstoneSequence =
        current.kind === "reservation" && (await this.replaceMessage(subject, TOMBSTONE, current.sequence));
      if (tombstoneSequence) await this.reader.purgeTombstone(subject, tombstoneSequence);
    }
    await Promise.all(steps.filter(({ kind }) => kind === "remove").map((step) => this.purgeReplaced(step)));
    return undefined;
  }

  /** A server that crashed between a write and its rollup still lists the replaced revision. */
  private async purgeReplaced({ subject, expectedSequence }: CommitStep): Promise<void> {
    const currentSequence = (await this.stream.readLastMessage(subject))?.sequence ?? 0;
    if (currentSequence > expectedSequence) await this.stream.purgeMessages(subject, expectedSequence + 1);
  }
}
