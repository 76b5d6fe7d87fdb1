/**
 * One connection commits batches of writes, and another runs batches of reads. Each batch is one transaction.
 * The server makes a commit visible only after syncing it, and `begin_v2` extends that to the synchronous standby.
 */
import { sumBy } from "../../core/collections/sum.ts";
import type { Log } from "../../core/runtime.ts";
import { Batcher } from "../batcher.ts";
import { FailureLog } from "../failure-log.ts";
import { addEnvelopes, putIndividually } from "../put-group.ts";
import {
  type CommitResult,
  CONFLICT,
  DamagedRecordError,
  type GroupResult,
  type Operation,
  type Page,
  type PutGroup,
  type Revision,
  type Store,
  type StoredValue,
  UNKNOWN,
  type WriteResult,
} from "../store.ts";
import { createUnknownResult, toWriteResult } from "../write-result.ts";
import {
  applyResults,
  type Commit,
  createPutStep,
  createStep,
  encodePlan,
  planCommits,
  type Step,
} from "./commit-steps.ts";
import { Connection, REQUEST_TIMEOUT_MS } from "./connection.ts";
import type { Connector } from "./connector.ts";
import { findIntegrityProblems } from "./integrity.ts";
import { sendIsolatingCorruption } from "./isolate-corruption.ts";
import { decodeListing, encodeListing } from "./listing.ts";
import { encodeByteaArray, type Row, type Statement } from "./pipeline.ts";
import { readSnapshotPages } from "./snapshot.ts";
import { WatchPoller } from "./watch-poller.ts";

const BATCH_OPTIONS = { storeName: "PostgreSQL", maxCount: 1024, maxBytes: 4 * 1024 * 1024 };
/** The lowest rate of transfer and commit that does not time out. */
const MIN_BYTES_PER_MS = 2500;
/** Added to the size of each operation of a multi-key commit, which bounds the number of steps in a batch. */
const LOCKED_OPERATION_BYTES = 1024;
const DAMAGED_KEY_REASON = "its row was found by key_hash only, so the stored key or its index is damaged";

/** "deferred" means that the value did not fit in the response. */
type ReadResult = StoredValue | undefined | DamagedRecordError | "deferred";

const getStepBytes = ({ key, value }: Step) => key.length + Buffer.byteLength(value ?? "");

export class PostgresStore implements Store {
  readonly supportsLiveSnapshot = true;
  readonly listingsMayLag = false;
  private readonly connector: Connector;
  private readonly schemaName: string;
  private readonly writer: Connection;
  private readonly reader: Connection;
  private readonly watchPoller: WatchPoller;

  /** A request is a list of independent commits. Its result is the cause of the steps that remain `UNKNOWN`, if any. */
  private readonly commitBatcher = new Batcher(BATCH_OPTIONS, async (requests: Commit[][], bytes) => {
    const [cause] = await sendIsolatingCorruption(
      ([] as Commit[]).concat(...requests),
      (commits) => this.sendCommits(commits, REQUEST_TIMEOUT_MS + bytes / MIN_BYTES_PER_MS).then(() => []),
      (_commit, error) => error,
    );
    return requests.map(() => cause);
  });
  private readonly readBatcher = new Batcher(BATCH_OPTIONS, (keys: string[]) =>
    sendIsolatingCorruption(
      keys,
      (batch) => this.sendReads(batch),
      (key, { message }) => new DamagedRecordError({ key, revision: undefined, reason: message }),
    ),
  );
  private readonly listBatcher = new Batcher({ ...BATCH_OPTIONS, maxCount: 1 }, (statements: Statement[]) =>
    sendIsolatingCorruption<Statement, Row[] | Error>(
      statements,
      async ([statement]) => [await this.reader.runTransaction(statement!)],
      (_statement, error) => error,
    ),
  );

  constructor(connector: Connector, schemaName: string, log: Log) {
    const failureLog = new FailureLog(log, "PostgreSQL");
    this.connector = connector;
    this.schemaName = schemaName;
    this.writer = new Connection(connector, failureLog);
    this.reader = new Connection(connector, failureLog);
    this.watchPoller = new WatchPoller(connector, schemaName);
  }

  async get(key: string): Promise<StoredValue | undefined> {
    for (;;) {
      const result = await this.readBatcher.enqueue(key, key.length);
      if (result instanceof Error) throw result;
      if (result !== "deferred") return result;
    }
  }

  peek(key: string): Promise<StoredValue | undefined> {
    return this.get(key);
  }

  put(key: string, value: string, expected: Revision): Promise<WriteResult> {
    return this.commit([{ kind: "put", key, value, expected }]).then(toWriteResult);
  }

  async putGroup(group: PutGroup): Promise<GroupResult> {
    const { keys, values, expected } = addEnvelopes(group);
    const steps = keys.map((key, index) => createPutStep(key, values[index]!, expected[index]!));
    const sizeBytes = sumBy(steps, getStepBytes);
    if (steps.length > BATCH_OPTIONS.maxCount || sizeBytes > BATCH_OPTIONS.maxBytes)
      return putIndividually(this, { keys, values, expected });
    const cause = await this.enqueueCommits(steps, sizeBytes);
    const revisions = steps.map(({ revision }) => revision);
    return revisions.includes(UNKNOWN) ? { revisions, cause } : { revisions };
  }

  remove(key: string, expected: Revision): Promise<WriteResult> {
    return this.commit([{ kind: "remove", key, expected }]).then(toWriteResult);
  }

  async commit(operations: readonly Operation[]): Promise<CommitResult> {
    const steps = operations.map(createStep);
    const sizeBytes = sumBy(steps, getStepBytes);
    const cause = await (steps.length === 1
      ? this.enqueueCommits(steps, sizeBytes)
      : this.enqueueCommits([steps], sizeBytes + steps.length * LOCKED_OPERATION_BYTES));
    const revisions = steps.map(({ revision }) => revision);
    if (revisions.includes(UNKNOWN)) return createUnknownResult(cause);
    return revisions.includes(CONFLICT) ? { outcome: "conflict" } : { outcome: "accepted", revisions };
  }

  readSnapshot(prefix: string): AsyncIterable<Page> {
    return readSnapshotPages(this.connector, this.schemaName, prefix, () => this.sendReads([]));
  }

  checkIntegrity(): Promise<string[]> {
    return findIntegrityProblems(this.connector, this.schemaName);
  }

  async list(prefix: string, limit: number, cursor?: string): Promise<Page> {
    const rows = await this.listBatcher.enqueue(
      encodeListing(this.schemaName, prefix, limit, cursor),
      prefix.length,
    );
    if (rows instanceof Error) throw rows;
    return decodeListing(rows);
  }

  watch(key: string, onChange: () => void): () => void {
    return this.watchPoller.addWatch(key, onChange);
  }

  close(): Promise<void> {
    this.connector.close();
    return this.watchPoller.stop();
  }

  /** Never rejects. Returns the cause of the steps that remain `UNKNOWN`. */
  private enqueueCommits(commits: Commit[], sizeBytes: number): Promise<unknown> {
    return this.commitBatcher.enqueue(commits, sizeBytes, commits.length).catch((error: unknown) => error);
  }

  private async sendCommits(commits: Commit[], timeoutMs: number): Promise<void> {
    const plan = planCommits(commits);
    const [row] = await this.writer.runTransaction(encodePlan(this.schemaName, plan), timeoutMs);
    applyResults(plan, row![0]!);
  }

  private async sendReads(keys: string[]): Promise<ReadResult[]> {
    const rows = await this.reader.runTransaction({
      text: `SELECT * FROM "${this.schemaName}".read_v2($1)`,
      values: [encodeByteaArray(keys)],
    });
    const results = keys.map((): ReadResult => undefined);
    for (const [indexText, matchedColumn, revisionText, value] of rows) {
      const [index, revision] = [Number(indexText), Number(revisionText)];
      if (matchedColumn === "key") results[index] = value === null ? "deferred" : { value: value!, revision };
      else
        results[index] = new DamagedRecordError({ key: keys[index]!, revision, reason: DAMAGED_KEY_REASON });
    }
    return results;
  }
}
