import { ShardlingError } from "../../core/errors.ts";
import { addEnvelopes, putIndividually } from "../put-group.ts";
import {
  ALL_KEYS,
  type CommitOptions,
  type CommitResult,
  DamagedRecordError,
  type GroupResult,
  type Operation,
  type Page,
  type PutGroup,
  type Revision,
  type Store,
  type StoredValue,
  type WriteResult,
} from "../store.ts";
import { createUnknownResult, toWriteResult } from "../write-result.ts";
import { BatchPublisher } from "./batch-publisher.ts";
import { ChunkStorage } from "./chunks.ts";
import type { Connection } from "./connection.ts";
import type { HighWaterMark } from "./high-water-mark.ts";
import type { StreamApi } from "./jetstream-api.ts";
import { PageBuilder } from "./page-builder.ts";
import { Reader } from "./reader.ts";
import { scanLeader, type ScanMessages, scanReplica } from "./scan.ts";
import { readSnapshot, type SnapshotSource } from "./snapshot.ts";
import { findConfigViolations } from "./stream-config.ts";
import { retryDuringElection } from "./stream-setup.ts";
import type { Subjects } from "./subjects.ts";
import { findUnloadableRecords } from "./unloadable-records.ts";
import { WriteFailureExplainer } from "./write-failure.ts";
import { Writer } from "./writer.ts";

/** The server counts headers towards its payload limit. */
const HEADER_ALLOWANCE_BYTES = 256;
const MAX_MESSAGE_BYTES = 1024 * 1024;

interface StreamCapabilities {
  allowsDirectReads: boolean;
  allowsBatches: boolean;
}

/** Without replicas, nats-server 2.15 stores a batch message by message, and stops at a storage limit or a file error. */
function createBatchUnsupportedError(): ShardlingError {
  return new ShardlingError(
    "invalid_input",
    "a NATS stream with 1 replica can store part of a multi-key commit when its storage fills; " +
      "use 3 replicas or another state store, or add single-replica-batches=allow to the URL",
  );
}

export class NatsStore implements Store {
  readonly supportsLiveSnapshot = false;
  readonly listingsMayLag = true;
  private readonly connection: Connection;
  private readonly stream: StreamApi;
  private readonly subjects: Subjects;
  private readonly reader: Reader;
  private readonly writer: Writer;
  private readonly batchPublisher: BatchPublisher;
  private readonly scanMessages: ScanMessages;
  private readonly allowsBatches: boolean;
  private readonly highWaterMark: HighWaterMark;
  private readonly explainer: WriteFailureExplainer;

  constructor(
    connection: Connection,
    stream: StreamApi,
    subjects: Subjects,
    highWaterMark: HighWaterMark,
    { allowsDirectReads, allowsBatches }: StreamCapabilities,
  ) {
    this.allowsBatches = allowsBatches;
    this.connection = connection;
    this.stream = stream;
    this.subjects = subjects;
    this.highWaterMark = highWaterMark;
    this.explainer = new WriteFailureExplainer(stream, subjects.unusedSubject);
    const maxChunkBytes =
      Math.min(connection.serverInfo.max_payload, MAX_MESSAGE_BYTES) - HEADER_ALLOWANCE_BYTES;
    const chunks = new ChunkStorage(stream, subjects, maxChunkBytes);
    // In a cluster even a stream with 1 replica needs confirmed reads, since replicas can be added at any time.
    this.reader = new Reader(
      stream,
      chunks,
      connection.serverInfo.cluster === undefined ? undefined : subjects.scratchSubject,
    );
    this.writer = new Writer(stream, subjects, chunks, this.reader, (sequence) => {
      highWaterMark.recordSequence(connection, sequence);
      connection.failureLog.recordSuccess();
    });
    this.batchPublisher = new BatchPublisher(this, this.writer, (error) => this.recordFailure(error));
    this.scanMessages = allowsDirectReads ? scanReplica : scanLeader;
  }

  get(key: string): Promise<StoredValue | undefined> {
    return this.readKey(key, true);
  }

  peek(key: string): Promise<StoredValue | undefined> {
    return this.readKey(key, false);
  }

  put(key: string, value: string, expected: Revision): Promise<WriteResult> {
    return this.commit([{ kind: "put", key, value, expected }]).then(toWriteResult);
  }

  putGroup(group: PutGroup): Promise<GroupResult> {
    // Only the last message of a batch is acknowledged, which says nothing of the others unless the batch is atomic.
    return this.allowsBatches
      ? this.batchPublisher.putGroup(addEnvelopes(group))
      : putIndividually(this, group);
  }

  remove(key: string, expected: Revision): Promise<WriteResult> {
    return this.commit([{ kind: "remove", key, expected }]).then(toWriteResult);
  }

  async commit(operations: readonly Operation[], options?: CommitOptions): Promise<CommitResult> {
    if (
      !this.allowsBatches &&
      !options?.toleratesPrefix &&
      operations.filter(({ kind }) => kind !== "check").length > 1
    )
      return createUnknownResult(createBatchUnsupportedError());
    try {
      return await this.writer.commit(operations);
    } catch (error) {
      return createUnknownResult(await this.recordFailure(error));
    }
  }

  checkAtomicCommits(): void {
    if (!this.allowsBatches) throw createBatchUnsupportedError();
  }

  readSnapshot(prefix: string): AsyncIterable<Page> {
    return readSnapshot(this.createSnapshotSource(), prefix);
  }

  /** Finds stream options that let the server drop records, and the damaged records that a listing omits. */
  async checkIntegrity(): Promise<string[]> {
    const { stream, subjects } = this;
    const violations = findConfigViolations((await stream.readInfo()).config, subjects);
    const unloadable = await findUnloadableRecords(
      this.createSnapshotSource(),
      subjects.getPrefixFilter(ALL_KEYS),
    );
    return [
      ...violations.map((violation) => `in stream ${stream.name}, ${violation}`),
      ...unloadable.map(({ key, reason }) => `record ${JSON.stringify(key)} is damaged: ${reason}`),
    ];
  }

  async list(prefix: string, limit: number, cursor = "1"): Promise<Page> {
    const { stream, subjects, reader } = this;
    const filter = subjects.getPrefixFilter(prefix);
    const page = new PageBuilder();
    let nextSequence = Number(cursor);
    while (page.recordCount < limit) {
      const { messages, isComplete } = await this.scanMessages(
        stream,
        filter,
        nextSequence,
        limit - page.recordCount,
      );
      for (const message of messages) {
        if (page.isFull) return page.buildPage(String(nextSequence));
        const { subject, sequence } = message;
        nextSequence = sequence + 1;
        const keyMessage = reader.decodeAndPurgeTombstone(subject, message);
        page.addRecord(subjects.parseKey(subject), await reader.resolveRecord(subject, keyMessage));
      }
      if (isComplete) return page.buildPage();
    }
    return page.buildPage(String(nextSequence));
  }

  watch(key: string, onChange: () => void): () => void {
    return this.connection.subscribe(this.subjects.getChangeSubject(key), onChange);
  }

  async close(): Promise<void> {
    await this.highWaterMark.close(this.connection);
    await this.connection.close();
  }

  /** Returns the cause of a failed write. */
  private async recordFailure(error: unknown): Promise<unknown> {
    const cause = await this.explainer.explainFailure(error);
    if (!this.connection.isClosed) this.connection.failureLog.recordFailure(cause);
    return cause;
  }

  private createSnapshotSource(): SnapshotSource {
    const { connection, stream, subjects, reader, scanMessages } = this;
    return {
      stream,
      subjects,
      reader,
      scanMessages,
      retryRead: (read) => retryDuringElection(connection, read),
    };
  }

  private async readKey(key: string, isConfirmed: boolean): Promise<StoredValue | undefined> {
    const record = await this.reader.readRecord(this.subjects.getKeySubject(key), isConfirmed);
    if (record && "reason" in record) throw new DamagedRecordError({ key, ...record });
    return record;
  }
}
