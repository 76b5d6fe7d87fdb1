/** Determines the cause of a failed publish, which the server often does not report. */
import { ShardlingError } from "../../core/errors.ts";
import { systemRuntime } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";
import type { StreamApi } from "./jetstream-api.ts";
import { JetStreamError } from "./jetstream-protocol.ts";

/** The server's `max_file_store`, and the account's limit. */
const STORAGE_LIMIT_CODES = new Set([10023, 10002]);
/** A Go file error, such as "write /data/1.blk: no space left on device". */
const FILE_ERROR_PATTERN = /\b(write|open|sync|rename|mkdir|truncate) \S*[/\\].*/;
/** The longest that a failed write waits for its cause. A later response is used for the next failure. */
const PROBE_TIMEOUT_MS = 150;

export class WriteFailureExplainer {
  private readonly stream: StreamApi;
  private readonly unusedSubject: string;
  /** Set while a probe is in flight. */
  private probe: Promise<void> | undefined;
  private fileError: string | undefined;

  /** @param unusedSubject a subject of the stream that never has a message */
  constructor(stream: StreamApi, unusedSubject: string) {
    this.stream = stream;
    this.unusedSubject = unusedSubject;
  }

  /** Returns a more specific error, or `error` itself. */
  async explainFailure(error: unknown): Promise<unknown> {
    const { name } = this.stream;
    const createError = (message: string) => new ShardlingError("unavailable", message);
    if (error instanceof JetStreamError && STORAGE_LIMIT_CODES.has(error.errorCode))
      return createError(
        `NATS has reached its storage limit (${error.message}); raise the limit or delete data`,
      );
    if (error instanceof JetStreamError && error.message.includes("maximum bytes exceeded"))
      return createError(
        `stream ${name} has reached its max_bytes; raise max_bytes, lower max_age or purge consumed messages`,
      );
    if (!this.stream.isConnected) return error;
    await (this.probe ??= withTimeout(systemRuntime, PROBE_TIMEOUT_MS, this.probeFileError()));
    if (this.fileError === undefined) return error;
    return createError(
      `nats-server cannot write stream ${name} (${this.fileError}); ` +
        "fix that, then restart nats-server, which accepts no write to the stream until it restarts",
    );
  }

  /** After a file error the server does not reply to publishes, but it returns the error to a purge, even an empty one. */
  private async probeFileError(): Promise<void> {
    const purge = this.stream.callStreamApi("STREAM.PURGE", { filter: this.unusedSubject });
    const error = await purge.catch((thrown: unknown) => thrown);
    this.fileError =
      error instanceof JetStreamError ? FILE_ERROR_PATTERN.exec(error.message)?.[0] : undefined;
    this.probe = undefined;
  }
}
