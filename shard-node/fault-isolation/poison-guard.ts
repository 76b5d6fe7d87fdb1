/**
 * Keeps work that takes a node down from doing so again. It needs only a store and a runtime, so it can be simulated.
 *
 *   a node dies ──▶ CrashInvestigator ──culprit──▶ QuarantineCache ──▶ its calls are refused
 *                          └──suspects──▶ AttemptLog ──the next death──▶ CrashInvestigator
 *
 * For `RECENT_DEATH_MS`, redelivered work in the dead node's shards is a suspect too.
 */
import { type Attempt, getCrashRecordKey, writeCrashRecord } from "../../cluster/crash-records.ts";
import type { Lease } from "../../cluster/membership/lease.ts";
import { formatHandlerKey } from "../../cluster/quarantine.ts";
import type { ShardlingError } from "../../core/errors.ts";
import { createErrorLogger, type Runtime, type Timer } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";
import { findShard, type ShardTable } from "../../placement/shard-table.ts";
import type { ServerEnvironment } from "../../server/environment.ts";
import { retryTransientErrors } from "../../store/retry-transient-errors.ts";
import type { Revision } from "../../store/store.ts";
import type { InterceptedHandler } from "../handlers/handler-interceptor.ts";
import type { MembershipObserver } from "../node/membership-observer.ts";
import { AttemptLog } from "./attempt-log.ts";
import { CrashInvestigator } from "./crash-investigator.ts";
import { QuarantineCache } from "./quarantine-cache.ts";

const RECENT_DEATH_MS = 30_000;
/** A slower store does not delay a failover or a suspect any further. */
const STORE_TIMEOUT_MS = 3000;

interface RecentDeath {
  /** The last table that listed the dead nodes. */
  readonly table: ShardTable;
  readonly deadIncarnations: ReadonlySet<string | null>;
  /** The wall time at which this node learned of the deaths. */
  readonly detectedAt: number;
  readonly timer: Timer;
}

export class PoisonGuard implements MembershipObserver {
  private readonly environment: ServerEnvironment;
  private readonly runtime: Runtime;
  private readonly codeVersion: string;
  private readonly quarantine: QuarantineCache;
  private readonly investigator: CrashInvestigator;
  private readonly attemptLog: AttemptLog;
  private readonly recentDeaths = new Set<RecentDeath>();
  private readonly ownIncarnations = new Set<string>();
  /** `revision` is that of its attempts, and is undefined if it must be read. */
  private member: { incarnation: string; name: string; revision: Revision | undefined } | undefined;
  private table: ShardTable | undefined;

  constructor(environment: ServerEnvironment, codeVersion: string) {
    const { runtime, leaseStore, log } = environment;
    this.environment = environment;
    this.runtime = runtime;
    this.codeVersion = codeVersion;
    const quarantine = (this.quarantine = new QuarantineCache(runtime, leaseStore, log, codeVersion));
    this.investigator = new CrashInvestigator({ runtime, store: leaseStore, log, codeVersion, quarantine });
    this.attemptLog = new AttemptLog(runtime, {
      storeAttempts: (attempts) => withTimeout(runtime, STORE_TIMEOUT_MS, this.storeAttempts(attempts)),
      onSurvived: (key) => this.investigator.suspects.delete(key),
    });
  }

  /** It must precede the first call: a restarted node may be sent the same call that ended it. */
  start(): Promise<void> {
    return retryTransientErrors(this.runtime, () => this.quarantine.refresh());
  }

  async close(): Promise<void> {
    for (const { timer } of this.recentDeaths) timer.close();
    this.investigator.close();
    await Promise.all([this.attemptLog.close(), this.quarantine.close()]);
  }

  getQuarantineError({
    entity,
    method,
  }: Pick<InterceptedHandler, "entity" | "method">): ShardlingError | undefined {
    return this.quarantine.getQuarantineError(entity, method.name);
  }

  admitHandler(handler: InterceptedHandler): Promise<void> | undefined {
    const { suspects } = this.investigator;
    if (this.recentDeaths.size === 0 && suspects.size === 0) return undefined;
    const { entity, method, isRedelivered } = handler;
    const shardDeathCount = this.countShardDeaths(entity.keyHash);
    // In a crash loop new calls are recorded too, because a client with a short timeout redelivers nothing.
    const needsAttemptRecord = shardDeathCount > (isRedelivered ? 0 : 1);
    if (!needsAttemptRecord && suspects.size === 0) return undefined;
    const key = formatHandlerKey(entity.definition.name, method.name, entity.idText);
    const suspect = suspects.get(key);
    if (suspect) return this.attemptLog.admitRun(key, handler, suspect.deathCount);
    if (!needsAttemptRecord) return undefined;
    const mayHaveRunAtDeath = isRedelivered && this.countShardDeaths(entity.keyHash, handler.dueAt) > 0;
    return this.attemptLog.admitRun(key, handler, Number(mayHaveRunAtDeath));
  }

  /** An incarnation that was evicted while this process lived did not crash, whatever its records say. */
  onJoined({ incarnation }: Lease, name: string): void {
    if (this.member) {
      this.quarantine.withdrawIncident(this.member.incarnation);
      void this.investigator.removeRecords(this.member.incarnation);
    }
    this.ownIncarnations.add(incarnation);
    this.member = { incarnation, name, revision: undefined };
  }

  inspectTable(table: ShardTable): Promise<unknown> | undefined {
    const previousTable = this.table;
    this.table = table;
    const previousIncarnations = new Set(previousTable?.nodes.map((node) => node.incarnation));
    const incarnations = new Set(table.nodes.map((node) => node.incarnation));
    const deadIncarnations = previousIncarnations.difference(incarnations);
    const hasJoined = !incarnations.difference(previousIncarnations).isDisjointFrom(this.ownIncarnations);
    if (deadIncarnations.size === 0 && !hasJoined) return undefined;
    if (previousTable) this.addRecentDeath(previousTable, deadIncarnations);
    const investigateDeaths = async () => {
      if (hasJoined) await this.loadEarlierDeaths(previousIncarnations.union(this.ownIncarnations));
      const others = [...deadIncarnations.difference(this.ownIncarnations)];
      const owners = new Set(previousTable?.shards.map(({ owner }) => owner));
      await Promise.all(
        others.map((incarnation) =>
          this.investigator.investigateDeath(incarnation, { hasDrained: !owners.has(incarnation) }),
        ),
      );
    };
    return withTimeout(this.runtime, STORE_TIMEOUT_MS, investigateDeaths());
  }

  /** A node that starts after its predecessor's eviction may get the same shards before it next polls the quarantine. */
  private async loadEarlierDeaths(knownIncarnations: ReadonlySet<string>): Promise<void> {
    await Promise.all([this.quarantine.refresh(), this.investigator.loadSuspects(knownIncarnations)]).catch(
      createErrorLogger(this.environment.log, "debug", "could not read the records of earlier crashes"),
    );
  }

  private addRecentDeath(table: ShardTable, deadIncarnations: RecentDeath["deadIncarnations"]): void {
    // A node that has drained leaves no work behind.
    if (!table.shards.some(({ owner }) => deadIncarnations.has(owner))) return;
    const timer = this.runtime.setTimeout(RECENT_DEATH_MS, () => this.recentDeaths.delete(death));
    const death: RecentDeath = { table, deadIncarnations, detectedAt: this.runtime.wallNow(), timer };
    this.recentDeaths.add(death);
  }

  /** Counts only the deaths from the wall time `since` on. */
  private countShardDeaths(keyHash: number, since = -Infinity): number {
    let deathCount = 0;
    for (const { table, deadIncarnations, detectedAt } of this.recentDeaths)
      if (detectedAt >= since && deadIncarnations.has(findShard(table, keyHash).owner)) deathCount++;
    return deathCount;
  }

  private async storeAttempts(handlers: Attempt[]): Promise<boolean> {
    const { store, log } = this.environment;
    const member = this.member!;
    const { incarnation, name, revision } = member;
    const { codeVersion } = this;
    const record = { node: name, codeVersion, at: this.runtime.wallNow(), cause: "crash", handlers } as const;
    const key = getCrashRecordKey(incarnation, "attempts");
    member.revision = undefined;
    try {
      member.revision = await writeCrashRecord(
        store,
        key,
        handlers.length > 0 ? record : undefined,
        revision,
      );
      return true;
    } catch (error) {
      createErrorLogger(log, "debug", "could not store the attempts")(error);
      return false;
    }
  }
}
