/**
 * Collects a router's evidence for hotspots/health.ts. It polls, because an age is the time for which this router has
 * seen a record keep its revision: no wall clock is involved.
 *
 * A member's heartbeat is a write of its lease or of its health report. Either suffices: a long lease is renewed rarely,
 * and a node whose event loop is blocked renews its lease from another thread.
 */
import { getErrorMessage, isUnreadableError } from "../../core/errors.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { createErrorLogger, type LogFields } from "../../core/runtime.ts";
import type { HealthReport } from "../../hotspots/health-report.ts";
import { computeHealth, type HealthEvidence, type MemberEvidence } from "../../hotspots/health.ts";
import type { ShardTable } from "../../placement/shard-table.ts";
import { listRecords, type ReadResult } from "../../store/access/read-record.ts";
import { healthReportCodec } from "../codecs/health-report.ts";
import type { ClusterEnvironment } from "../environment.ts";
import { HEALTH_REPORT_PREFIX } from "../load/report-store.ts";
import { getMemberKey, listMembers, type Member } from "../membership/member-records.ts";
import { getQuarantine, type QuarantineEntry, readQuarantine } from "../quarantine.ts";
import type { ShardTableCache } from "../shard-table-cache.ts";
import type { Stores } from "../store-pairing.ts";
import { truncateMessage } from "./call-outcomes.ts";
import { ConditionLog } from "./condition-log.ts";
import { RevisionAges } from "./revision-ages.ts";
import { StoreTimeout } from "./store-timeout.ts";
import { UnreachableNodes } from "./unreachable-nodes.ts";

const POLL_INTERVAL_MS = 500;
/** A member is down after this long without a heartbeat, plus the store's latency. It exceeds the default lease. */
const HEARTBEAT_TIMEOUT_MS = 2500;
/** Longer than a handler can block a node that stays a member. */
const MAX_REPORT_AGE_MS = 10_000;
/** How long a new router waits for a node to join before it logs that there is none. Joining takes many round trips. */
const STARTUP_GRACE_MS = 60_000;

interface ClusterRecords {
  table: ShardTable | undefined;
  members: Member[];
  /** By store key. */
  reports: Map<string, ReadResult<HealthReport>>;
  quarantine: QuarantineEntry[];
}

export interface ClusterObservation {
  table: ShardTable | undefined;
  /** The members that are not down. */
  liveMembers: Member[];
  evidence: HealthEvidence;
}

export class HealthMonitor {
  private readonly environment: ClusterEnvironment & Stores;
  private readonly tableCache: ShardTableCache;
  private readonly getWriteFailure: () => string | undefined;
  private readonly getConnectionError: (incarnation: string) => string | undefined;
  private readonly readTimeout: StoreTimeout;
  private readonly unreachableNodes = new UnreachableNodes();
  private readonly ages = new RevisionAges();
  private readonly conditionLog: ConditionLog;
  private readonly pollTask: PeriodicTask;
  /** From the last read that succeeded. */
  private records: ClusterRecords = { table: undefined, members: [], reports: new Map(), quarantine: [] };
  /** It ends early when the router first sees a node. */
  private startupGraceEndMs: number;
  private readFailure: string | undefined;
  private previousFindingKinds = new Set<string>();

  /**
   * `getWriteFailure` returns why this router cannot write to the cluster store, and `getConnectionError` why it cannot
   * connect to a node. Each returns undefined if there is no failure.
   */
  constructor(
    environment: ClusterEnvironment & Stores,
    tableCache: ShardTableCache,
    getWriteFailure: () => string | undefined,
    getConnectionError: (incarnation: string) => string | undefined = () => undefined,
  ) {
    const { runtime, log } = environment;
    this.environment = environment;
    this.tableCache = tableCache;
    this.getWriteFailure = getWriteFailure;
    this.getConnectionError = getConnectionError;
    this.readTimeout = new StoreTimeout(runtime);
    this.startupGraceEndMs = runtime.now() + STARTUP_GRACE_MS;
    this.conditionLog = new ConditionLog(runtime, log);
    this.pollTask = new PeriodicTask(
      runtime,
      POLL_INTERVAL_MS,
      () => this.poll(),
      createErrorLogger(log, "debug", "could not check the cluster's health"),
    );
    this.pollTask.runSoon();
  }

  /**
   * Reads the current records, concurrently with `readMore`, which reads other records of the cluster store. If the
   * store is down, it returns the last records read and no `result`. Rejects only if the shard table is damaged.
   */
  async observe<Result>(
    readMore: () => Promise<Result>,
  ): Promise<ClusterObservation & { result: Result | undefined }> {
    // Once a read has failed only `poll` retries, so that no caller waits for a store that is down.
    if (this.readFailure !== undefined) return { ...this.createObservation(this.records), result: undefined };
    const reads = await this.trackRead(
      Promise.all([this.readRecords(() => this.tableCache.readLatest()), readMore()]),
    );
    return { ...this.createObservation(reads?.[0] ?? this.records), result: reads?.[1] };
  }

  stop(): Promise<void> {
    return this.pollTask.stop();
  }

  /** A member starts each write after its previous one has completed, so a slow store lengthens the interval. */
  private get heartbeatTimeoutMs(): number {
    return HEARTBEAT_TIMEOUT_MS + (this.readTimeout.latencyMs ?? 0);
  }

  private async poll(): Promise<void> {
    // The connections are checked first, so that only reports that were read after a failure count.
    const failingNodes = (this.tableCache.table?.nodes ?? []).filter(
      ({ incarnation }) => this.getConnectionError(incarnation) !== undefined,
    );
    const records = await this.trackRead(this.readRecords(async () => this.tableCache.table));
    const reportRevisions = failingNodes.flatMap(({ incarnation }) => {
      const report = records?.reports.get(HEALTH_REPORT_PREFIX + incarnation);
      const age = report && this.ages.get(report.key);
      return age && age.ageMs < this.heartbeatTimeoutMs ? [[incarnation, report.revision] as const] : [];
    });
    this.unreachableNodes.observe(new Map(reportRevisions), this.environment.runtime.now());
    this.logFindings();
  }

  /** Returns undefined if `read` fails or times out. */
  private async trackRead<Result>(read: Promise<Result>): Promise<Result | undefined> {
    try {
      const result = await this.readTimeout.waitFor(read);
      this.readFailure = undefined;
      return result;
    } catch (error) {
      if (isUnreadableError(error)) throw error;
      this.readFailure = truncateMessage(getErrorMessage(error));
      return undefined;
    }
  }

  private async readRecords(readTable: () => Promise<ShardTable | undefined>): Promise<ClusterRecords> {
    const { runtime, store } = this.environment;
    // The table is read first. In the other order, a node that joined in between would appear to have left.
    const table = await readTable();
    const startedAtMs = runtime.now();
    const [members, reports, quarantine] = await Promise.all([
      listMembers(store),
      listRecords(store, HEALTH_REPORT_PREFIX, healthReportCodec),
      readQuarantine(store),
    ]);
    // Members cannot write during a store outage, so their ages start again after it.
    if ((this.readFailure ?? this.getWriteFailure()) !== undefined) this.ages.reset();
    const revisions = new Map([
      ...members.map(({ incarnation, revision }) => [getMemberKey(incarnation), revision] as const),
      ...reports.map(({ key, revision }) => [key, revision] as const),
    ]);
    this.ages.observe(revisions, startedAtMs, runtime.now());
    return (this.records = {
      table,
      members,
      reports: new Map(reports.map((report) => [report.key, report])),
      quarantine: getQuarantine(quarantine).bans,
    });
  }

  private assessMember(incarnation: string, { reports }: ClusterRecords): Omit<MemberEvidence, "name"> {
    const reportKey = HEALTH_REPORT_PREFIX + incarnation;
    const reportAge = this.ages.get(reportKey);
    const heartbeats = [this.ages.get(getMemberKey(incarnation)), reportAge].filter(
      (age) => age !== undefined,
    );
    const ageMs = heartbeats.length > 0 ? Math.min(...heartbeats.map((age) => age.ageMs)) : 0;
    const isConfirmed = heartbeats.some((age) => age.hasChanged);
    return {
      liveness: ageMs >= this.heartbeatTimeoutMs ? "down" : isConfirmed ? "live" : "unconfirmed",
      ageMs,
      report: reportAge && reportAge.ageMs < MAX_REPORT_AGE_MS ? reports.get(reportKey)?.value : undefined,
    };
  }

  private createObservation(records: ClusterRecords): ClusterObservation {
    const { table, members, quarantine } = records;
    const { nodes = [], shards = [] } = table ?? {};
    const assessments = new Map(
      members.map(({ incarnation }) => [incarnation, this.assessMember(incarnation, records)]),
    );
    const shardsByOwner = Map.groupBy(shards, (shard) => shard.owner);
    return {
      table,
      liveMembers: members.filter(({ incarnation }) => assessments.get(incarnation)!.liveness !== "down"),
      evidence: {
        clusterStoreFailure: this.readFailure ?? this.getWriteFailure(),
        hasSeparateStateStore: this.environment.stateStore !== undefined,
        nodes: nodes.flatMap(({ incarnation, name, address }) => {
          const assessment = assessments.get(incarnation);
          const shardCount = shardsByOwner.get(incarnation)?.length ?? 0;
          const isUnreachable = this.unreachableNodes.has(incarnation, this.environment.runtime.now());
          const message = isUnreachable ? this.getConnectionError(incarnation) : undefined;
          const connectionFailure =
            message === undefined ? undefined : { address, message: truncateMessage(message) };
          return assessment ? { ...assessment, name, shardCount, connectionFailure } : [];
        }),
        routers: members
          .filter((member) => member.role === "router")
          .map(({ incarnation, name }) => ({ ...assessments.get(incarnation)!, name })),
        shardCount: shards.length,
        movingShardCount: shards.filter((shard) => shard.handoff).length,
        quarantine,
      },
    };
  }

  /** Logs the first finding of each kind that 2 consecutive polls found, because the cached table may lag the members. */
  private logFindings(): void {
    const { table, evidence } = this.createObservation(this.records);
    const findingsByKind = Map.groupBy(computeHealth(evidence).findings, ({ kind }) => kind);
    // A router may start before the first node of a new or restarted cluster.
    if (evidence.nodes.length > 0) this.startupGraceEndMs = -Infinity;
    if (!table?.shards.length || this.environment.runtime.now() < this.startupGraceEndMs)
      findingsByKind.delete("no-live-node");
    const conditions = new Map<string, LogFields>();
    for (const [kind, findings] of findingsByKind) {
      if (!this.previousFindingKinds.has(kind)) continue;
      conditions.set(kind, { cause: findings[0]!.cause, findingCount: findings.length });
    }
    this.previousFindingKinds = new Set(findingsByKind.keys());
    this.conditionLog.update(conditions);
  }
}
