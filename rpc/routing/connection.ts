/**
 * The client side of the frame stream to 1 server. It reconnects until it is closed.
 *
 *   connecting ──first frame──▶ open ──goodbye──▶ draining (also entered by `drain`)
 *       ▲  └─────────────┐       │                    │ last reply
 *       └──backoff── disconnected ◀──closed or idle───┘
 *
 *   any state ──closeGracefully──▶ closing ──last reply, or 100 ms──▶ closed ◀──close── any state
 *
 * Calls are sent only while it is open, so an unreachable server leaves no call with an unknown outcome.
 */
import type { ShardlingError } from "../../core/errors.ts";
import { IdleTimeout } from "../../core/idle-timeout.ts";
import { getBackoffMs } from "../../core/jitter.ts";
import type { Runtime, Timer } from "../../core/runtime.ts";
import { estimateCallSize, type Frame } from "../../proto/frames.ts";
import { type ControlFields, type FrameListener, FrameStream } from "../../transport/frame-stream.ts";
import type { Dialer, Network } from "../../transport/network.ts";
import { createOverloadFailure, createRefusedReply, createUnknownOutcomeReply } from "../replies.ts";
import type { CallAttempt } from "./call-sender.ts";
import { InFlightTable } from "./in-flight-table.ts";

const PING_INTERVAL_MS = 500;
const IDLE_TIMEOUT_MS = 2500;
/** Far above a mailbox's capacity, so that 1 slow entity cannot exhaust it. */
const MAX_IN_FLIGHT_BYTES = 256 * 1024 * 1024;
const GRACEFUL_CLOSE_TIMEOUT_MS = 100;
const SERVER_STOPPING_REASON = "the server is stopping";

export interface ConnectionListener {
  /** Replaces the idle timeout while calls are in flight, for a server that may be too busy to answer pings. */
  readonly inFlightTimeoutMs?: number;
  onOpen(connection: Connection): void;
  /** Called after each failed connection attempt and each lost stream, unless the connection was closed. */
  onDisconnect?(): void;
  onTable?(tableJson: string): void;
}

type Lifecycle =
  | { kind: "connecting" | "open" | "draining"; stream: FrameStream; idleTimeout: IdleTimeout }
  | { kind: "disconnected"; reconnectTimer: Timer }
  | { kind: "closing"; stream: FrameStream; closeTimer: Timer }
  | { kind: "closed" };

export class Connection implements FrameListener {
  readonly address: string;
  /** The availability zone that the server announced, or "". */
  zone = "";
  lastOpenedAt = -Infinity;
  /** When it last lost a stream that had been open. */
  lastDisconnectedAt = -Infinity;
  /** Why it is not open. */
  lastError = "the server has not responded yet";
  private readonly runtime: Runtime;
  private readonly listener: ConnectionListener;
  private readonly dialer: Dialer;
  private lifecycle: Lifecycle;
  private inFlight = new InFlightTable();
  private inFlightBytes = 0;
  private consecutiveFailureCount = 0;

  constructor(
    runtime: Runtime,
    network: Pick<Network, "dial">,
    address: string,
    listener: ConnectionListener,
  ) {
    this.runtime = runtime;
    this.address = address;
    this.listener = listener;
    this.dialer = network.dial(address);
    this.lifecycle = this.openStream();
  }

  get state(): Lifecycle["kind"] {
    return this.lifecycle.kind;
  }

  /** Set if the connection is not open because its credentials are unusable or the server rejected them. */
  get authError(): ShardlingError | undefined {
    return this.dialer.getAuthError?.();
  }

  /** Whether a stream has failed since the connection was last open, or since it was created. */
  get hasFailed(): boolean {
    return this.consecutiveFailureCount > 0;
  }

  /** `state` must be "open". */
  send(attempt: CallAttempt): void {
    const { lifecycle } = this;
    if (lifecycle.kind !== "open")
      throw new Error(`cannot send to ${this.address}: the connection's state is "${lifecycle.kind}"`);
    if (this.inFlightBytes > MAX_IN_FLIGHT_BYTES) {
      const message = `too many calls are in flight to ${this.address}: ${this.inFlightBytes} bytes, and the limit is ${MAX_IN_FLIGHT_BYTES}`;
      return attempt.onReply(createRefusedReply(createOverloadFailure(message)));
    }
    const { call } = attempt;
    call.tag = this.inFlight.add(attempt);
    call.timeoutMs = Math.max(0, Math.ceil(attempt.deadline - this.runtime.now()));
    this.inFlightBytes += estimateCallSize(call);
    lifecycle.stream.sendCall(call);
  }

  /** Does nothing if there is no stream. */
  sendControl(fields: ControlFields): void {
    if ("stream" in this.lifecycle) this.lifecycle.stream.sendControl(fields);
  }

  /** Acts as if the server had sent `goodbye`. Does nothing unless `state` is "open". */
  drain(): void {
    if (this.lifecycle.kind !== "open") return;
    this.lifecycle = { ...this.lifecycle, kind: "draining" };
    if (this.inFlight.size === 0) this.onClose(SERVER_STOPPING_REASON);
  }

  /** Waits briefly before closing, because replies from a server that left the cluster may still be in transit. */
  closeGracefully(): void {
    const { lifecycle } = this;
    if (this.inFlight.size === 0 || !("idleTimeout" in lifecycle)) return this.close();
    lifecycle.idleTimeout.stop();
    const closeTimer = this.runtime.setTimeout(GRACEFUL_CLOSE_TIMEOUT_MS, () =>
      this.onClose("the server left the cluster"),
    );
    this.lifecycle = { kind: "closing", stream: lifecycle.stream, closeTimer };
  }

  close(): void {
    if (this.state !== "closed") this.disconnect("the connection was closed", false);
  }

  onFrame(frame: Frame): void {
    const { lifecycle } = this;
    if ("idleTimeout" in lifecycle) {
      lifecycle.idleTimeout.reset();
      if (frame.goodbye) {
        this.lifecycle = { ...lifecycle, kind: "draining" };
        this.lastError = SERVER_STOPPING_REASON;
      } else if (lifecycle.kind === "connecting") {
        this.lifecycle = { ...lifecycle, kind: "open" };
        this.consecutiveFailureCount = 0;
        this.zone = frame.zone;
        this.lastOpenedAt = this.runtime.now();
        this.listener.onOpen(this);
      }
    }
    if (frame.tableJson) this.listener.onTable?.(frame.tableJson);
    for (const reply of frame.replies) {
      const attempt = this.inFlight.remove(reply.tag);
      if (!attempt) continue;
      this.inFlightBytes -= estimateCallSize(attempt.call);
      attempt.onReply(reply);
    }
    if (this.inFlight.size === 0 && (this.state === "draining" || this.state === "closing"))
      this.onClose(SERVER_STOPPING_REASON);
  }

  onClose(reason: string): void {
    if (this.state !== "closed") this.disconnect(reason, this.state !== "closing");
  }

  private openStream(): Lifecycle {
    const stream = new FrameStream(this.runtime, (listener) => this.dialer.open(listener), this);
    const { inFlightTimeoutMs = IDLE_TIMEOUT_MS } = this.listener;
    const getTimeoutMs = () => (this.inFlight.size > 0 ? inFlightTimeoutMs : IDLE_TIMEOUT_MS);
    const idleTimeout = new IdleTimeout(this.runtime, {
      tickMs: PING_INTERVAL_MS,
      hasJitter: true,
      getTimeoutMs,
      onTick(idleMs) {
        if (idleMs > PING_INTERVAL_MS && idleMs <= IDLE_TIMEOUT_MS) stream.sendControl({ ping: true });
      },
      onTimeout: () =>
        this.onClose(`the server sent nothing within the idle timeout of ${getTimeoutMs()} ms`),
    });
    return { kind: "connecting", stream, idleTimeout };
  }

  private disconnect(reason: string, shouldReconnect: boolean): void {
    releaseResources(this.lifecycle);
    this.lastError = reason;
    if (this.lastDisconnectedAt < this.lastOpenedAt) this.lastDisconnectedAt = this.runtime.now();
    if (shouldReconnect) {
      const delayMs = getBackoffMs(this.runtime, this.consecutiveFailureCount++, 50, 1000);
      const reconnectTimer = this.runtime.setTimeout(delayMs, () => (this.lifecycle = this.openStream()));
      this.lifecycle = { kind: "disconnected", reconnectTimer };
    } else {
      this.lifecycle = { kind: "closed" };
      this.dialer.close();
    }

    const attempts = this.inFlight.toArray();
    this.inFlight = new InFlightTable();
    this.inFlightBytes = 0;
    for (const attempt of attempts)
      attempt.onReply(createUnknownOutcomeReply(`lost the connection to ${this.address}: ${reason}`));
    if (this.state !== "closed") this.listener.onDisconnect?.();
  }
}

function releaseResources(lifecycle: Lifecycle): void {
  if (lifecycle.kind === "closed") return;
  if (lifecycle.kind === "disconnected") return void lifecycle.reconnectTimer.close();
  if (lifecycle.kind === "closing") lifecycle.closeTimer.close();
  else lifecycle.idleTimeout.stop();
  lifecycle.stream.close();
}
