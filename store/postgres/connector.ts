/** Opens checked connections to one server, and estimates the round-trip time that their timeouts allow for. */
import pg, { type Client, type ClientConfig } from "pg";
import { type Runtime, systemRuntime } from "../../core/runtime.ts";
import { createStoreClosedError } from "../validation.ts";
import { getSocket, runWithIdleTimeout } from "./idle-timeout.ts";
import { runPipeline } from "./pipeline.ts";
import { STALLED_REPLICATION_REASON, UNSAFE_SERVER_REASON } from "./server-checks.ts";

/** The timeout while the round-trip time is unknown. */
export const OPEN_TIMEOUT_MS = 10_000;

/**
 * A pooler reports its own process id ($1), so a match means that the session is private. Only then is session
 * state set: keepalives, which release the locks of an unreachable client.
 */
const INSPECT_SERVER = `SELECT coalesce(${UNSAFE_SERVER_REASON}, ${STALLED_REPLICATION_REASON}),
  CASE WHEN pg_backend_pid() = $1::bigint THEN set_config('tcp_keepalives_idle', '10', false) ||
    set_config('tcp_keepalives_interval', '2', false) || set_config('tcp_keepalives_count', '5', false) END`;

export class Connector {
  private readonly config: ClientConfig;
  private readonly tickRuntime: Runtime;
  private readonly clients = new Set<Client>();
  private readonly directClients = new WeakSet<Client>();
  private roundTripMs = 0;
  private isProbing = false;
  isClosed = false;

  constructor(config: ClientConfig, tickRuntime = systemRuntime) {
    this.tickRuntime = tickRuntime;
    this.config = {
      ...config,
      fallback_application_name: "shardling",
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
    };
  }

  createClient(): Client {
    if (this.isClosed) throw createStoreClosedError();
    const client = new pg.Client(this.config);
    this.clients.add(client);
    // A request in progress is rejected with the same error.
    return client.on("error", () => this.destroyClient(client));
  }

  async connect(client: Client, timeoutMs: number): Promise<void> {
    await this.runRequest(client, timeoutMs, async () => {
      await client.connect();
      const { processID } = client as Client & { processID: number | null };
      const startMs = systemRuntime.now();
      const [row] = await runPipeline(client, [{ text: INSPECT_SERVER, values: [`${processID ?? 0}`] }]);
      this.roundTripMs = systemRuntime.now() - startMs;
      const [unsafeReason, keepaliveSettings] = row!;
      if (unsafeReason) throw new Error(unsafeReason);
      if (keepaliveSettings) this.directClients.add(client);
    });
  }

  /** `task` must make at least 1 round trip, so that its duration is an upper bound of the round-trip time. */
  async runRequest<Result>(client: Client, timeoutMs: number, task: () => Promise<Result>): Promise<Result> {
    const startMs = systemRuntime.now();
    const result = await runWithIdleTimeout(
      this.tickRuntime,
      client,
      () => timeoutMs + 2 * this.roundTripMs,
      task,
    );
    this.roundTripMs = Math.min(this.roundTripMs, systemRuntime.now() - startMs);
    return result;
  }

  /** Distinguishes increased latency from an unresponsive server, without delaying any request. Never rejects. */
  async probeRoundTrip(): Promise<void> {
    if (this.isProbing || this.isClosed) return;
    this.isProbing = true;
    try {
      const client = this.createClient();
      await this.connect(client, OPEN_TIMEOUT_MS).finally(() => this.destroyClient(client));
    } catch {
      // The request that timed out has reported the failure.
    }
    this.isProbing = false;
  }

  isOpen(client: Client): boolean {
    return this.clients.has(client);
  }

  /** Whether no pooler is between `client` and the server. */
  isDirect(client: Client): boolean {
    return this.directClients.has(client);
  }

  /** Does not wait for the server, which may be frozen. */
  destroyClient(client: Client): void {
    this.clients.delete(client);
    getSocket(client).destroy();
  }

  close(): void {
    this.isClosed = true;
    for (const client of this.clients) this.destroyClient(client);
  }
}
