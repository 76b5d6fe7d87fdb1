import { CallOutcomeCounter, truncateMessage } from "../../cluster/health/call-outcomes.ts";
import { ConditionLog } from "../../cluster/health/condition-log.ts";
import { HealthReporter } from "../../cluster/health/health-reporter.ts";
import { getStateStore } from "../../cluster/store-pairing.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { HealthReport } from "../../hotspots/health-report.ts";
import { classifyPendingWork } from "../../hotspots/health.ts";
import type { PendingWorkRow } from "../../hotspots/pending-work-report.ts";
import type { ReplySink } from "../../rpc/rpc-server.ts";
import type { ServerEnvironment } from "../../server/environment.ts";
import { StateStoreHealth } from "./state-store-health.ts";

export interface NodeHealthSource {
  /** Undefined while the node is not a member. */
  getIncarnation(): string | undefined;
  listPendingWork(): PendingWorkRow[];
}

/** Collects a node's evidence for hotspots/health.ts, publishes it, and logs store outages. */
export class NodeHealth {
  readonly stateStore: StateStoreHealth;
  private readonly runtime: Runtime;
  private readonly source: NodeHealthSource;
  private readonly callOutcomes: CallOutcomeCounter;
  private readonly reporter: HealthReporter;
  private readonly conditionLog: ConditionLog;
  private reportedStateStoreFailure: string | undefined;

  constructor(environment: ServerEnvironment, source: NodeHealthSource) {
    const { runtime, log } = environment;
    this.runtime = runtime;
    this.source = source;
    this.callOutcomes = new CallOutcomeCounter(runtime);
    this.conditionLog = new ConditionLog(runtime, log);
    this.stateStore = new StateStoreHealth(runtime, getStateStore(environment), () => {
      this.logStoreFailure();
      if (this.stateStore.failure !== this.reportedStateStoreFailure) this.reporter.reportSoon();
    });
    // Like a lease renewal, a heartbeat must not queue behind entity writes.
    this.reporter = new HealthReporter(
      { ...environment, store: environment.leaseStore },
      {
        createReport: () => this.createReport(),
        getIncarnation: () => source.getIncarnation(),
        onWriteResult: () => this.logStoreFailure(),
      },
    );
  }

  /** Why this node cannot write to the cluster store, or undefined. */
  get clusterStoreFailure(): string | undefined {
    return this.reporter.storeFailure;
  }

  listPendingWork(): PendingWorkRow[] {
    return this.source.listPendingWork();
  }

  /** Counts the reply to a direct client's call, which no router sees. */
  observeReply(sink: ReplySink, deadline: number): ReplySink {
    return {
      sendReply: (reply) => {
        this.callOutcomes.recordReply(reply, this.runtime.now() > deadline);
        sink.sendReply(reply);
      },
    };
  }

  stop(): Promise<void> {
    this.stateStore.stop();
    return this.reporter.stop();
  }

  private createReport(): HealthReport {
    this.reportedStateStoreFailure = this.stateStore.failure;
    return {
      calls: this.callOutcomes.takeOutcomes(),
      stateStoreFailure: this.reportedStateStoreFailure,
      pendingWork: this.listPendingWork()
        .filter((row) => classifyPendingWork(row).length > 0)
        .map((row) => ({ ...row, lastError: row.lastError && truncateMessage(row.lastError) })),
    };
  }

  private logStoreFailure(): void {
    const cause = this.clusterStoreFailure ?? this.stateStore.failure;
    const store = this.clusterStoreFailure === undefined ? "state" : "cluster";
    this.conditionLog.update(new Map(cause === undefined ? [] : [["store-down", { store, cause }]]));
  }
}
