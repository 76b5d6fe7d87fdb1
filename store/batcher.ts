import { Queue } from "../core/collections/queue.ts";
import { systemRuntime } from "../core/runtime.ts";
import { getQueueFullError } from "./queue-limit.ts";

export interface BatcherOptions {
  /** For error messages. */
  storeName: string;
  /** A batch is closed once the counts or the bytes of its requests reach these limits. */
  maxCount: number;
  maxBytes: number;
  /** If set, a second batch is sent once the queued requests reach this count. The 2 may be applied in any order. */
  minOverlapCount?: number;
}

interface QueuedRequest<Request, Result> {
  request: Request;
  count: number;
  sizeBytes: number;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Returns 1 result for each request, in order. */
type SendBatch<Request, Result> = (requests: Request[], totalBytes: number) => Promise<Result[]>;

/** Keeps 1 batch in flight, or 2 with `minOverlapCount`. The requests that arrive in the meantime form the next batch. */
export class Batcher<Request, Result> {
  private readonly options: BatcherOptions;
  private readonly sendBatch: SendBatch<Request, Result>;
  private readonly queue = new Queue<QueuedRequest<Request, Result>>();
  private queuedCount = 0;
  private queuedBytes = 0;
  private inFlightCount = 0;
  private isFlushScheduled = false;

  constructor(options: BatcherOptions, sendBatch: SendBatch<Request, Result>) {
    this.options = options;
    this.sendBatch = sendBatch;
  }

  /** `count` is the number of writes in a request that is a group. */
  enqueue(request: Request, sizeBytes: number, count = 1): Promise<Result> {
    return new Promise((resolve, reject) => {
      const error = getQueueFullError(this.options.storeName, this.queuedCount, this.queuedBytes);
      if (error) return reject(error);
      this.queue.push({ request, count, sizeBytes, resolve, reject });
      this.queuedCount += count;
      this.queuedBytes += sizeBytes;
      if (this.isFlushScheduled || !this.canFlush) return;
      this.isFlushScheduled = true;
      systemRuntime.setImmediate(() => {
        this.isFlushScheduled = false;
        this.flushBatches();
      });
    });
  }

  private get canFlush(): boolean {
    if (this.inFlightCount === 0) return this.queue.size > 0;
    return this.inFlightCount === 1 && this.queuedCount >= (this.options.minOverlapCount ?? Infinity);
  }

  private flushBatches(): void {
    while (this.canFlush) void this.flushBatch();
  }

  private async flushBatch(): Promise<void> {
    this.inFlightCount++;
    const { batch, totalBytes } = this.dequeueBatch(this.options.maxCount, this.options.maxBytes);
    try {
      const requests = batch.map(({ request }) => request);
      const results = await this.sendBatch(requests, totalBytes);
      for (const [index, queued] of batch.entries()) queued.resolve(results[index]!);
    } catch (error) {
      // The rest of the queue fails too. Otherwise each of its batches would wait for its own timeout.
      for (const queued of [...batch, ...this.dequeueBatch(Infinity, Infinity).batch]) queued.reject(error);
    }
    this.inFlightCount--;
    // At once, so that the server works on the next batch while the callers handle these results.
    this.flushBatches();
  }

  private dequeueBatch(maxCount: number, maxBytes: number) {
    const batch: QueuedRequest<Request, Result>[] = [];
    let totalCount = 0;
    let totalBytes = 0;
    while (this.queue.size > 0 && totalCount < maxCount && totalBytes < maxBytes) {
      const queued = this.queue.shift()!;
      batch.push(queued);
      totalCount += queued.count;
      totalBytes += queued.sizeBytes;
    }
    this.queuedCount -= totalCount;
    this.queuedBytes -= totalBytes;
    return { batch, totalBytes };
  }
}
