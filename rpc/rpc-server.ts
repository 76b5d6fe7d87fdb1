/** The server side of the frame streams to a router or node. */
import { ShardlingError } from "../core/errors.ts";
import { ENTITY_CALLER_PREFIX } from "../core/ids.ts";
import type { Runtime } from "../core/runtime.ts";
import { withTimeout } from "../core/timeout.ts";
import type { Call } from "../proto/frames.ts";
import type { MemoryBudget } from "../transport/memory-budget.ts";
import type { MessageListener, MessageStream, Peer } from "../transport/network.ts";
import { ServerStream } from "./backpressure/server-stream.ts";
import { createRefusedReply, type ReplySink } from "./replies.ts";
import { isSystemMethod } from "./system-methods.ts";

const DRAIN_TIMEOUT_MS = 5000;

export type { ReplySink };

export interface CallHandler {
  /** `now` is the monotonic time from which `call.timeoutMs` counts. */
  onCall(call: Call, sink: ReplySink, now: number, peer: Peer | undefined): void;
  /** Returns the shard table for clients that subscribe to it. Only routers implement it. */
  getTableJson?(): string | undefined;
}

const requiresPeerPermission = (call: Call) =>
  isSystemMethod(call.method) || call.caller.startsWith(ENTITY_CALLER_PREFIX);

const PEER_PERMISSION_REQUIRED_REPLY = createRefusedReply(
  new ShardlingError(
    "forbidden",
    `the peer permission is required to call a system method or to use a caller id that starts with "${ENTITY_CALLER_PREFIX}"`,
  ),
);

export class RpcServer {
  private readonly runtime: Runtime;
  private readonly budget: MemoryBudget;
  private readonly handler: CallHandler;
  private readonly zone: string;
  private readonly streams = new Set<ServerStream>();
  private readonly tableSubscribers = new Set<ServerStream>();
  /** Set by `drainConnections`. Resolves when the last stream closes. */
  private drained: PromiseWithResolvers<void> | undefined;

  constructor(runtime: Runtime, budget: MemoryBudget, handler: CallHandler, zone = "") {
    this.budget = budget;
    this.runtime = runtime;
    this.handler = handler;
    this.zone = zone;
  }

  acceptStream(messageStream: MessageStream, peer: Peer | undefined): MessageListener {
    const hasPeerPermission = peer?.permissions.includes("peer") ?? true;
    const stream: ServerStream = new ServerStream(this.runtime, this.budget, messageStream, {
      onCall: (call, sink, now) => {
        if (!hasPeerPermission && requiresPeerPermission(call))
          sink.sendReply({ ...PEER_PERMISSION_REQUIRED_REPLY, tag: call.tag });
        else this.handler.onCall(call, sink, now, peer);
      },
      onTableRequest: () => {
        if (this.tableSubscribers.has(stream)) return;
        this.tableSubscribers.add(stream);
        this.publishTable([stream]);
      },
      onClose: () => {
        this.streams.delete(stream);
        this.tableSubscribers.delete(stream);
        if (this.streams.size === 0) this.drained?.resolve();
      },
    });
    this.streams.add(stream);
    stream.sendControl({ goodbye: this.drained !== undefined, zone: this.zone });
    return stream.frames;
  }

  publishTable(subscribers: Iterable<ServerStream> = this.tableSubscribers): void {
    let tableJson: string | undefined;
    for (const stream of subscribers) {
      tableJson ??= this.handler.getTableJson?.();
      if (tableJson !== undefined) stream.sendControl({ tableJson });
    }
  }

  /**
   * Asks every client to close its stream, and closes those still open after `DRAIN_TIMEOUT_MS`. The client closes
   * because only it knows that no call is in transit.
   */
  async drainConnections(): Promise<void> {
    this.drained ??= Promise.withResolvers();
    if (this.streams.size === 0) this.drained.resolve();
    for (const stream of this.streams) stream.sendControl({ goodbye: true });
    await withTimeout(this.runtime, DRAIN_TIMEOUT_MS, this.drained.promise);
    for (const stream of this.streams) stream.disconnect();
  }
}
