/** The thread that writes one SQLite file and its journal. All batches that arrive before it has the write lock share one sync. */
import { parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { UNKNOWN } from "../store.ts";
import { isCorruptionError, translateError } from "./errors.ts";
import { JournalCopier } from "./journal/journal-copier.ts";
import { JournalWriter } from "./journal/journal-writer.ts";
import { isJournaled } from "./journal/journaled-keys.ts";
import { Maintenance } from "./maintenance.ts";
import { type BatchResult, MAX_BATCH_LENGTH, type WriteBatch } from "./write-batch.ts";
import { WriteConnection } from "./write-connection.ts";
import { applyCommit } from "./write-target.ts";

/** Bounds how long one process holds the write lock. */
const MAX_TRANSACTION_OPERATIONS = 2048;

const path = workerData as string;
const port = parentPort!;
let connection: WriteConnection | undefined;
let journal: JournalWriter | undefined;
let copier: JournalCopier | undefined;
let maintenance: Maintenance | undefined;
/** Received, and not part of a transaction yet. */
let nextBatch: WriteBatch | undefined;
/** Reported with the next result. */
let backgroundError: unknown;

// Each failed attempt to take the write lock throws.
Error.stackTraceLimit = 0;

/** What a transaction writes, and so which locks it takes. */
interface Targets {
  readonly writesJournal: boolean;
  readonly writesRows: boolean;
}

const getTargets = (keys: readonly string[]): Targets => ({
  writesJournal: keys.some(isJournaled),
  writesRows: !keys.every(isJournaled),
});

function forEachCommit({ sizes, keys }: WriteBatch, visit: (start: number, end: number) => void): void {
  for (let start = 0, commitIndex = 0; start < keys.length;)
    visit(start, (start += sizes?.[commitIndex++] ?? 1));
}

function createResult({ keys }: WriteBatch, error?: unknown): BatchResult {
  const revisions = keys.map(() => UNKNOWN);
  return error === undefined ? { revisions } : { revisions, failure: createFailure(error) };
}

function createFailure(error: unknown): NonNullable<BatchResult["failure"]> {
  const { code, message } = translateError(path, error);
  return { code, message };
}

/** Appends the batches that have arrived since `batches` was received, up to the first that `canJoin` rejects. */
function receiveQueuedBatches(batches: WriteBatch[], canJoin = (_batch: WriteBatch) => true): void {
  let operationCount = 0;
  let totalLength = 0;
  for (let index = 0; index < batches.length; index++) {
    operationCount += batches[index]!.keys.length;
    totalLength += batches[index]!.totalLength;
    if (index < batches.length - 1) continue;
    if (operationCount >= MAX_TRANSACTION_OPERATIONS || totalLength >= MAX_BATCH_LENGTH) return;
    nextBatch ??= receiveMessageOnPort(port)?.message as WriteBatch | undefined;
    if (!nextBatch || !canJoin(nextBatch)) return;
    batches.push(nextBatch);
    nextBatch = undefined;
  }
}

function runTransaction<Result>({ writesJournal, writesRows }: Targets, apply: () => Result): Result {
  connection ??= new WriteConnection(path);
  maintenance ??= new Maintenance(connection, () => copier);
  if (!writesJournal) return connection.runTransaction(apply);
  journal ??= new JournalWriter(connection);
  copier ??= new JournalCopier(connection, journal, (error) => (backgroundError = error));
  return copier.runWithSpace(apply, writesRows);
}

function applyRange(batch: WriteBatch, start: number, end: number, { revisions }: BatchResult): void {
  applyCommit(isJournaled(batch.keys[start]!) ? journal! : connection!, batch, start, end, revisions);
}

function applyBatch(batch: WriteBatch): BatchResult {
  const result = createResult(batch);
  forEachCommit(batch, (start, end) => applyRange(batch, start, end, result));
  return result;
}

/** A damaged page fails its whole transaction, so each commit gets its own and the others succeed. */
function applyCommitsSeparately(batch: WriteBatch): BatchResult {
  const result = createResult(batch);
  forEachCommit(batch, (start, end) => {
    try {
      runTransaction(getTargets([batch.keys[start]!]), () => applyRange(batch, start, end, result));
    } catch (error) {
      result.revisions.fill(UNKNOWN, start, end);
      result.failure = createFailure(error);
    }
  });
  return result;
}

function applyBatches(batches: WriteBatch[]): BatchResult[] {
  const targets = getTargets(batches[0]!.keys);
  const canJoin = ({ keys }: WriteBatch) =>
    keys.every((key) => (isJournaled(key) ? targets.writesJournal : targets.writesRows));
  let mayHaveAppended = false;
  try {
    return runTransaction(targets, () => {
      receiveQueuedBatches(batches, canJoin);
      const results = batches.map(applyBatch);
      mayHaveAppended = targets.writesJournal;
      return results;
    });
  } catch (error) {
    // SQLite's COMMIT follows the append and cannot undo it. Repeated, the entry's commits would conflict with themselves.
    if (connection && isCorruptionError(error) && !mayHaveAppended)
      return batches.map(applyCommitsSeparately);
    // Otherwise each queued batch would wait for the lock timeout in turn.
    receiveQueuedBatches(batches);
    return batches.map((batch) => createResult(batch, error));
  }
}

async function closeThread(): Promise<void> {
  await maintenance?.finish();
  journal?.[Symbol.dispose]();
  connection?.close();
  port.close();
}

// The writer sends null, which closes the thread, only when no batch is in flight.
port.on("message", (message: WriteBatch | null) => {
  if (!message) return void closeThread();
  for (nextBatch = message; nextBatch;) {
    const batches = [nextBatch];
    nextBatch = undefined;
    const results = applyBatches(batches);
    if (backgroundError) results[0]!.failure ??= createFailure(backgroundError);
    backgroundError = undefined;
    port.postMessage(results);
    maintenance?.runAfterBatches(batches);
  }
});
