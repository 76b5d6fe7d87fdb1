/**
 * The JetStream stream of domain events. Any NATS consumer can read it.
 *
 * All streams share the server's storage limit, and at that limit lease renewals fail too. So this stream has its own
 * byte limit, at which it rejects new events rather than drop stored ones. A rejected event stays in its entity's outbox.
 */
import { hash } from "node:crypto";
import { headers, nanos } from "@nats-io/transport-node";
import { MAX_ID_BYTES } from "../../core/ids.ts";
import { exceedsBytes } from "../../core/text.ts";
import type { ConnectionOptions } from "../connection-options.ts";
import { createStoreClosedError } from "../validation.ts";
import { Connection } from "./connection.ts";
import { readFreeBytes } from "./free-storage.ts";
import { StreamApi } from "./jetstream-api.ts";
import { NoRespondersError } from "./jetstream-protocol.ts";
import { getReplicaCount, readOrCreateStream, retryDuringElection } from "./stream-setup.ts";
import { encodeToken } from "./subjects.ts";
import { type NatsTarget, parseProtectedUrl } from "./url.ts";
import { WriteFailureExplainer } from "./write-failure.ts";

const RETENTION_MS = 7 * 24 * 3_600_000;
const FREE_STORAGE_FRACTION = 0.25;
/** Used if neither the servers nor the account report a storage limit. */
const FALLBACK_MAX_BYTES = 256 * 1024 * 1024;

interface ConnectedStream {
  connection: Connection;
  stream: StreamApi;
  explainer: WriteFailureExplainer;
}

/** The JSON of a composite id can be too long for a subject, and the server would then close the connection. */
function encodeIdToken(idText: string): string {
  return exceedsBytes(idText, MAX_ID_BYTES)
    ? `==${hash("sha256", idText, "base64url")}`
    : encodeToken(idText);
}

/** Connects on first use. The configuration of a stream that already has a byte limit is not modified. */
export class EventStream {
  private readonly target: NatsTarget;
  private readonly options: ConnectionOptions;
  /** Both promises are cleared on failure, so that the next `publish` repeats the step. */
  private connecting: Promise<ConnectedStream> | undefined;
  private configuring: Promise<void> | undefined;
  private isClosed = false;

  constructor(url: string, options: ConnectionOptions) {
    this.target = parseProtectedUrl(url, options.insecure);
    this.options = options;
  }

  /** JetStream deduplicates by `eventId` for 2 minutes. */
  async publish(entityType: string, idText: string, eventId: string, json: string): Promise<void> {
    if (this.isClosed) throw createStoreClosedError();
    this.connecting ??= this.connect().catch((error: unknown) => {
      this.connecting = undefined;
      throw error;
    });
    const { connection, stream, explainer } = await this.connecting;
    const subject = `shardling-events.${this.options.cluster}.${encodeToken(entityType)}.${encodeIdToken(idText)}`;
    const eventHeaders = headers();
    eventHeaders.set("Nats-Msg-Id", eventId);
    try {
      await (this.configuring ??= this.configureStream(connection, stream).catch((error: unknown) => {
        this.configuring = undefined;
        throw error;
      }));
      await stream.appendMessage(subject, Buffer.from(json), eventHeaders);
      connection.failureLog.recordSuccess();
    } catch (error) {
      // The stream may have been deleted.
      if (error instanceof NoRespondersError) this.configuring = undefined;
      const failure = await explainer.explainFailure(error);
      if (!this.isClosed) connection.failureLog.recordFailure(failure);
      throw failure;
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await (await this.connecting?.catch(() => undefined))?.connection.close();
  }

  private async connect(): Promise<ConnectedStream> {
    const { cluster } = this.options;
    const connection = await Connection.open(this.target, this.options);
    const stream = new StreamApi(connection, `SHARDLING-EVENTS_${cluster}`);
    // The subject of an event has 1 more token.
    const explainer = new WriteFailureExplainer(stream, `shardling-events.${cluster}.unused`);
    return { connection, stream, explainer };
  }

  private async configureStream(connection: Connection, stream: StreamApi): Promise<void> {
    const createByteLimit = async (replicaCount: number, storedBytes: number) => {
      const freeBytes = await readFreeBytes(connection, stream, replicaCount);
      const addedBytes = freeBytes === undefined ? FALLBACK_MAX_BYTES : freeBytes * FREE_STORAGE_FRACTION;
      // A limit below `storedBytes` would drop events.
      return { max_bytes: storedBytes + Math.max(1, Math.floor(addedBytes)), discard: "new" };
    };
    await retryDuringElection(connection, async () => {
      const replicaCount = getReplicaCount(connection, this.target);
      const { config, state } = await readOrCreateStream(stream, async () => ({
        name: stream.name,
        subjects: [`shardling-events.${this.options.cluster}.>`],
        num_replicas: replicaCount,
        max_age: nanos(RETENTION_MS),
        ...(await createByteLimit(replicaCount, 0)),
      }));
      if (config.max_bytes !== -1) return;
      const byteLimit = await createByteLimit(config.num_replicas, state.bytes);
      await stream.callStreamApi("STREAM.UPDATE", { ...config, ...byteLimit });
    });
  }
}
