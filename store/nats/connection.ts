/**
 * A connection to NATS. It replaces its `Session` when that closes, times out or reaches an unsafe server.
 * The client library's own reconnection reads the wall clock, and waits to flush to a frozen server.
 */
import type { NatsConnection, ServerInfo, Subscription } from "@nats-io/transport-node";
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { iterateAttempts } from "../../core/retry.ts";
import { type Log, type Runtime, sleep, systemRuntime, type Timer } from "../../core/runtime.ts";
import type { ConnectionOptions } from "../connection-options.ts";
import { FailureLog } from "../failure-log.ts";
import { TICK_MS } from "../tick.ts";
import { createStoreClosedError } from "../validation.ts";
import { connectToFirstServer } from "./connect.ts";
import { type Request, RequestMultiplexer } from "./request-multiplexer.ts";
import { type ServerReport, UnsafeServerError } from "./server-check.ts";
import { Session } from "./session.ts";
import type { Address, NatsTarget } from "./url.ts";

/** A server that responds to pings but not to JetStream requests for this long may be partitioned from its cluster. */
const PARTITION_TIMEOUT_TICKS = 30;
const RECONNECT_BACKOFF = { initialDelayMs: 200, maxDelayMs: 200 };
/** Added to the backoff after a failed attempt. */
const MIN_RECONNECT_INTERVAL_MS = 100;

interface Subscriber {
  subject: string;
  notify: () => void;
  subscription?: Subscription | undefined;
}

/** Runs on each new session before it carries a request. If it rejects, the session is closed. */
export type VerifySession = (client: NatsConnection) => Promise<void>;

export class Connection {
  /** From the latest session. */
  serverInfo!: ServerInfo;
  /** From the latest session. Empty if the servers do not report their configuration. */
  serverReports!: ReadonlyMap<string, ServerReport>;
  readonly failureLog: FailureLog;
  private readonly target: NatsTarget;
  private readonly log: Log;
  private readonly tickRuntime: Runtime;
  private readonly verifySession: VerifySession | undefined;
  private readonly requests = new RequestMultiplexer();
  private readonly subscribers = new Set<Subscriber>();
  private readonly closeController = new AbortController();
  /** Undefined while reconnecting, and once closed. */
  private session: Session | undefined;
  private tickTimer: Timer | undefined;
  /** Undefined while JetStream is available. */
  private unavailableTickCount: number | undefined;

  private constructor(target: NatsTarget, options: ConnectionOptions, verifySession?: VerifySession) {
    this.target = target;
    this.log = options.log;
    this.tickRuntime = options.tickRuntime ?? systemRuntime;
    this.verifySession = verifySession;
    this.failureLog = new FailureLog(options.log, "NATS");
  }

  static async open(
    target: NatsTarget,
    options: ConnectionOptions,
    verifySession?: VerifySession,
  ): Promise<Connection> {
    const connection = new Connection(target, options, verifySession);
    const session = await connection.openSession(true);
    const { missingReportCount } = session.serverCheck;
    if (missingReportCount > 0) {
      options.log.warn(
        { missingReportCount },
        'some NATS servers did not report their sync_interval; they are down, or the export lacks "response_type: stream"',
      );
    }
    connection.scheduleTick();
    connection.attachSession(session);
    return connection;
  }

  get isConnected(): boolean {
    return this.session !== undefined;
  }

  get isClosed(): boolean {
    return this.closeController.signal.aborted;
  }

  sendRequest(request: Request): void {
    if (this.isClosed) request.onFailure(createStoreClosedError());
    else this.requests.enqueue(request);
  }

  recordJetStreamAvailability(isAvailable: boolean): void {
    this.unavailableTickCount = isAvailable ? undefined : (this.unavailableTickCount ?? 0);
  }

  /** Calls `notify` for each message, and after each reconnection, since messages may have been missed. Returns `unsubscribe`. */
  subscribe(subject: string, notify: () => void): () => void {
    const subscriber: Subscriber = { subject, notify };
    this.subscribers.add(subscriber);
    this.createSubscription(subscriber);
    return () => {
      this.subscribers.delete(subscriber);
      subscriber.subscription?.unsubscribe();
    };
  }

  async close(): Promise<void> {
    const { session } = this;
    this.closeController.abort();
    this.tickTimer?.close();
    this.subscribers.clear();
    this.requests.failQueued(createStoreClosedError());
    this.detachSession(createStoreClosedError());
    await session?.close();
  }

  private async openSession(waitsForPeers: boolean, lastFailedAddress?: Address): Promise<Session> {
    const { signal } = this.closeController;
    const serverConnection = await connectToFirstServer(this.target, signal, lastFailedAddress);
    try {
      const session = new Session(serverConnection, this.target.isDurabilityAssumed);
      await session.serverCheck.verifyServers(waitsForPeers);
      await this.verifySession?.(session.client);
      signal.throwIfAborted();
      return session;
    } catch (error) {
      serverConnection.connection.close().catch(() => {});
      throw error;
    }
  }

  private attachSession(session: Session): void {
    const { requests } = this;
    session.start(this.tickRuntime, {
      getRequestTimeoutMs: () => requests.timeoutTicks * TICK_MS,
      onReply: (requestId, reply) => requests.handleReply(requestId, reply),
      onPermissionDenied: (error) => this.failureLog.recordFailure(error),
      onFailure: (reason, isUnsafe) => void this.replaceSession(session, reason, isUnsafe),
    });
    this.session = session;
    this.serverInfo = session.client.info!;
    this.serverReports = session.serverCheck.reports;
    this.unavailableTickCount = undefined;
    for (const subscriber of this.subscribers) {
      this.createSubscription(subscriber);
      queueMicrotask(subscriber.notify);
    }
    requests.extraTicks = session.roundTrip.extraTicks;
    requests.handleConnect((request, requestId) => session.sendRequest(request, requestId));
  }

  /** Fails the requests in flight with `error`. */
  private detachSession(error: Error): void {
    this.session = undefined;
    this.requests.handleDisconnect(error);
  }

  private createSubscription(subscriber: Subscriber): void {
    const client = this.session?.client;
    if (!client || client.isClosed()) return;
    // Deferred, because an exception in the library's read loop would end that loop.
    const callback = () => queueMicrotask(subscriber.notify);
    subscriber.subscription = client.subscribe(subscriber.subject, { callback });
  }

  private scheduleTick(): void {
    this.tickTimer = this.tickRuntime.setTimeout(TICK_MS, () => this.handleTick());
  }

  private handleTick(): void {
    this.scheduleTick();
    if (this.requests.handleTick()) this.recordJetStreamAvailability(false);
    const { session } = this;
    if (!session) return;
    this.requests.extraTicks = session.roundTrip.extraTicks;
    if (this.unavailableTickCount === undefined || this.target.addresses.length === 1) return;
    if (++this.unavailableTickCount > PARTITION_TIMEOUT_TICKS + this.requests.extraTicks)
      void this.replaceSession(session, "the server cannot reach JetStream");
  }

  private async replaceSession(failed: Session, reason: string, wasUnsafe = false): Promise<void> {
    if (this.session !== failed) return;
    const { log } = this;
    const { signal } = this.closeController;
    log.warn({ ...failed.address, reason }, "lost the connection to NATS");
    this.detachSession(new ShardlingError("unavailable", `lost the connection to NATS: ${reason}`));
    failed.close().catch(() => {});
    for await (const attempt of iterateAttempts(systemRuntime, { ...RECONNECT_BACKOFF, signal })) {
      // The first attempt is also delayed, so that the clients of a failed server do not reconnect simultaneously.
      if (attempt === 0) continue;
      try {
        // Waiting for a peer that is down would delay every failover, so it waits only after an unsafe server.
        const session = await this.openSession(wasUnsafe, failed.address);
        this.attachSession(session);
        return log.info({ ...session.address }, "connected to NATS again");
      } catch (error) {
        if (this.isClosed) return;
        wasUnsafe ||= error instanceof UnsafeServerError;
        const failure = new ShardlingError(
          "unavailable",
          `cannot connect to NATS: ${getErrorMessage(error)}`,
        );
        this.requests.handleDisconnect(failure);
        this.failureLog.recordFailure(failure);
        await sleep(systemRuntime, MIN_RECONNECT_INTERVAL_MS);
      }
    }
  }
}
