import type { ShardTableCache } from "../../cluster/shard-table-cache.ts";
import { ShardlingError } from "../../core/errors.ts";
import type { Runtime } from "../../core/runtime.ts";
import { createUnknownTypeError, getTypePlacement } from "../../placement/type-catalog.ts";
import { RpcClient } from "../../rpc/client/rpc-client.ts";
import { PollMultiplexer } from "../../rpc/live-queries/poll-multiplexer.ts";
import type { CallAttempt } from "../../rpc/routing/call-sender.ts";
import { ShardDispatcher } from "../../rpc/routing/shard-dispatcher.ts";
import { DEFAULT_TIMEOUT_MS } from "../../rpc/validation.ts";
import type { Network } from "../../transport/network.ts";

const MAX_CALL_DEPTH = 8;

/** Sends this node's `ctx.call` queries and outbox messages to their owners. It opens no connection until first used. */
export class PeerClient {
  private readonly runtime: Runtime;
  private readonly network: Network;
  private readonly tableCache: ShardTableCache;
  private readonly rpcClientsByDepth = new Map<number, RpcClient>();
  private readonly multiplexersByDepth = new Map<number, PollMultiplexer>();
  private dispatcher: ShardDispatcher | undefined;
  private isClosed = false;

  constructor(runtime: Runtime, network: Network, tableCache: ShardTableCache) {
    this.runtime = runtime;
    this.network = network;
    this.tableCache = tableCache;
    tableCache.onChange(() => this.dispatcher?.onTableChange());
  }

  /** A send to a type that no node has ever hosted could never be delivered. */
  assertKnownType(type: string): void {
    const types = this.tableCache.table?.types ?? {};
    if (!getTypePlacement(types, type)) throw createUnknownTypeError(types, type);
  }

  send(attempt: CallAttempt): void {
    this.getDispatcher().send(attempt);
  }

  sendToNode(incarnation: string, attempt: CallAttempt): void {
    this.getDispatcher().sendToNode(incarnation, attempt);
  }

  /** Each depth has its own, so that outer calls cannot fill the flow-control window that their inner calls need. */
  getRpcClient(depth: number): RpcClient {
    if (this.isClosed) throw new ShardlingError("cancelled", "the node has stopped");
    if (depth > MAX_CALL_DEPTH) {
      const message = `ctx.call is nested more than ${MAX_CALL_DEPTH} deep; check whether these queries call each other in a cycle`;
      throw new ShardlingError("too_large", message);
    }
    return this.rpcClientsByDepth.getOrInsertComputed(
      depth,
      () => new RpcClient(this.runtime, this, DEFAULT_TIMEOUT_MS, { depth }),
    );
  }

  /** For the entities that live queries have read. A poll is shared only within a depth, so that no poll waits for itself. */
  getPollMultiplexer(depth: number): PollMultiplexer {
    if (this.isClosed) throw new ShardlingError("cancelled", "the node has stopped");
    return this.multiplexersByDepth.getOrInsertComputed(
      depth,
      () => new PollMultiplexer(this.runtime, this, undefined, depth),
    );
  }

  close(): void {
    this.isClosed = true;
    // A closed dispatcher refuses any later attempt.
    (this.dispatcher ??= new ShardDispatcher(this.runtime, this.network, this.tableCache)).close();
    for (const rpcClient of this.rpcClientsByDepth.values()) void rpcClient.close();
    for (const multiplexer of this.multiplexersByDepth.values()) multiplexer.close();
  }

  private getDispatcher(): ShardDispatcher {
    if (!this.dispatcher) {
      this.dispatcher = new ShardDispatcher(this.runtime, this.network, this.tableCache);
      this.dispatcher.onTableChange();
    }
    return this.dispatcher;
  }
}
