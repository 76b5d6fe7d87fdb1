/**
 * Detects a stream that lost its latest messages. A server that starts after a crash silently truncates a block at its
 * first bad checksum, and then reuses the sequences. So the highest acknowledged sequence is also stored in a second
 * stream, and each new session compares them before it carries a write.
 *
 * It applies only to a server without a cluster, where a restart always ends the session and no replica can lag.
 */
import type { NatsConnection } from "@nats-io/transport-node";
import { ShardlingError } from "../../core/errors.ts";
import { createErrorLogger, type Log, systemRuntime, type Timer } from "../../core/runtime.ts";
import type { Connection } from "./connection.ts";
import { Contention, retryOnContention } from "./contention-retry.ts";
import { StreamApi } from "./jetstream-api.ts";
import {
  type ApiResponse,
  checkResponse,
  hasErrorCode,
  NO_MESSAGE_FOUND,
  STREAM_NOT_FOUND,
  type StreamInfo,
} from "./jetstream-protocol.ts";
import type { Subjects } from "./subjects.ts";

const SAVE_DELAY_MS = 1000;
const REQUEST_TIMEOUT_MS = 5000;

/** Bypasses `Connection`, which does not use the session yet. Returns undefined if the stream or message does not exist. */
async function requestApi<Body>(client: NatsConnection, operation: string, body: object) {
  const options = { timeout: REQUEST_TIMEOUT_MS };
  const reply = await client.request(`$JS.API.${operation}`, JSON.stringify(body), options);
  const response = reply.json<Body & ApiResponse>();
  const code = response.error?.err_code;
  return code === STREAM_NOT_FOUND || code === NO_MESSAGE_FOUND ? undefined : checkResponse(response);
}

/** Uses compare-and-set, because another process may have saved a higher sequence. */
function advanceStoredSequence(stream: StreamApi, subject: string, sequence: number): Promise<void> {
  const data = Buffer.from(String(sequence));
  return retryOnContention<void>(async () => {
    const stored = await stream.readLastMessage(subject);
    if (Number(stored?.data.toString()) >= sequence) return undefined;
    const message = { subject, data, checkedSubject: subject, expectedSequence: stored?.sequence ?? 0 };
    const result = await stream.publishConditionally([message]);
    return result.sequence === undefined ? new Contention() : undefined;
  });
}

export class HighWaterMark {
  private readonly subjects: Subjects;
  private readonly log: Log;
  private acknowledgedSequence = 0;
  private savedSequence = 0;
  private isClosed = false;
  private saveTimer: Timer | undefined;

  constructor(subjects: Subjects, log: Log) {
    this.subjects = subjects;
    this.log = log;
  }

  /** Throws if the stream ends before a sequence that was acknowledged. */
  async verifyStream(client: NatsConnection): Promise<void> {
    const { cluster, jetstream: hasJetStream } = client.info!;
    if (cluster !== undefined || !hasJetStream) return;
    const { streamName, highWaterStreamName, highWaterSubject } = this.subjects;
    // The high-water mark is read first, because other processes advance both.
    const saved = await requestApi<{ message: { data?: string } }>(
      client,
      `STREAM.MSG.GET.${highWaterStreamName}`,
      { last_by_subj: highWaterSubject },
    );
    const savedSequence = Number(Buffer.from(saved?.message.data ?? "", "base64").toString()) || 0;
    const info = await requestApi<StreamInfo>(client, `STREAM.INFO.${streamName}`, {});
    const lastSequence = info?.state.last_seq ?? 0;
    const expectedSequence = Math.max(savedSequence, this.acknowledgedSequence);
    if (lastSequence >= expectedSequence) return;
    // Processes that start later must detect the loss too.
    if (expectedSequence > savedSequence) client.publish(highWaterSubject, String(expectedSequence));
    throw new ShardlingError(
      "unreadable",
      `stream ${streamName} has lost acknowledged writes: it ends at sequence ${lastSequence}, but had reached ` +
        `${expectedSequence}; stop every process, delete streams ${streamName} and ${highWaterStreamName} and import ` +
        `a backup, or delete only ${highWaterStreamName} to accept the loss`,
    );
  }

  recordSequence(connection: Connection, sequence: number): void {
    if (this.isClosed || connection.serverInfo.cluster !== undefined) return;
    this.acknowledgedSequence = Math.max(this.acknowledgedSequence, sequence);
    this.saveTimer ??= systemRuntime.setTimeout(SAVE_DELAY_MS, () => void this.saveSequence(connection));
  }

  async close(connection: Connection): Promise<void> {
    this.isClosed = true;
    await this.saveSequence(connection);
  }

  /** Never rejects: a high-water mark that is too low only detects less, and the next write saves it again. */
  private async saveSequence(connection: Connection): Promise<void> {
    this.saveTimer?.close();
    this.saveTimer = undefined;
    const sequence = this.acknowledgedSequence;
    if (sequence === this.savedSequence || !connection.isConnected) return;
    const { highWaterStreamName: name, highWaterSubject: subject } = this.subjects;
    const stream = new StreamApi(connection, name);
    await advanceStoredSequence(stream, subject, sequence)
      .catch(async (error: unknown) => {
        if (!hasErrorCode(error, STREAM_NOT_FOUND)) throw error;
        const config = { name, subjects: [subject], max_msgs: 1, allow_rollup_hdrs: true };
        await stream.callStreamApi("STREAM.CREATE", config);
        await advanceStoredSequence(stream, subject, sequence);
      })
      .then(
        () => (this.savedSequence = sequence),
        createErrorLogger(this.log, "debug", "could not save the high-water mark of the NATS stream"),
      );
  }
}
