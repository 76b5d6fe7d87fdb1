/** Sends the writes of each event-loop turn to a worker thread, so that a handler that blocks never holds the write lock. */
import { once } from "node:events";
import { extname } from "node:path";
import { Worker } from "node:worker_threads";
import { createError } from "../../core/errors.ts";
import { systemRuntime } from "../../core/runtime.ts";
import type { FailureLog } from "../failure-log.ts";
import { createUnknownGroupResult } from "../put-group.ts";
import { getQueueFullError } from "../queue-limit.ts";
import {
  CONFLICT,
  type CommitResult,
  type GroupResult,
  type Operation,
  type PutGroup,
  type Revision,
  UNKNOWN,
  type WriteResult,
} from "../store.ts";
import { createStoreClosedError } from "../validation.ts";
import { createUnknownResult } from "../write-result.ts";
import { translateError } from "./errors.ts";
import {
  type Action,
  type BatchResult,
  CHECK,
  MAX_BATCH_LENGTH,
  REMOVE,
  type WriteBatch,
} from "./write-batch.ts";

const WORKER_URL = new URL(`writer-worker${extname(import.meta.url)}`, import.meta.url);
const MAX_BATCH_OPERATIONS = 1024;
/** Such a commit is already a batch. Sending it at once overlaps its sync with the rest of the event-loop turn. */
const LARGE_COMMIT_OPERATIONS = 16;

/** A single write resolves to a `WriteResult`. */
type Waiter =
  | { kind: "write"; resolve(result: WriteResult): void }
  | { kind: "commit"; resolve(result: CommitResult): void };

interface InFlightBatch {
  message: WriteBatch;
  complete(result: GroupResult): void;
}

/** Collects the single writes and commits of 1 event-loop turn. */
class PendingBatch implements InFlightBatch {
  readonly message = {
    sizes: [] as number[],
    keys: [] as string[],
    actions: [] as Action[],
    expected: [] as Revision[],
    totalLength: 0,
  };
  readonly waiters: Waiter[] = [];

  complete({ revisions, cause }: GroupResult): void {
    let start = 0;
    for (const [index, waiter] of this.waiters.entries()) {
      const revision = revisions[start]!;
      const end = start + this.message.sizes[index]!;
      if (revision === UNKNOWN) waiter.resolve(createUnknownResult(cause));
      else if (revision === CONFLICT) waiter.resolve({ outcome: "conflict" });
      else if (waiter.kind === "write") waiter.resolve({ outcome: "accepted", revision });
      else waiter.resolve({ outcome: "accepted", revisions: revisions.slice(start, end) });
      start = end;
    }
  }
}

function getAction(operation: Operation): Action {
  if (operation.kind === "put") return operation.value;
  return operation.kind === "remove" ? REMOVE : CHECK;
}

export class Writer {
  private readonly path: string;
  private readonly failureLog: FailureLog;
  /** Started by the first write, because most connections write only one of the store's files. */
  private worker: Worker | undefined;
  private nextBatch: PendingBatch | undefined;
  private readonly inFlightBatches: InFlightBatch[] = [];
  private pendingOperationCount = 0;
  private pendingLength = 0;
  private isClosed = false;
  private onIdle: (() => void) | undefined;

  constructor(path: string, failureLog: FailureLog) {
    this.path = path;
    this.failureLog = failureLog;
  }

  write(key: string, action: Action, expected: Revision): Promise<WriteResult> {
    return new Promise((resolve) => {
      const batch = this.addWaiter({ kind: "write", resolve }, 1);
      if (batch) this.addOperation(batch, key, action, expected);
    });
  }

  /** A group is already a batch, so it is sent at once. `totalLength` is as in `WriteBatch`. */
  putGroup({ keys, values, expected, needsEnvelopes }: PutGroup, totalLength: number): Promise<GroupResult> {
    const cause = this.getRefusal();
    if (cause) return Promise.resolve(createUnknownGroupResult({ keys }, cause));
    this.pendingOperationCount += keys.length;
    this.pendingLength += totalLength;
    return new Promise((complete) =>
      this.sendBatch({
        message: { sizes: undefined, keys, actions: values, expected, totalLength, needsEnvelopes },
        complete,
      }),
    );
  }

  commit(operations: readonly Operation[]): Promise<CommitResult> {
    return new Promise((resolve) => {
      const batch = this.addWaiter({ kind: "commit", resolve }, operations.length);
      if (!batch) return;
      for (const operation of operations)
        this.addOperation(batch, operation.key, getAction(operation), operation.expected);
      if (operations.length >= LARGE_COMMIT_OPERATIONS) this.flushBatch();
    });
  }

  /** Waits for pending writes. Must be called at most once. */
  async close(): Promise<void> {
    this.isClosed = true;
    if (this.pendingOperationCount > 0) await new Promise<void>((resolve) => (this.onIdle = resolve));
    if (!this.worker) return;
    this.worker.postMessage(null);
    await once(this.worker, "exit");
  }

  private getRefusal(): Error | undefined {
    if (this.isClosed) return createStoreClosedError();
    return getQueueFullError(this.path, this.pendingOperationCount, this.pendingLength);
  }

  /** Returns the batch for the waiter's operations, or resolves the waiter with a failure and returns undefined. */
  private addWaiter(waiter: Waiter, operationCount: number): PendingBatch | undefined {
    const error = this.getRefusal();
    if (error) {
      waiter.resolve(createUnknownResult(error));
      return undefined;
    }
    const { nextBatch } = this;
    if (!nextBatch) systemRuntime.setImmediate(() => this.flushBatch());
    else if (
      nextBatch.message.keys.length >= MAX_BATCH_OPERATIONS ||
      nextBatch.message.totalLength >= MAX_BATCH_LENGTH
    )
      this.flushBatch();
    const batch = (this.nextBatch ??= new PendingBatch());
    batch.waiters.push(waiter);
    batch.message.sizes.push(operationCount);
    return batch;
  }

  private addOperation(batch: PendingBatch, key: string, action: Action, expected: Revision): void {
    const length = key.length + (typeof action === "string" ? action.length : 0);
    batch.message.keys.push(key);
    batch.message.actions.push(action);
    batch.message.expected.push(expected);
    batch.message.totalLength += length;
    this.pendingLength += length;
    this.pendingOperationCount++;
  }

  private flushBatch(): void {
    const batch = this.nextBatch;
    if (!batch) return;
    this.nextBatch = undefined;
    this.sendBatch(batch);
  }

  private sendBatch(batch: InFlightBatch): void {
    this.inFlightBatches.push(batch);
    (this.worker ??= this.startWorker()).postMessage(batch.message);
  }

  /** It inherits no flags, so it does not load the host program's preload modules. */
  private startWorker(): Worker {
    return new Worker(WORKER_URL, { workerData: this.path, execArgv: [], name: "shardling store writer" })
      .on("message", (results: BatchResult[]) => {
        for (const { revisions, failure } of results)
          this.completeOldestBatch(revisions, failure && createError(failure));
      })
      .on("error", (error) => {
        this.worker = undefined;
        while (this.inFlightBatches.length > 0)
          this.completeOldestBatch(
            this.inFlightBatches[0]!.message.keys.map(() => UNKNOWN),
            translateError(this.path, error),
          );
      });
  }

  private completeOldestBatch(revisions: number[], error: Error | undefined): void {
    const batch = this.inFlightBatches.shift()!;
    if (error) this.failureLog.recordFailure(error);
    else if (revisions[0] !== CONFLICT) this.failureLog.recordSuccess();
    batch.complete({ revisions, cause: error });
    this.pendingLength -= batch.message.totalLength;
    this.pendingOperationCount -= batch.message.keys.length;
    if (this.pendingOperationCount === 0) this.onIdle?.();
  }
}
