/**
 * Automatic rebalancing. The leader samples the nodes' load reports every 2 s, converts them to cost, and asks the
 * `RebalancePolicy` for moves, but only if the total call rate is steady.
 */
import { PeriodicTask } from "../../core/periodic-task.ts";
import { createErrorLogger, type Runtime } from "../../core/runtime.ts";
import type { RingLoad } from "../../placement/load.ts";
import { RebalancePolicy } from "../../placement/rebalance-policy.ts";
import type { ShardTable } from "../../placement/shard-table.ts";
import type { Store } from "../../store/store.ts";
import type { ClusterEnvironment } from "../environment.ts";
import { BurstRecorder } from "../load/burst-store.ts";
import { readReports, removeOrphanReports } from "../load/report-store.ts";
import { createLoadProfile } from "../load/ring-load.ts";
import type { ShardTableCache } from "../shard-table-cache.ts";
import type { TableUpdate } from "./table-update.ts";

const SAMPLE_INTERVAL_MS = 2000;
const MAX_SAMPLE_AGE_MS = 3 * SAMPLE_INTERVAL_MS;
const SAMPLES_PER_CLEANUP = 10;
/** A report's window plus its write delay. For this long after a table change, reports include the old placement. */
const REPORT_LAG_MS = 5500;
/** The nodes' windows end at different times, so they are not comparable if the total changes by more than this fraction. */
const MAX_RATE_CHANGE = 0.2;

interface LoadSample {
  takenAt: number;
  callsPerSecond: number;
}

export interface RebalancerCallbacks {
  isLeader(): boolean;
  /** `planUpdate` has a new sample to use. */
  onSample(): void;
}

export class Rebalancer {
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly tableCache: ShardTableCache;
  private readonly callbacks: RebalancerCallbacks;
  private readonly burstRecorder: BurstRecorder;
  private readonly sampleTask: PeriodicTask;
  private readonly removeTableListener: () => void;
  private readonly policy = new RebalancePolicy();
  private sample: LoadSample = { takenAt: -Infinity, callsPerSecond: 0 };
  private sampleCount = 0;
  /** `sample` is steady, arrived after the last table change, and has not been planned from. */
  private isSampleUsable = false;
  private tableChangedAt: number;

  constructor(
    { runtime, store, log }: ClusterEnvironment,
    tableCache: ShardTableCache,
    callbacks: RebalancerCallbacks,
  ) {
    this.runtime = runtime;
    this.store = store;
    this.tableCache = tableCache;
    this.callbacks = callbacks;
    this.burstRecorder = new BurstRecorder(runtime, store);
    this.tableChangedAt = runtime.now();
    this.removeTableListener = tableCache.onChange(() => {
      this.tableChangedAt = runtime.now();
      this.isSampleUsable = false;
    });
    this.sampleTask = new PeriodicTask(
      runtime,
      SAMPLE_INTERVAL_MS,
      () => (callbacks.isLeader() ? this.takeSample() : undefined),
      createErrorLogger(log, "debug", "could not read the load reports"),
    );
  }

  /** Uses earlier samples, so that a join or a failover does not wait for a read. */
  getRingLoad(table: ShardTable): RingLoad | undefined {
    return this.runtime.now() - this.sample.takenAt > MAX_SAMPLE_AGE_MS
      ? undefined
      : this.policy.getLoad(table);
  }

  /** Plans at most once per sample. */
  planUpdate(table: ShardTable): TableUpdate | undefined {
    if (!this.isSampleUsable || table.paused) return undefined;
    this.isSampleUsable = false;
    const areReportsStale = this.sample.takenAt - this.tableChangedAt < REPORT_LAG_MS;
    const steps = this.policy.planSteps(table, areReportsStale);
    return steps.length === 0 ? undefined : { table, steps, causes: [{ kind: "load" }] };
  }

  stop(): Promise<void> {
    this.removeTableListener();
    return this.sampleTask.stop();
  }

  private async takeSample(): Promise<void> {
    const takenAt = this.runtime.now();
    const reports = await readReports(this.store, "recent");
    const profile = createLoadProfile([...reports.values()]);
    const { callsPerSecond } = profile;
    const { table } = this.tableCache;
    if (table) this.policy.addSample(table, profile, takenAt);
    this.isSampleUsable =
      Math.abs(callsPerSecond - this.sample.callsPerSecond) < MAX_RATE_CHANGE * callsPerSecond;
    this.sample = { takenAt, callsPerSecond };
    if (this.isSampleUsable) this.callbacks.onSample();
    await this.burstRecorder.recordBursts(reports);
    if (this.sampleCount++ % SAMPLES_PER_CLEANUP === 0) await removeOrphanReports(this.store);
  }
}
