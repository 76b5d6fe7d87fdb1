import type { Lease } from "../../cluster/membership/lease.ts";
import type { ShardTableCache } from "../../cluster/shard-table-cache.ts";
import { MAX_PENDING_WORK_ROWS, type PendingWorkReport } from "../../hotspots/pending-work-report.ts";
import type { ShardTable } from "../../placement/shard-table.ts";
import type { Call } from "../../proto/frames.ts";
import { createRetryReply } from "../../rpc/replies.ts";
import type { ReplySink } from "../../rpc/rpc-server.ts";
import { TRANSACTION_TYPE } from "../../rpc/transaction-target.ts";
import type { Store } from "../../store/store.ts";
import { ActivationTable } from "../activation/activation-table.ts";
import type { CommandServices } from "../activation/command-processor.ts";
import { type EntityIdentity, formatEntityKey, parseEntityKey } from "../activation/entity-identity.ts";
import { OutputGate } from "../activation/output-gate.ts";
import { Passivator } from "../activation/passivator.ts";
import { Scheduler } from "../activation/scheduler.ts";
import { DeliveryLimiter } from "../outbox/delivery-limiter.ts";
import { CollectionFlusher } from "../collections/flusher.ts";
import { DedupSpiller, SPILL_THRESHOLD_BYTES } from "../dedup/spiller.ts";
import { BackfillSupervisor } from "../indexes/backfill-supervisor.ts";
import { IndexUpdateBatcher } from "../indexes/update-batcher.ts";
import { PageCache } from "../pages/page-cache.ts";
import { PageCollector } from "../pages/page-collector.ts";
import { PendingWorkExtension } from "../pending-work/extension.ts";
import { PendingWorkIndexScanner } from "../pending-work/index-scanner.ts";
import { PendingWorkMonitor } from "../pending-work/monitor.ts";
import { WakeupQueue } from "../pending-work/wakeup-queue.ts";
import type { GarbageCollector } from "../persistence/garbage-collector.ts";
import { GroupWriter } from "../persistence/group-writer.ts";
import { RecordLoader } from "../persistence/record-loader.ts";
import { TransactionFence } from "../persistence/transaction-fence.ts";
import { ExpiryListScrubber } from "../purge/expiry-list-scrubber.ts";
import { PurgeExtension } from "../purge/extension.ts";
import { PurgeMarkers } from "../purge/purge-markers.ts";
import { RunningWork } from "../tasks/running-work.ts";
import { TaskRunner } from "../tasks/task-runner.ts";
import { TransactionCoordinator } from "../transactions/coordinator.ts";
import type { RoundServices } from "../transactions/round.ts";
import { SessionServer } from "../transactions/session-server.ts";
import { WorkflowExtension } from "../workflows/extension.ts";
import type { WorkflowMetrics } from "../workflows/metrics.ts";
import { admitCall, admitWakeup } from "./admission.ts";
import type { EntityRegistry } from "./entity-registry.ts";
import type { NodeLoadMeter } from "./load-meter.ts";
import { NodeMemoryBudget } from "./memory-budget.ts";
import { ShardOwnership } from "./shard-ownership.ts";

/** What outlives an incarnation. */
export interface NodeServices extends Omit<
  CommandServices,
  "createId" | "memoryBudget" | "pageCache" | "outputGate" | "transactions"
> {
  readonly garbageCollector: GarbageCollector;
  readonly entityRegistry: EntityRegistry;
  readonly invocationObserver: NodeLoadMeter;
  readonly leaseStore: Store;
  readonly tableCache: ShardTableCache;
  readonly maxMemoryBytes: number;
  readonly workflowMetrics: WorkflowMetrics;
}

/**
 * One membership of a node, from joining until it leaves or is evicted. It creates everything that is valid only under
 * its lease. Each subsystem declares the services that it needs, and this constructor is the only place that has them all.
 */
export class Incarnation {
  readonly lease: Lease;
  readonly activations = new ActivationTable();
  readonly memoryBudget: NodeMemoryBudget;
  readonly ownership: ShardOwnership;
  readonly outputGate: OutputGate;
  readonly passivator: Passivator;
  readonly wakeupQueue: WakeupQueue;
  readonly runningWork: RunningWork;
  readonly taskRunner: TaskRunner;
  private readonly indexScanner: PendingWorkIndexScanner;
  private readonly backfills: BackfillSupervisor;
  private readonly transactions: TransactionCoordinator;
  private readonly sessionServer: SessionServer;
  private readonly services: RoundServices;

  constructor(nodeServices: NodeServices, lease: Lease) {
    const { runtime, entityRegistry, maxMemoryBytes } = nodeServices;
    const { activations } = this;
    const { incarnation } = lease;
    this.lease = lease;
    const budget = (this.memoryBudget = new NodeMemoryBudget(maxMemoryBytes, activations));
    const ownership = (this.ownership = new ShardOwnership(incarnation, activations, () => lease.renewNow()));
    const outputGate = (this.outputGate = new OutputGate(
      lease,
      nodeServices.invocationObserver,
      budget.calls,
    ));
    const passivator = (this.passivator = new Passivator(activations, budget));
    const wakeupQueue = (this.wakeupQueue = new WakeupQueue(runtime, budget, {
      wakeEntity: (wakeup, onHandled) => admitWakeup(this.services, wakeup, onHandled),
      deferToIndex: (key, dueAt) => {
        // A volatile entity has no index entry.
        if (entityRegistry.findType(parseEntityKey(key).type)?.definition.durable === false) return false;
        this.indexScanner.scheduleFullScan(dueAt);
        return true;
      },
    }));
    const pendingWorkMonitor = new PendingWorkMonitor(nodeServices, wakeupQueue);
    this.indexScanner = new PendingWorkIndexScanner(nodeServices, incarnation, (entry) => {
      const { type, idText, keyHash, dueAt } = entry;
      if (!ownership.isServing(keyHash)) return;
      wakeupQueue.scheduleNoLaterThan(formatEntityKey(type, idText), keyHash, dueAt);
      pendingWorkMonitor.recordIndexEntry(entry);
    });
    this.backfills = new BackfillSupervisor(nodeServices, incarnation);

    const runningWork = (this.runningWork = new RunningWork(nodeServices, incarnation));

    let idCount = 0;
    const recordServices = {
      ...nodeServices,
      outputGate,
      runningWork,
      memoryBudget: budget,
      groupWriter: new GroupWriter(nodeServices.store),
      pageCache: new PageCache(nodeServices, budget.pages),
      createId: () => `${incarnation}.${++idCount}`,
      transactionFence: new TransactionFence(nodeServices.store, incarnation),
      purgeMarkers: new PurgeMarkers(nodeServices.store, () => ownership.tableVersion),
    };
    const purgeServices = { ...recordServices, expiryListScrubber: new ExpiryListScrubber(nodeServices) };
    const taskRunner = (this.taskRunner = new TaskRunner({
      ...recordServices,
      findCommitter: ({ definition, idText }) => activations.find(definition, idText)?.committer,
    }));
    this.transactions = new TransactionCoordinator({
      ...recordServices,
      incarnationId: incarnation,
      activations,
      ownership,
      passivator,
      wakeupQueue,
      pendingWorkMonitor,
      taskRunner,
      deliveryLimiter: new DeliveryLimiter(budget.deliveries),
      indexBatcher: new IndexUpdateBatcher(nodeServices, incarnation, () =>
        outputGate.isOpen ? ownership.table : undefined,
      ),
      scheduler: new Scheduler(runtime),
      recordLoader: new RecordLoader(recordServices),
      getTableVersion: () => ownership.tableVersion,
      attachExtensions: (activation, { record }) => {
        if (record.pendingWork) PendingWorkExtension.attach(this.services, activation);
        if (record.collections) CollectionFlusher.attach(this.services, activation);
        if (record.dedupTable.sizeBytes > SPILL_THRESHOLD_BYTES && activation.entity.definition.durable)
          activation.getOrAddExtension(DedupSpiller, () => new DedupSpiller(this.services, activation));
        if (record.pageSet)
          activation.getOrAddExtension(PageCollector, () => new PageCollector(this.services, activation));
        if (record.purgePhase) PurgeExtension.attach(purgeServices, activation);
        if (activation.entity.definition.workflow) WorkflowExtension.attach(this.services, activation);
      },
      recordCallReply: ({ definition, idText }, message, reply) =>
        activations
          .find(definition, idText)
          ?.findExtension(WorkflowExtension)
          ?.recordCallReply(message, reply),
      onResized: (deltaBytes) => (activations.sizeBytes += deltaBytes),
      onDeactivated: (activation) => {
        activations.remove(activation);
        ownership.onDeactivated(activation);
      },
    });
    this.services = this.transactions.services;
    this.sessionServer = new SessionServer(this.services);
  }

  handleCall(call: Call, sink: ReplySink, now: number): void {
    if (call.type === TRANSACTION_TYPE && this.sessionServer.tryHandleCall(call, sink)) return;
    admitCall(this.services, call, sink, now);
  }

  applyTable(table: ShardTable): void {
    const { ownership } = this;
    this.services.transactionFence.applyTable(table);
    if (ownership.applyTable(table)) {
      const isServing = (keyHash: number) => ownership.isServing(keyHash);
      this.wakeupQueue.retainOnly(isServing);
      this.services.pendingWorkMonitor.retainOnly(isServing);
    }
    this.indexScanner.applyTable(table);
    this.backfills.applyTable(table);
  }

  /** Does no I/O. It covers passivated entities too. */
  getPendingWorkReport(): PendingWorkReport {
    const { rows } = this.services.pendingWorkMonitor.createReport();
    return { rows: [...this.backfills.listPendingWork(), ...rows].slice(0, MAX_PENDING_WORK_ROWS) };
  }

  /** True if it serves the entity's shard, or still has its activation. */
  isHosting({ definition, idText, keyHash }: EntityIdentity): boolean {
    return this.ownership.isServing(keyHash) || this.activations.find(definition, idText) !== undefined;
  }

  /** The lease must have ended, and no table or call may follow. */
  close(): void {
    this.ownership.close();
    this.outputGate.close();
    const refusal = createRetryReply("the entity's node has left the cluster");
    for (const activation of this.activations.values()) activation.abort(refusal);
    this.runningWork.close();
    this.transactions.close();
    this.sessionServer.close();
    this.indexScanner.stop();
    this.backfills.stop();
    this.wakeupQueue.clear();
    this.services.pendingWorkMonitor.retainOnly(() => false);
  }
}
