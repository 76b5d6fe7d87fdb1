import { TimeoutError } from "@nats-io/transport-node";
import { getErrorMessage } from "../../core/errors.ts";
import { retryWithBackoff } from "../../core/retry.ts";
import { systemRuntime } from "../../core/runtime.ts";
import type { ConnectionOptions } from "../connection-options.ts";
import type { Store } from "../store.ts";
import { Connection, type VerifySession } from "./connection.ts";
import { HighWaterMark } from "./high-water-mark.ts";
import { StreamApi } from "./jetstream-api.ts";
import { NatsStore } from "./nats-store.ts";
import { checkStreamConfig, createStreamConfig } from "./stream-config.ts";
import { getReplicaCount, readOrCreateStream, retryDuringElection } from "./stream-setup.ts";
import { Subjects } from "./subjects.ts";
import { type NatsTarget, parseProtectedUrl } from "./url.ts";

/** Each attempt has already waited for its own timeout, so there is no delay. */
const HANDSHAKE_BACKOFF = { initialDelayMs: 0, maxDelayMs: 0, timeoutMs: 15_000 };

export async function openNats(url: string, options: ConnectionOptions): Promise<Store> {
  const { cluster, log, insecure } = options;
  const target = parseProtectedUrl(url, insecure);
  const subjects = new Subjects(cluster);
  const highWaterMark = new HighWaterMark(subjects, log);
  const connection = await openConnection(target, options, (client) => highWaterMark.verifyStream(client));
  try {
    const stream = new StreamApi(connection, subjects.streamName);
    const expectedReplicaCount = getReplicaCount(connection, target);
    const { config } = await retryDuringElection(connection, async () => {
      const info = await readOrCreateStream(stream, async () =>
        createStreamConfig(subjects, expectedReplicaCount),
      );
      checkStreamConfig(info.config, subjects, target.replicas);
      // Release 0.1 created the stream without this option, and ignores it.
      if (!info.config.allow_atomic)
        await stream.callStreamApi("STREAM.UPDATE", { ...info.config, allow_atomic: true });
      return info;
    });
    const replicas = config.num_replicas;
    if (replicas < expectedReplicaCount) log.warn({ replicas }, "the NATS stream has fewer than 3 replicas");
    const { server_name: server, version } = connection.serverInfo;
    const durability = target.isDurabilityAssumed ? "assumed" : "verified";
    log.info({ server, version, replicas, durability }, "connected to NATS");
    return new NatsStore(connection, stream, subjects, highWaterMark, {
      allowsDirectReads: config.allow_direct === true,
      allowsBatches: replicas > 1 || target.allowsSingleReplicaBatches,
    });
  } catch (error) {
    await connection.close();
    throw error;
  }
}

/** A server that requires authentication times out a stalled handshake before the client does. */
function isHandshakeTimeout(error: unknown): boolean {
  return error instanceof TimeoutError || getErrorMessage(error).includes("Authentication Timeout");
}

/** A handshake timeout means an overloaded server, and is retried. Other failures suggest a configuration error. */
async function openConnection(
  target: NatsTarget,
  options: ConnectionOptions,
  verifySession: VerifySession,
): Promise<Connection> {
  const policy = { ...HANDSHAKE_BACKOFF, shouldRetry: isHandshakeTimeout };
  try {
    return await retryWithBackoff(systemRuntime, policy, (attempt) => {
      if (attempt > 0) options.log.warn({ attempt }, "the NATS handshake timed out; retrying");
      return Connection.open(target, options, verifySession);
    });
  } catch (error) {
    if (!isHandshakeTimeout(error)) throw error;
    throw new Error(`the NATS handshake did not complete within ${policy.timeoutMs} ms`, { cause: error });
  }
}
