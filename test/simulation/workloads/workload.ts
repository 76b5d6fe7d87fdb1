import type {
  EntityDefinition,
  TaskDefinition,
  TransactionDefinition,
  WorkflowDefinition,
} from "../../../entity/definition.ts";
import type { SimulatedClient } from "../../harness/simulated-cluster.ts";
import type { Simulator } from "../../harness/simulated/simulator.ts";
import type { CallMonitor } from "../call-monitor.ts";
import type { MonitoredCluster, MonitoredClusterOptions } from "../monitored-cluster.ts";

export interface WorkloadContext {
  simulator: Simulator;
  calls: CallMonitor;
  idleMs: number;
  /** The longest duration of an asynchronous handler. 0 makes every handler synchronous. */
  maxHandlerMs: number;
  /** True while no fault has been injected and no shard has moved. */
  isSteady: () => boolean;
}

export interface Workload extends Pick<MonitoredClusterOptions, "onEvent"> {
  /** It is read each time that a node starts, so a getter can deploy new code. */
  readonly definition: EntityDefinition;
  readonly transactions?: readonly TransactionDefinition[];
  readonly tasks?: readonly TaskDefinition[];
  readonly workflows?: readonly WorkflowDefinition[];
  /** The ids that receive most of the calls. */
  hotIds: string[];
  /** Starts one call or a small burst of calls. */
  startCalls(client: SimulatedClient, cluster: MonitoredCluster): void;
  /** Polled after the faults are healed. Describes work that has not completed yet, if there is any. */
  findPendingWork?(cluster: MonitoredCluster): string | undefined | Promise<string | undefined>;
  /** Called when no work is pending. Throws or reports a violation if a result is wrong. */
  verifyResults(cluster: MonitoredCluster): void | Promise<void>;
}
