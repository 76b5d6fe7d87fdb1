/** The network interface. gRPC implements it in production; tests and the simulation implement it in memory. */
import type { ShardlingError } from "../core/errors.ts";
import type {
  CallRequest,
  RunTransactionRequest,
  WorkflowOperation,
  WorkflowRequest,
} from "../proto/services.ts";
import type { MemoryBudget } from "./memory-budget.ts";

/** "client" calls entities, "admin" runs admin operations, and "peer" acts as a router or node. */
export type Permission = "client" | "admin" | "peer";

/** The authenticated remote end of a request. */
export interface Peer {
  ip: string;
  /** The name of its token, if the token has one. */
  identity?: string | undefined;
  permissions: readonly Permission[];
}

/** One end of a bidirectional stream. Messages are delivered in order and at most once. */
export interface MessageStream {
  /** `onWritten` is called asynchronously, when the network can accept another message. */
  write(message: Uint8Array, onWritten: () => void): void;
  /** Stops reading, which applies backpressure to the remote end. */
  pause(): void;
  resume(): void;
  /** Messages already written may still be delivered, and then a server's `reason`. The listener is not called again. */
  close(reason?: string): void;
}

export interface MessageListener {
  onMessage(message: Uint8Array): void;
  /** Called at most once, and never synchronously. */
  onClose(reason: string): void;
}

/** Opens streams to 1 address. */
export interface Dialer {
  open(listener: MessageListener): MessageStream;
  /** Returns an error if the last stream failed because of its credentials, which a retry does not fix. */
  getAuthError?(): ShardlingError | undefined;
  close(): void;
}

/** A client's TCP connection. */
export interface ClientSocket {
  readonly destroyed: boolean;
  once(event: "close", listener: () => void): unknown;
  destroy(): unknown;
}

/** Where the response to a unary call is written. */
export interface ResponseChannel {
  socket: ClientSocket;
  /** Calls `listener` once the response has left this process or was cancelled. It may not if `socket` closes. */
  onFinished(listener: () => void): void;
}

export type UnaryHandler<Request> = (
  request: Request,
  timeoutMs: number | undefined,
  peer?: Peer,
  channel?: ResponseChannel,
) => Promise<string>;

/** The unary handlers resolve with JSON, or reject with a ShardlingError. */
export interface Services {
  acceptStream(stream: MessageStream, peer?: Peer): MessageListener;
  handleCall?: UnaryHandler<CallRequest>;
  handleTransaction?: UnaryHandler<RunTransactionRequest>;
  workflowHandlers?: Record<WorkflowOperation, UnaryHandler<WorkflowRequest>>;
  /** The requests for the handlers above count against it while they arrive. */
  requestBudget?: MemoryBudget;
  handleOperation?(operation: string, inputJson: string, peer?: Peer): Promise<string>;
}

export interface Listener {
  /** HOST:PORT, with the port that was bound. */
  address: string;
  close(): Promise<void>;
}

export interface Network {
  dial(address: string): Dialer;
  listen(address: string, services: Services): Promise<Listener>;
}
