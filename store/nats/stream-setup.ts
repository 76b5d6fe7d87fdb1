/** Finds or creates a stream, while other processes do the same and the servers may be electing a leader. */
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { retryWithBackoff } from "../../core/retry.ts";
import { systemRuntime } from "../../core/runtime.ts";
import type { Connection } from "./connection.ts";
import type { StreamApi } from "./jetstream-api.ts";
import {
  hasErrorCode,
  JetStreamError,
  NoRespondersError,
  STREAM_NOT_FOUND,
  type StreamConfig,
  type StreamInfo,
} from "./jetstream-protocol.ts";
import type { NatsTarget } from "./url.ts";

const ELECTION_BACKOFF = { initialDelayMs: 50, maxDelayMs: 500, timeoutMs: 15_000 };
const NO_PEERS = 10005;
const NO_LEADER = 10008;
const NAME_IN_USE = 10058;
const STREAM_OFFLINE = 10118;
const TRANSIENT_CODES = new Set([NO_PEERS, NO_LEADER, NAME_IN_USE, STREAM_NOT_FOUND, STREAM_OFFLINE]);

/** A client sees only the servers that are up, so it cannot count them. The default for any cluster is 3. */
export function getReplicaCount(connection: Connection, target: NatsTarget): number {
  return target.replicas ?? (connection.serverInfo.cluster === undefined ? 1 : 3);
}

export async function readOrCreateStream(
  stream: StreamApi,
  createConfig: () => Promise<StreamConfig>,
): Promise<StreamInfo> {
  const info = await stream.readInfo().catch(async (error: unknown) => {
    if (!hasErrorCode(error, STREAM_NOT_FOUND)) throw error;
    return stream.callStreamApi<StreamInfo>("STREAM.CREATE", await createConfig());
  });
  if (info.cluster && !info.cluster.leader) throw new NoRespondersError();
  return info;
}

export async function retryDuringElection<Result>(
  connection: Connection,
  task: () => Promise<Result>,
): Promise<Result> {
  const isJetStreamDisabled = (error: unknown) =>
    error instanceof NoRespondersError && !connection.serverInfo.jetstream;
  const shouldRetry = (error: unknown) =>
    !connection.isClosed && isTransientError(error) && !isJetStreamDisabled(error);
  try {
    return await retryWithBackoff(systemRuntime, { ...ELECTION_BACKOFF, shouldRetry }, task);
  } catch (error) {
    if (isJetStreamDisabled(error))
      throw new Error("JetStream is not enabled; start nats-server with --jetstream", { cause: error });
    if (!hasErrorCode(error, NO_PEERS)) throw error;
    const advice = "start more servers, or request fewer replicas with ?replicas=N";
    throw new Error(`${getErrorMessage(error)}; ${advice}`, { cause: error });
  }
}

function isTransientError(error: unknown): boolean {
  if (error instanceof JetStreamError) return TRANSIENT_CODES.has(error.errorCode);
  return error instanceof ShardlingError && error.code !== "invalid_input" && error.code !== "unreadable";
}
