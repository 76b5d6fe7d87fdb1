/**
 * Sends the index updates of all of an incarnation's entities, with 1 batch in flight per partition, so a hot key costs
 * 1 command for many updates.
 *
 * A partition stores nothing per entity or per removed row. Instead it refuses a batch that is older than one it has
 * applied, by the sender's table version and then by the sender's batch number (index-entity.ts). An entity's successive
 * owners serve it at increasing table versions, so a delayed update can never overwrite a later one.
 */
import { decodeValue } from "../../core/codec/value-codec.ts";
import { Queue } from "../../core/collections/queue.ts";
import { type Failure, toShardlingError } from "../../core/errors.ts";
import { type Runtime, sleep, yieldToEventLoop } from "../../core/runtime.ts";
import type { ShardTable } from "../../placement/shard-table.ts";
import { INDEX_ENTITY_TYPE } from "../../rpc/index-protocol.ts";
import { APPLY_INDEX_UPDATES } from "../../rpc/system-methods.ts";
import type { PeerClient } from "../node/peer-client.ts";
import type { Delivery } from "../outbox/delivery-limiter.ts";

/** In bytes. With 1 more submission, a batch stays below the limit of an argument. */
const MAX_BATCH_BYTES = 256 * 1024;
/** Each batch rewrites the partition's record. Unless it was full, the next waits this many times its duration, and so is larger. */
const PAUSE_FACTOR = 10;
const MAX_PAUSE_MS = 250;
const BATCH_TIMEOUT_MS = 10_000;
/** So that a large batch does not delay calls. */
const COMPLETIONS_PER_YIELD = 32;

/** Null removes the row. */
export type RowUpdate = [rowKey: string, pageItem: string | null];

export interface UpdateBatch {
  cluster: string;
  tableVersion: number;
  sender: string;
  batchNumber: number;
  updates: RowUpdate[];
}

interface Submission {
  /** Encoded `RowUpdate`s, joined by commas. */
  updatesJson: string;
  delivery: Delivery<Failure | undefined>;
}

export class IndexUpdateBatcher {
  private readonly runtime: Runtime;
  private readonly peerClient: PeerClient;
  private readonly incarnationId: string;
  private readonly getAppliedTable: () => ShardTable | undefined;
  /** It has an entry while the partition has a batch in flight. */
  private readonly queuesByPartition = new Map<string, Queue<Submission>>();
  private batchCount = 0;

  /**
   * `getAppliedTable` returns the table by which the incarnation serves its entities, or undefined without a valid lease:
   * an evicted node can read the table by which its successor serves them.
   */
  constructor(
    { runtime, peerClient }: { runtime: Runtime; peerClient: PeerClient },
    incarnationId: string,
    getAppliedTable: () => ShardTable | undefined,
  ) {
    this.runtime = runtime;
    this.peerClient = peerClient;
    this.incarnationId = incarnationId;
    this.getAppliedTable = getAppliedTable;
  }

  /** The updates are applied atomically. `delivery` must be cancelled as soon as its entity is no longer served. */
  submitUpdates(partitionId: string, updatesJson: string, delivery: Submission["delivery"]): void {
    const isSending = this.queuesByPartition.has(partitionId);
    const queue = this.queuesByPartition.getOrInsertComputed(partitionId, () => new Queue());
    queue.push({ updatesJson, delivery });
    if (!isSending) void this.drainQueue(partitionId, queue);
  }

  private async drainQueue(partitionId: string, queue: Queue<Submission>): Promise<void> {
    while (queue.size > 0) {
      // The other entities of the same store commit join the batch.
      await yieldToEventLoop(this.runtime);
      const submissions: Submission[] = [];
      let sizeBytes = 0;
      while (queue.size > 0 && sizeBytes < MAX_BATCH_BYTES) {
        const submission = queue.shift()!;
        if (submission.delivery.isCancelled) submission.delivery.complete(undefined);
        else {
          submissions.push(submission);
          sizeBytes += Buffer.byteLength(submission.updatesJson);
        }
      }
      if (submissions.length === 0) continue;
      const sentAt = this.runtime.now();
      const failure = await this.sendBatch(partitionId, submissions).catch(toShardlingError);
      void this.completeDeliveries(submissions, failure);
      const pauseMs = Math.min(MAX_PAUSE_MS, PAUSE_FACTOR * (this.runtime.now() - sentAt));
      if (pauseMs >= 1 && sizeBytes < MAX_BATCH_BYTES) await sleep(this.runtime, pauseMs);
    }
    this.queuesByPartition.delete(partitionId);
  }

  /** The next batch does not wait for it: on a busy node, each yield takes as long as a batch does. */
  private async completeDeliveries(submissions: Submission[], failure: Failure | undefined): Promise<void> {
    for (const [index, { delivery }] of submissions.entries()) {
      if ((index + 1) % COMPLETIONS_PER_YIELD === 0) await yieldToEventLoop(this.runtime);
      delivery.complete(failure);
    }
  }

  /** It reads the table version in the tick in which `submissions` were found not to be cancelled. */
  private async sendBatch(partitionId: string, submissions: Submission[]): Promise<Failure | undefined> {
    const table = this.getAppliedTable();
    if (!table) return { code: "unavailable", message: "the node has no valid lease" };
    const { cluster, version: tableVersion } = table;
    const header: Omit<UpdateBatch, "updates"> = {
      cluster,
      tableVersion,
      sender: this.incarnationId,
      batchNumber: ++this.batchCount,
    };
    const updatesJson = submissions.map((submission) => submission.updatesJson).join();
    const input = `${JSON.stringify(header).slice(0, -1)},"updates":[${updatesJson}]}`;
    const target = { type: INDEX_ENTITY_TYPE, id: partitionId, composite: false };
    const isApplied = await this.peerClient
      .getRpcClient(0)
      .call(target, APPLY_INDEX_UPDATES, input, { timeoutMs: BATCH_TIMEOUT_MS }, decodeValue);
    if (isApplied) return undefined;
    return {
      code: "unavailable",
      message: `index partition ${partitionId} has seen a shard table after version ${tableVersion}`,
    };
  }
}
