/** One connection, opened on first use and again after a failure. It runs one request at a time. */
import type { Client } from "pg";
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { getBackoffMs } from "../../core/jitter.ts";
import { sleep, systemRuntime } from "../../core/runtime.ts";
import type { FailureLog } from "../failure-log.ts";
import { createStoreClosedError } from "../validation.ts";
import { type Connector, OPEN_TIMEOUT_MS } from "./connector.ts";
import { type Row, runPipeline, type Statement } from "./pipeline.ts";

export const REQUEST_TIMEOUT_MS = 2000;

/** `data_corrupted` and `index_corrupted`. */
const CORRUPTION_CODES = ["XX001", "XX002"];
const BEGIN = { text: "BEGIN ISOLATION LEVEL READ COMMITTED" };
export const COMMIT = { text: "COMMIT" };

export const getSqlState = (error: unknown) => (error as { code?: string }).code ?? "";
const isCorruption = (error: unknown) => CORRUPTION_CODES.includes(getSqlState(error));

/** Keeps only the message, because the other fields of a `pg` error can quote a key or a value. */
function convertError(error: unknown): ShardlingError {
  if (error instanceof ShardlingError) return error;
  // A host with several addresses fails with an AggregateError that has no message.
  const reason = getErrorMessage(error instanceof AggregateError ? error.errors[0] : error);
  return new ShardlingError(isCorruption(error) ? "unreadable" : "unavailable", `PostgreSQL: ${reason}`);
}

export class Connection {
  private readonly connector: Connector;
  private readonly failureLog: FailureLog | undefined;
  private client: Client | undefined;
  private lastRequest: Promise<unknown> = Promise.resolve();
  private failureCount = 0;

  constructor(connector: Connector, failureLog?: FailureLog) {
    this.connector = connector;
    this.failureLog = failureLog;
  }

  /** Rejects with the code `unreadable` if the server reported corruption, which rolls the transaction back. */
  runTask<Result>(
    task: (client: Client) => Promise<Result>,
    timeoutMs = REQUEST_TIMEOUT_MS,
  ): Promise<Result> {
    const result = this.lastRequest.then(() => this.executeTask(task, timeoutMs));
    this.lastRequest = result.catch(() => {});
    return result;
  }

  /** Runs `statement` at READ COMMITTED, whatever the role's default is, in 1 round trip. */
  runTransaction(statement: Statement, timeoutMs?: number): Promise<Row[]> {
    return this.runTask((client) => runPipeline(client, [BEGIN, statement, COMMIT]), timeoutMs);
  }

  disconnect(): void {
    if (this.client) this.connector.destroyClient(this.client);
  }

  private async executeTask<Result>(
    task: (client: Client) => Promise<Result>,
    timeoutMs: number,
  ): Promise<Result> {
    const { connector } = this;
    if (this.failureCount > 0 && !connector.isClosed)
      await sleep(systemRuntime, getBackoffMs(systemRuntime, this.failureCount, 25, 300));
    try {
      if (!this.client || !connector.isOpen(this.client)) {
        this.client = connector.createClient();
        await connector.connect(this.client, Math.min(timeoutMs, OPEN_TIMEOUT_MS));
      }
      const { client } = this;
      const result = await connector.runRequest(client, timeoutMs, () => task(client));
      if (this.failureCount > 0) this.failureLog?.recordSuccess();
      this.failureCount = 0;
      return result;
    } catch (thrown) {
      throw await this.handleFailure(thrown);
    }
  }

  private async handleFailure(thrown: unknown): Promise<ShardlingError> {
    const { client, connector } = this;
    if (connector.isClosed) return createStoreClosedError();
    const error = convertError(thrown);
    this.failureLog?.recordFailure(error);
    if (client && isCorruption(thrown)) {
      // The other keys are still readable, so the connection is kept and there is no backoff.
      await connector
        .runRequest(client, REQUEST_TIMEOUT_MS, () => runPipeline(client, [{ text: "ROLLBACK" }]))
        .catch(() => this.disconnect());
      return error;
    }
    // A new session also loads changed defaults, such as the end of `default_transaction_read_only`.
    this.disconnect();
    this.failureCount++;
    if (error.code === "timeout") void connector.probeRoundTrip();
    return error;
  }
}
