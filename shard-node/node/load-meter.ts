import { LoadReporter } from "../../cluster/load/load-reporter.ts";
import type { Lease } from "../../cluster/membership/lease.ts";
import type { ShardTableCache } from "../../cluster/shard-table-cache.ts";
import type { Runtime } from "../../core/runtime.ts";
import { ArrivalCounter } from "../../hotspots/arrival-counter.ts";
import { CallCounter } from "../../hotspots/call-counter.ts";
import { CallSample } from "../../hotspots/call-stats.ts";
import type { IntervalStats, StalledQueue } from "../../hotspots/interval-stats.ts";
import { SLOW_RUN_MS } from "../../hotspots/load-report.ts";
import { COST_CATEGORIES, WORK_MS_PER_SEND, WORK_MS_PER_STORED_BYTE } from "../../hotspots/work.ts";
import type { ShardTable } from "../../placement/shard-table.ts";
import { getShardKey } from "../../placement/type-catalog.ts";
import { Status } from "../../proto/frames.ts";
import { isTransientHandlerFailure } from "../../rpc/replies.ts";
import { RESOLVE_DEAD_LETTERS } from "../../rpc/system-methods.ts";
import { type CallMetrics, recordCall } from "../../server/call-metrics.ts";
import type { ServerEnvironment } from "../../server/environment.ts";
import type { ActivationTable } from "../activation/activation-table.ts";
import type { Activation } from "../activation/activation.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { Invocation } from "../activation/invocation.ts";
import type { InvocationObserver } from "../activation/output-gate.ts";
import type { HandlerInterceptor } from "../handlers/handler-interceptor.ts";

/** A mailbox is stalled if its first invocation has run or waited this long. */
const STALL_THRESHOLD_MS = 500;
const MAX_STALLED_ACTIVATIONS = 64;
const MAX_STALL_CHECKS_PER_INTERVAL = 25_000;
/** Every call is counted. After this many in an interval, only slow calls and those of 1 frame in 16 are timed. */
const ALWAYS_TIMED_CALL_COUNT = 4096;

/** The calls of a frame share `arrivedAt`. Sampling them together preserves the fact that they overlap. */
function getSampleWeight(arrivedAt: number): number {
  return Math.imul((arrivedAt * 1024) | 0, 0x9e3779b1) >>> 28 === 0 ? 16 : 0;
}

function describeEntity({ definition, id, keyHash }: EntityIdentity) {
  return { type: definition.name, id, keyHash, shardKey: getShardKey(definition.placement, id) };
}

function detectStall(
  { pendingCount, runningCommand, nextInvocation }: Activation,
  now: number,
): StalledQueue | undefined {
  const runningMs = runningCommand ? now - runningCommand.startedAt : 0;
  const waitedMs = nextInvocation ? now - nextInvocation.arrivedAt : 0;
  if (Math.max(runningMs, waitedMs) < STALL_THRESHOLD_MS) return undefined;
  return { pendingCallCount: pendingCount, waitedMs, runningMs };
}

/** Measures a node's invocations as they end and its entities' work, and finds the mailboxes in which none ends. */
export class NodeLoadMeter implements InvocationObserver {
  private readonly runtime: Runtime;
  private readonly tableCache: ShardTableCache;
  private readonly getIncarnation: () => { lease: Lease; activations: ActivationTable } | undefined;
  private readonly callMetrics: CallMetrics | undefined;
  private readonly interceptor: Pick<HandlerInterceptor, "takeTimedSegments">;
  private readonly reporter: LoadReporter;
  private readonly callCounter = new CallCounter(describeEntity);
  private readonly arrivalCounter = new ArrivalCounter();
  /** Reused for every call. */
  private readonly sample = new CallSample();
  private readonly stalledActivations = new Set<Activation>();
  /** Wall time minus monotonic time, so that an arrival needs no clock read. */
  private wallOffsetMs: number;
  private intervalCallCount = 0;
  private maxAlwaysTimedCount = ALWAYS_TIMED_CALL_COUNT;
  /** The table whose shard boundaries `callCounter` has. */
  private table: ShardTable | undefined;
  private stallSearch: Iterator<Activation, undefined> | undefined;

  constructor(
    environment: ServerEnvironment,
    tableCache: ShardTableCache,
    getIncarnation: NodeLoadMeter["getIncarnation"],
    callMetrics: CallMetrics | undefined,
    interceptor: NodeLoadMeter["interceptor"],
  ) {
    this.runtime = environment.runtime;
    this.tableCache = tableCache;
    this.getIncarnation = getIncarnation;
    this.callMetrics = callMetrics;
    this.interceptor = interceptor;
    this.wallOffsetMs = this.runtime.wallNow() - this.runtime.now();
    this.reporter = new LoadReporter(environment, {
      takeIntervalStats: () => this.takeIntervalStats(),
      getIncarnation: () => getIncarnation()?.lease.incarnation,
    });
  }

  recordArrival({ kind, entity, method, arrivedAt }: Invocation): void {
    // A poll is enqueued because the entity changed, not because a client called.
    if (kind === "poll") return;
    this.arrivalCounter.recordArrival(entity, method, kind === "stored", arrivedAt + this.wallOffsetMs);
  }

  recordReply(invocation: Invocation, status: Status): void {
    const { entity, method, arrivedAt, startedAt, endedAt } = invocation;
    const { callMetrics, sample } = this;
    if (callMetrics) {
      // All types share 1 method object for dead letters, and so 1 series.
      const series =
        callMetrics.series.get(method) ??
        callMetrics.addSeries(method, {
          type: method.name === RESOLVE_DEAD_LETTERS ? "" : entity.definition.name,
          method: method.name,
        });
      recordCall(series, status, this.runtime.now() - arrivedAt);
    }
    // The call will be sent again, and is counted where it ends.
    if (status === Status.retry) return;
    this.updateShardStarts();
    const hasRun = startedAt > 0 && endedAt >= startedAt;
    sample.isQuery = method.kind === "query";
    sample.isShed = status === Status.refused && !isTransientHandlerFailure(invocation.payload);
    sample.runMs = hasRun ? endedAt - startedAt : 0;
    const isAlwaysTimed = ++this.intervalCallCount <= this.maxAlwaysTimedCount || sample.runMs >= SLOW_RUN_MS;
    sample.weight = isAlwaysTimed ? 1 : getSampleWeight(arrivedAt);
    if (sample.weight > 0) {
      sample.arrivedAt = arrivedAt;
      sample.finishedAt = this.runtime.now();
      sample.waitMs = startedAt > 0 ? startedAt - arrivedAt : -1;
      sample.storeMs =
        hasRun && !sample.isQuery && entity.definition.durable ? sample.finishedAt - endedAt : 0;
    }
    this.callCounter.recordCall(entity, sample);
  }

  /** `entity` may be on another node. */
  recordLockWait(entity: EntityIdentity, waitMs: number): void {
    this.callCounter.recordLockWait(entity, entity.key, waitMs);
  }

  recordWrite(entity: EntityIdentity, sizeBytes: number): void {
    this.recordWork(entity, COST_CATEGORIES.store, sizeBytes * WORK_MS_PER_STORED_BYTE);
  }

  /** `entity` is the sender. */
  recordSend(entity: EntityIdentity): void {
    this.recordWork(entity, COST_CATEGORIES.sends, WORK_MS_PER_SEND);
  }

  stop(): Promise<void> {
    return this.reporter.stop();
  }

  private recordWork(entity: EntityIdentity, method: string, workMs: number, entityMs = workMs): void {
    this.updateShardStarts();
    this.callCounter.recordWork(entity, method, workMs, entityMs);
  }

  private updateShardStarts(): void {
    if (this.table === this.tableCache.table) return;
    this.table = this.tableCache.table;
    this.callCounter.setShardStarts(this.table!.shards.map((shard) => shard.start));
  }

  private takeIntervalStats(): IntervalStats {
    // At this rate the sample alone is large enough.
    this.maxAlwaysTimedCount =
      this.intervalCallCount > 4 * ALWAYS_TIMED_CALL_COUNT ? 0 : ALWAYS_TIMED_CALL_COUNT;
    this.intervalCallCount = 0;
    for (const { entity, method, weightedMs, entityMs } of this.interceptor.takeTimedSegments())
      this.recordWork(entity, method, weightedMs, entityMs);
    const stats = this.callCounter.takeIntervalStats();
    const now = this.runtime.now();
    const wallNow = this.runtime.wallNow();
    this.wallOffsetMs = wallNow - now;
    stats.arrivals = this.arrivalCounter.getRecentArrivals(wallNow);
    this.searchForStalls(now);
    for (const activation of this.stalledActivations) {
      const stall = detectStall(activation, now);
      if (stall) stats.getOrInsertEntity(describeEntity(activation.entity)).stall = stall;
      else this.stalledActivations.delete(activation);
    }
    return stats;
  }

  /** Continues where the previous interval's search stopped. */
  private searchForStalls(now: number): void {
    this.stallSearch ??= this.getIncarnation()?.activations.values();
    for (let checkCount = 0; this.stallSearch && checkCount < MAX_STALL_CHECKS_PER_INTERVAL; checkCount++) {
      if (this.stalledActivations.size >= MAX_STALLED_ACTIVATIONS) return;
      const activation = this.stallSearch.next().value;
      if (!activation) this.stallSearch = undefined;
      else if (detectStall(activation, now)) this.stalledActivations.add(activation);
    }
  }
}
