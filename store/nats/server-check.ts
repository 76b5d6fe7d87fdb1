/**
 * Verifies that the servers of a NATS cluster sync each write to disk. Every JetStream server that reports must pass,
 * because a replica can be placed on, or moved to, any of them.
 */
import type { Msg, NatsConnection } from "@nats-io/transport-node";
import { ShardlingError } from "../../core/errors.ts";
import { systemRuntime } from "../../core/runtime.ts";
import { quote } from "../../core/text.ts";
import { withTimeout } from "../../core/timeout.ts";
import { findDurabilityDefect, RECOMMENDED_VERSIONS, supportsAtomicBatches } from "./version.ts";

const JSZ_SUBJECT = "$SYS.REQ.SERVER.PING.JSZ";
const FIRST_REPORT_TIMEOUT_MS = 3000;
/** Measured from the first report. A server that is down never reports. */
const PEER_REPORT_TIMEOUT_MS = 1000;
/** The default `store_dir` on Linux, Windows and macOS. */
const TEMPORARY_DIRECTORY_PATTERN = /[/\\](tmp|temp|T)[/\\]nats[/\\]jetstream$/i;
const ASSUME_DURABILITY_ADVICE = "add durability=assumed to the URL";

/** A reply to `JSZ_SUBJECT`. */
export interface ServerReport {
  server: { name: string; id: string; ver: string };
  data?: {
    disabled?: boolean;
    storage: number;
    reserved_storage: number;
    config?: { sync_always?: boolean; store_dir?: string; max_storage?: number };
    meta_cluster?: { cluster_size: number };
  };
}

/** The server is reachable, but its version or configuration can lose acknowledged writes. */
export class UnsafeServerError extends ShardlingError {
  constructor(serverName: string, reason: string) {
    super("invalid_input", `nats-server ${quote(serverName)} ${reason}`);
  }
}

function describeUnsupportedVersion(version: string): string | undefined {
  if (supportsAtomicBatches(version)) return undefined;
  return `has version ${version}, and atomic batches need 2.12; upgrade it to ${RECOMMENDED_VERSIONS}`;
}

/** Returns undefined if the reporting server is safe. */
export function findUnsafeReason(report: ServerReport, isDurabilityAssumed: boolean): string | undefined {
  const { server, data } = report;
  if (!data?.config || data.disabled) return undefined;
  const { sync_always: isSyncEnabled, store_dir: directory = "" } = data.config;
  const unsupportedReason = describeUnsupportedVersion(server.ver);
  if (unsupportedReason) return unsupportedReason;
  if (!isSyncEnabled)
    return 'acknowledges writes before it syncs them; set "sync_interval: always" in its jetstream block';
  if (TEMPORARY_DIRECTORY_PATTERN.test(directory))
    return `stores data in the temporary directory ${quote(directory)}; set "store_dir" in its jetstream block`;
  const defect = isDurabilityAssumed ? undefined : findDurabilityDefect(server.ver);
  if (defect === undefined) return undefined;
  return (
    `has version ${server.ver}, which does not sync ${defect}, so a power failure can lose acknowledged writes; ` +
    `upgrade it to ${RECOMMENDED_VERSIONS} or, to accept that risk, ${ASSUME_DURABILITY_ADVICE}`
  );
}

function parseReport(message: Msg): ServerReport | undefined {
  try {
    const report = message.json<ServerReport>();
    return typeof report.server.ver === "string" && report.data ? report : undefined;
  } catch {
    return undefined;
  }
}

export class ServerCheck {
  /** The latest report of each JetStream server, by name. */
  readonly reports = new Map<string, ServerReport>();
  /** Resolves when a report shows an unsafe server, also after `verifyServers` has returned. */
  readonly unsafeServerError: Promise<UnsafeServerError>;
  private readonly client: NatsConnection;
  private readonly isDurabilityAssumed: boolean;
  private readonly inbox = `_INBOX.${systemRuntime.createUniqueId()}`;
  private readonly firstResponse = Promise.withResolvers<void>();
  private readonly allReports = Promise.withResolvers<void>();

  constructor(client: NatsConnection, isDurabilityAssumed: boolean) {
    this.client = client;
    this.isDurabilityAssumed = isDurabilityAssumed;
    const unsafeServerError = Promise.withResolvers<UnsafeServerError>();
    this.unsafeServerError = unsafeServerError.promise;
    client.subscribe(this.inbox, {
      callback: (error, message) => {
        const report = error ? undefined : parseReport(message);
        if (!report) return this.firstResponse.resolve();
        const reason = findUnsafeReason(report, isDurabilityAssumed);
        if (reason) unsafeServerError.resolve(new UnsafeServerError(report.server.name, reason));
        else this.recordReport(report);
      },
    });
  }

  /** The number of servers in the cluster that have not reported. */
  get missingReportCount(): number {
    const clusterSizes = [...this.reports.values()].map(({ data }) => data?.meta_cluster?.cluster_size ?? 1);
    return Math.max(0, Math.max(...clusterSizes) - this.reports.size);
  }

  requestReports(): void {
    if (!this.client.isClosed()) this.client.publish(JSZ_SUBJECT, "{}", { reply: this.inbox });
  }

  /** The user may not request reports, so none will arrive. */
  handlePermissionDenied(): void {
    this.firstResponse.resolve();
  }

  /** Throws `UnsafeServerError` for an unsafe server. Without `waitsForPeers`, it waits only for the first report. */
  async verifyServers(waitsForPeers: boolean): Promise<void> {
    const { version, server_name: name, jetstream: hasJetStream } = this.client.info!;
    const unsupportedReason = describeUnsupportedVersion(version);
    if (unsupportedReason) throw new UnsafeServerError(name, unsupportedReason);
    this.requestReports();
    await this.waitForEvent(this.firstResponse.promise, FIRST_REPORT_TIMEOUT_MS);
    if (this.reports.size > 0 && waitsForPeers)
      await this.waitForEvent(this.allReports.promise, PEER_REPORT_TIMEOUT_MS);
    if (this.reports.size > 0 || this.isDurabilityAssumed) return;
    if (!hasJetStream) throw new UnsafeServerError(name, "cannot store data: JetStream is not enabled");
    throw new UnsafeServerError(
      name,
      `does not report its sync_interval; set "sync_interval: always" and let this user request ` +
        `${JSZ_SUBJECT} (see docs/nats.md) or, if you know that every server syncs, ${ASSUME_DURABILITY_ADVICE}`,
    );
  }

  private recordReport(report: ServerReport): void {
    const { server_id: connectedId, jetstream: hasJetStream, cluster } = this.client.info!;
    const isConnectedServer = report.server.id === connectedId;
    const isEnabled = report.data?.config !== undefined && !report.data.disabled;
    if (isEnabled) this.reports.set(report.server.name, report);
    // A server without JetStream only forwards requests, so the first relevant report is from a peer.
    if (isEnabled ? isConnectedServer || !hasJetStream : isConnectedServer && !cluster)
      this.firstResponse.resolve();
    if (isEnabled && this.missingReportCount === 0) this.allReports.resolve();
  }

  /** Returns after `event` or `timeoutMs`. Throws if a server is unsafe or the connection closes first. */
  private async waitForEvent(event: Promise<void>, timeoutMs: number): Promise<void> {
    const closeError = this.client.closed().then((error) => error ?? new Error("the connection was closed"));
    const outcome = Promise.race([this.unsafeServerError, closeError, event]);
    // After a stall of the event loop, the reports that are already in the socket's buffer are read first.
    const waitForPendingIo = () => new Promise<void>((resolve) => systemRuntime.setImmediate(resolve));
    const error = await withTimeout(systemRuntime, timeoutMs, outcome, waitForPendingIo);
    if (error) throw error;
  }
}
