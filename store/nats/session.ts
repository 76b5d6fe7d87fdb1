/** One TCP connection to one NATS server: its checks, reply inbox, pings and failure detection. It is never reopened. */
import { type Msg, type NatsConnection, PermissionViolationError } from "@nats-io/transport-node";
import { IdleTimeout } from "../../core/idle-timeout.ts";
import { type Runtime, systemRuntime } from "../../core/runtime.ts";
import { TICK_MS } from "../tick.ts";
import type { ServerConnection } from "./connect.ts";
import type { Request } from "./request-multiplexer.ts";
import { RoundTripEstimator } from "./round-trip-estimator.ts";
import { ServerCheck } from "./server-check.ts";
import type { Address } from "./url.ts";

const PING_AFTER_IDLE_MS = 2 * TICK_MS;
/** A busy connection is never idle, but still needs round-trip samples. */
const PING_INTERVAL_TICKS = 10;
/** Another server of the cluster can restart with different settings during this session. */
const SERVER_CHECK_INTERVAL_TICKS = 100;

export interface SessionListener {
  getRequestTimeoutMs: () => number;
  onReply: (requestId: string, reply: Msg) => void;
  /** The denied request itself only times out. */
  onPermissionDenied: (error: Error) => void;
  /** May be called more than once. `isUnsafe` means that a server failed the `ServerCheck`. */
  onFailure: (reason: string, isUnsafe?: boolean) => void;
}

export class Session {
  readonly client: NatsConnection;
  readonly address: Address;
  readonly serverCheck: ServerCheck;
  readonly roundTrip = new RoundTripEstimator();
  private readonly inboxPrefix = `_INBOX.${systemRuntime.createUniqueId()}.`;
  /** Set from `start` to `close`. */
  private active: { listener: SessionListener; idleTimeout: IdleTimeout } | undefined;
  private tickCount = 0;
  private isPingInFlight = false;

  constructor({ connection, address }: ServerConnection, isDurabilityAssumed: boolean) {
    this.client = connection;
    this.address = address;
    this.serverCheck = new ServerCheck(connection, isDurabilityAssumed);
    void this.dispatchPermissionErrors();
    this.sendPing();
  }

  start(tickRuntime: Runtime, listener: SessionListener): void {
    const idleTimeout = new IdleTimeout(tickRuntime, {
      tickMs: TICK_MS,
      getTimeoutMs: () => PING_AFTER_IDLE_MS + listener.getRequestTimeoutMs(),
      onTick: (idleMs) => this.handleTick(idleMs),
      onTimeout: (idleMs) => listener.onFailure(`the server sent no response for ${idleMs} ms`),
    });
    this.active = { listener, idleTimeout };
    this.client.subscribe(`${this.inboxPrefix}*`, {
      callback: (error, reply) => {
        if (error || !this.active) return;
        idleTimeout.reset();
        listener.onReply(reply.subject.slice(this.inboxPrefix.length), reply);
      },
    });
    void this.client.closed().then((error) => listener.onFailure(error?.message ?? "it was closed"));
    void this.serverCheck.unsafeServerError.then((error) => listener.onFailure(error.message, true));
  }

  sendRequest({ subject, data, headers, precedingMessages = [] }: Request, requestId: string): void {
    for (const message of precedingMessages)
      this.client.publish(message.subject, message.data, { headers: message.headers });
    this.client.publish(subject, data, { reply: this.inboxPrefix + requestId, headers });
  }

  /** Can take 2 s if the server is frozen. No reply is delivered after the call. */
  close(): Promise<void> {
    this.active?.idleTimeout.stop();
    this.active = undefined;
    return this.client.close();
  }

  private handleTick(idleMs: number): void {
    if (++this.tickCount % SERVER_CHECK_INTERVAL_TICKS === 0 && this.serverCheck.reports.size > 0)
      this.serverCheck.requestReports();
    if (idleMs >= PING_AFTER_IDLE_MS || this.tickCount % PING_INTERVAL_TICKS === 0) this.sendPing();
  }

  private sendPing(): void {
    if (this.isPingInFlight) return;
    this.isPingInFlight = true;
    const startMs = systemRuntime.now();
    // A ping fails only if the connection closes, which `start` observes.
    this.client.flush().then(
      () => {
        this.isPingInFlight = false;
        this.roundTrip.addSample(systemRuntime.now() - startMs);
        this.active?.idleTimeout.reset();
      },
      () => {},
    );
  }

  /** A denied publish gets no reply, only an asynchronous error that names its subject after any mapping. */
  private async dispatchPermissionErrors(): Promise<void> {
    for await (const status of this.client.status()) {
      if (status.type !== "error" || !(status.error instanceof PermissionViolationError)) continue;
      if (status.error.subject.startsWith("$SYS.")) this.serverCheck.handlePermissionDenied();
      else this.active?.listener.onPermissionDenied(status.error);
    }
  }
}
