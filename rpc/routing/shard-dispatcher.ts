/**
 * Sends each call to the node that serves its shard. Routers, nodes and direct clients use it.
 *
 * A call is buffered while its shard is being handed off, is unowned, or has an unreachable owner. It is resent only
 * after `Status.retry`: if the outcome is unknown, the client decides. A call never overtakes a buffered call with the
 * same key hash.
 */
import type { ShardlingError } from "../../core/errors.ts";
import { getBackoffMs } from "../../core/jitter.ts";
import type { Runtime } from "../../core/runtime.ts";
import { formatShardName, hashShardKey } from "../../placement/ring.ts";
import { findShard, getServingOwner, type ShardTable } from "../../placement/shard-table.ts";
import {
  createUnknownTypeError,
  getShardKey,
  getTypePlacement,
  parseId,
} from "../../placement/type-catalog.ts";
import { type Call, type Reply, Status } from "../../proto/frames.ts";
import type { MemoryBudget } from "../../transport/memory-budget.ts";
import type { Network } from "../../transport/network.ts";
import { createOverloadFailure, createRefusedReply, createRetryReply, decodeFailure } from "../replies.ts";
import type { CallAttempt, CallSender } from "./call-sender.ts";
import { Connection } from "./connection.ts";
import { BUFFER_TICK_MS, type BufferedAttempt, ShardBuffer, UNKNOWN_KEY_HASH } from "./shard-buffer.ts";

const MAX_BUFFERED_BYTES = 64 * 1024 * 1024;
const MAX_RETRY_DELAY_MS = 500;
/** Above a node's default `blockTimeoutMs`. A dead node's connection closes sooner, when the table drops the node. */
const IN_FLIGHT_TIMEOUT_MS = 9000;

export interface TableSource {
  readonly table: ShardTable | undefined;
  /** Resolves after a read that began after this call or, in a direct client, a wait for a pushed table. Never rejects. */
  refresh(): Promise<void>;
}

type RetryHandler = (attempt: DispatchedAttempt, reply: Reply) => void;

/** Wraps an attempt to intercept `Status.retry`. */
class DispatchedAttempt implements BufferedAttempt {
  readonly origin: CallAttempt;
  readonly call: Call;
  readonly deadline: number;
  readonly arrivalIndex: number;
  keyHash = UNKNOWN_KEY_HASH;
  retryCount = 0;
  /** The encoded failure of the last `Status.retry`, or "". */
  lastRetryableError = "";
  /** The table has been refreshed because it lacked this call's type. */
  hasRefreshedTable = false;
  private readonly onRetry: RetryHandler;

  constructor(origin: CallAttempt, arrivalIndex: number, onRetry: RetryHandler) {
    this.origin = origin;
    this.call = origin.call;
    this.deadline = origin.deadline;
    this.arrivalIndex = arrivalIndex;
    this.onRetry = onRetry;
  }

  onReply(reply: Reply): void {
    if (reply.status === Status.retry) this.onRetry(this, reply);
    else this.origin.onReply(reply);
  }
}

export class ShardDispatcher implements CallSender {
  private readonly runtime: Runtime;
  private readonly network: Pick<Network, "dial">;
  private readonly tableSource: TableSource;
  private readonly connectionsByIncarnation = new Map<string, Connection>();
  private readonly buffer: ShardBuffer<DispatchedAttempt>;
  private readonly budget: MemoryBudget | undefined;
  private arrivalCount = 0;
  private isClosed = false;

  /** No call is buffered while `budget` is low, so that an unavailable shard leaves memory for the others. */
  constructor(
    runtime: Runtime,
    network: Pick<Network, "dial">,
    tableSource: TableSource,
    budget?: MemoryBudget,
  ) {
    this.budget = budget;
    this.runtime = runtime;
    this.network = network;
    this.tableSource = tableSource;
    this.buffer = new ShardBuffer(runtime, {
      onRelease: (attempt) => this.dispatchAttempt(attempt),
      onExpire: (attempt) => this.refuseAsUnavailable(attempt),
    });
  }

  send(origin: CallAttempt): void {
    const attempt = new DispatchedAttempt(origin, this.arrivalCount++, this.handleRetryReply);
    const isBufferFull = this.buffer.sizeBytes > MAX_BUFFERED_BYTES;
    if ((isBufferFull || this.budget?.isLow) && !this.canSendNow(attempt)) {
      const limit = isBufferFull ? `the limit is ${MAX_BUFFERED_BYTES}` : this.budget!.formatUsage();
      const message = `too many calls are buffered for unavailable shards: ${this.buffer.sizeBytes} bytes, and ${limit}`;
      return origin.onReply(createRefusedReply(createOverloadFailure(message)));
    }
    this.dispatchAttempt(attempt);
  }

  /** Sends `attempt` to 1 node, whichever shards it serves. It is neither buffered nor resent. */
  sendToNode(incarnation: string, attempt: CallAttempt): void {
    const connection = this.connectionsByIncarnation.get(incarnation);
    if (connection?.state === "open") return connection.send(attempt);
    const reason = connection
      ? `at ${connection.address} is unreachable: ${connection.lastError}`
      : "has left the cluster";
    attempt.onReply(createRetryReply(`the node ${reason}`));
  }

  /** Keeps 1 connection per node in the table, and dispatches the buffered calls again. */
  onTableChange(): void {
    const nodes = this.isClosed ? [] : (this.tableSource.table?.nodes ?? []);
    for (const { incarnation, address } of nodes)
      this.connectionsByIncarnation.getOrInsertComputed(incarnation, () => this.createConnection(address));
    const incarnations = new Set(nodes.map((node) => node.incarnation));
    for (const [incarnation, connection] of this.connectionsByIncarnation) {
      if (incarnations.has(incarnation)) continue;
      this.connectionsByIncarnation.delete(incarnation);
      if (this.isClosed) connection.close();
      else connection.closeGracefully();
    }
    this.buffer.releaseAll();
  }

  /** Returns why the connection to a node is failing, or undefined if it is open or has not failed yet. */
  getConnectionError(incarnation: string): string | undefined {
    const connection = this.connectionsByIncarnation.get(incarnation);
    return connection?.hasFailed ? connection.lastError : undefined;
  }

  close(): void {
    this.isClosed = true;
    this.buffer.close();
    this.onTableChange();
  }

  private createConnection(address: string): Connection {
    const connection: Connection = new Connection(this.runtime, this.network, address, {
      inFlightTimeoutMs: IN_FLIGHT_TIMEOUT_MS,
      onOpen: () => this.buffer.releaseAll(),
      onDisconnect: () => connection.authError && this.buffer.releaseAll(),
    });
    return connection;
  }

  private canSendNow(attempt: DispatchedAttempt): boolean {
    try {
      this.resolveKeyHash(attempt);
      return !this.buffer.has(attempt.keyHash) && this.findConnection(attempt)?.state === "open";
    } catch {
      return false;
    }
  }

  private dispatchAttempt(attempt: DispatchedAttempt): void {
    try {
      if (attempt.keyHash === UNKNOWN_KEY_HASH) this.resolveKeyHash(attempt);
    } catch (error) {
      return attempt.origin.onReply(createRefusedReply(error as ShardlingError));
    }
    const connection = this.findConnection(attempt);
    if (connection?.state === "open" && !this.buffer.has(attempt.keyHash)) return connection.send(attempt);
    const authError = connection?.authError;
    if (authError) attempt.origin.onReply(createRefusedReply(authError));
    else this.bufferAttempt(attempt, Infinity);
  }

  /** Sets `attempt.keyHash` if the table has the call's type. Throws for an invalid id or an unknown type. */
  private resolveKeyHash(attempt: DispatchedAttempt): void {
    const { call } = attempt;
    const types = this.tableSource.table?.types;
    const placement = types && getTypePlacement(types, call.type);
    if (placement) {
      attempt.keyHash = hashShardKey(getShardKey(placement, parseId(call.type, placement, call)));
    } else if (types && attempt.hasRefreshedTable) {
      throw createUnknownTypeError(types, call.type);
    } else if (types) {
      void this.tableSource.refresh().then(() => {
        attempt.hasRefreshedTable = true;
        this.buffer.releaseOnNextTick(UNKNOWN_KEY_HASH);
      });
    }
  }

  /** Returns the connection to the node that serves the attempt's shard, in any state. */
  private findConnection({ keyHash }: DispatchedAttempt): Connection | undefined {
    if (keyHash === UNKNOWN_KEY_HASH) return undefined;
    const owner = getServingOwner(findShard(this.tableSource.table!, keyHash));
    return owner === null ? undefined : this.connectionsByIncarnation.get(owner);
  }

  private readonly handleRetryReply: RetryHandler = (attempt, reply) => {
    if (reply.tableVersion > this.tableSource.table!.version) void this.tableSource.refresh();
    attempt.lastRetryableError = reply.payload;
    const delayMs = getBackoffMs(this.runtime, attempt.retryCount++, BUFFER_TICK_MS, MAX_RETRY_DELAY_MS);
    this.bufferAttempt(attempt, this.runtime.now() + delayMs);
  };

  private bufferAttempt(attempt: DispatchedAttempt, retryAt: number): void {
    if (this.isClosed) this.refuseAsUnavailable(attempt);
    else this.buffer.add(attempt, retryAt);
  }

  private refuseAsUnavailable(attempt: DispatchedAttempt): void {
    attempt.origin.onReply(
      createRefusedReply({ code: "unavailable", message: this.getBufferingReason(attempt) }),
    );
  }

  private getBufferingReason(attempt: DispatchedAttempt): string {
    const { keyHash, lastRetryableError } = attempt;
    const { table } = this.tableSource;
    if (!table?.nodes.length) return "the cluster has no shard node; start one with `shardling node`";
    if (keyHash === UNKNOWN_KEY_HASH) return "the shard table could not be read";
    const shard = `shard ${formatShardName(findShard(table, keyHash).start)}`;
    const connection = this.findConnection(attempt);
    if (!connection) return `${shard} has no serving node: it is unowned or being handed off`;
    if (connection.state !== "open")
      return `the node of ${shard} at ${connection.address} is unreachable: ${connection.lastError}`;
    return lastRetryableError
      ? decodeFailure(lastRetryableError).message
      : `${shard} is waiting for its node`;
  }
}
