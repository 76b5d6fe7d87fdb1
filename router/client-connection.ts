/** Backpressure for the HTTP and unary gRPC interfaces, on which a client is 1 TCP connection. */
import { ShardlingError } from "../core/errors.ts";
import type { Runtime } from "../core/runtime.ts";
import {
  CallWindow,
  type CallWindowOwner,
  MethodWindow,
  type WindowedCall,
} from "../rpc/backpressure/call-window.ts";
import { getDiscardReason, isBacklogged } from "../rpc/backpressure/reply-limits.ts";
import type { MemoryBudget, Reader } from "../transport/memory-budget.ts";
import type { ClientSocket, ResponseChannel } from "../transport/network.ts";

export interface UnaryCall extends WindowedCall {
  /** Resolves with the response body. `heldMs` is how long the call was held back. */
  send: (heldMs: number) => Promise<string>;
}

interface PendingCall extends UnaryCall {
  channel: ResponseChannel;
  resolve(response: string): void;
  reject(error: unknown): void;
}

export class ClientConnection implements CallWindowOwner<PendingCall, MethodWindow>, Reader {
  unsentBytes = 0;
  lastProgressAt = 0;
  private readonly runtime: Runtime;
  private readonly budget: MemoryBudget;
  private readonly socket: ClientSocket;
  private readonly window: CallWindow<PendingCall, MethodWindow>;
  private isClosed: boolean;

  constructor(runtime: Runtime, budget: MemoryBudget, socket: ClientSocket) {
    this.runtime = runtime;
    this.budget = budget;
    this.socket = socket;
    this.window = new CallWindow(runtime, this);
    this.isClosed = socket.destroyed;
    if (!this.isClosed) budget.addReader(this);
    socket.once("close", () => this.release());
  }

  /** Sends `call` when the connection's window allows. Its response counts as unsent until `channel` finishes. */
  runCall({ type, id, method, input, send }: UnaryCall, channel: ResponseChannel): Promise<string> {
    return new Promise((resolve, reject) => {
      const call = { type, id, method, input, send, channel, resolve, reject };
      const window = this.window.admitOrHold(call);
      if (window) this.startHeldCall(call, window, 0);
    });
  }

  /** Counts `sizeBytes` as unsent. Call the returned function once, when they have been written. */
  beginWrite(sizeBytes: number): () => void {
    if (this.unsentBytes === 0) this.lastProgressAt = this.runtime.now();
    this.addUnsentBytes(sizeBytes);
    return () => {
      this.lastProgressAt = this.runtime.now();
      this.addUnsentBytes(-sizeBytes);
      this.window.startHeldCalls();
    };
  }

  /** A client that does not read cannot be sent the reason. */
  disconnect(): void {
    this.socket.destroy();
    this.release();
  }

  isBacklogged(): boolean {
    return isBacklogged(this.budget, this.unsentBytes);
  }

  createMethodWindow(): MethodWindow {
    return new MethodWindow();
  }

  startHeldCall(call: PendingCall, window: MethodWindow, heldMs: number): void {
    Promise.try(call.send, heldMs).then(
      (response) => {
        this.respond(call, response);
        this.window.completeCall(window, response.length);
      },
      (error: unknown) => {
        call.reject(error);
        this.window.completeCall(
          window,
          error instanceof ShardlingError && error.code === "rejected" ? 0 : undefined,
        );
      },
    );
  }

  private respond(call: PendingCall, response: string): void {
    const discardReason = getDiscardReason(this.budget, this.unsentBytes, response.length);
    if (discardReason)
      return call.reject(new ShardlingError("unavailable", discardReason, { applied: "unknown" }));
    call.channel.onFinished(this.beginWrite(response.length));
    call.resolve(response);
  }

  private addUnsentBytes(deltaBytes: number): void {
    if (this.isClosed) return;
    this.unsentBytes += deltaBytes;
    this.budget.add(deltaBytes);
  }

  private release(): void {
    this.addUnsentBytes(-this.unsentBytes);
    this.isClosed = true;
    this.budget.removeReader(this);
    for (const call of this.window.takeHeldCalls())
      call.reject(new ShardlingError("cancelled", "the connection closed before the call started"));
  }
}

export class ClientConnections {
  private readonly connectionsBySocket = new WeakMap<ClientSocket, ClientConnection>();
  private readonly createConnection: (socket: ClientSocket) => ClientConnection;

  constructor(runtime: Runtime, budget: MemoryBudget) {
    this.createConnection = (socket) => new ClientConnection(runtime, budget, socket);
  }

  get(socket: ClientSocket): ClientConnection {
    return this.connectionsBySocket.getOrInsertComputed(socket, this.createConnection);
  }
}
