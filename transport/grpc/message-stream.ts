import type { Readable, Writable } from "node:stream";
import type { MessageListener, MessageStream } from "../network.ts";

/** Adapts the client or server end of a bidirectional gRPC call. */
export class GrpcMessageStream implements MessageStream {
  private readonly call: Readable & Writable;
  private readonly endCall: (reason?: string) => void;
  /** Undefined before `setListener` and after `close`. */
  private listener: MessageListener | undefined;

  constructor(call: Readable & Writable, endCall: (reason?: string) => void) {
    this.call = call;
    this.endCall = endCall;
  }

  /** Starts reading. */
  setListener(listener: MessageListener): void {
    this.listener = listener;
    this.call.on("data", (message: Uint8Array) => this.listener?.onMessage(message));
  }

  /** Closes the stream and notifies the listener, after the peer or the network has ended the call. */
  handleRemoteClose(reason: string): void {
    const { listener } = this;
    this.close();
    listener?.onClose(reason);
  }

  write(message: Uint8Array, onWritten: () => void): void {
    if (this.listener) this.call.write(message, onWritten);
  }

  pause(): void {
    this.call.pause();
  }

  resume(): void {
    this.call.resume();
  }

  close(reason?: string): void {
    if (!this.listener) return;
    this.listener = undefined;
    this.endCall(reason);
  }
}
