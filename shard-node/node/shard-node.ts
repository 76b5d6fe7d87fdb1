/** A node's lifecycle: it joins, serves as one incarnation after another, drains and leaves. */
import { Coordinator } from "../../cluster/coordinator/coordinator.ts";
import type { Lease, LeaseHolder } from "../../cluster/membership/lease.ts";
import type { NodeRecord } from "../../cluster/membership/member-records.ts";
import { Membership } from "../../cluster/membership/membership.ts";
import { RateLimiter } from "../../cluster/rate-limits/rate-limiter.ts";
import { ShardTableCache, type TableUpdater } from "../../cluster/shard-table-cache.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { createErrorLogger } from "../../core/runtime.ts";
import { getTargetOwner, isAssignable, type ShardTable } from "../../placement/shard-table.ts";
import { mergeTypeCatalogs } from "../../placement/type-catalog.ts";
import type { Call, Reply } from "../../proto/frames.ts";
import { authenticateClientCall } from "../../rpc/call-origin.ts";
import { createRefusedReply, createRetryReply } from "../../rpc/replies.ts";
import { type ReplySink, RpcServer } from "../../rpc/rpc-server.ts";
import { CallMetrics } from "../../server/call-metrics.ts";
import type { ServerEnvironment } from "../../server/environment.ts";
import { retryTransientErrors } from "../../store/retry-transient-errors.ts";
import { MemoryBudget, MIN_BUDGET_BYTES } from "../../transport/memory-budget.ts";
import type { Listener, Peer } from "../../transport/network.ts";
import { ErrorReporter } from "../handlers/error-reporter.ts";
import { createHandlerDeadlines } from "../handlers/execute-handler.ts";
import { ResourceRegistry } from "../handlers/resource-registry.ts";
import { IndexStatus } from "../indexes/index-status.ts";
import { createSinkEventPublisher } from "../outbox/event-publisher.ts";
import { GarbageCollector } from "../persistence/garbage-collector.ts";
import type { NodeIdentity, NodeSettings } from "../settings.ts";
import { WorkflowMetrics } from "../workflows/metrics.ts";
import { drainNode } from "./drain-node.ts";
import { EntityRegistry } from "./entity-registry.ts";
import { NodeHealth } from "./health.ts";
import { Incarnation, type NodeServices } from "./incarnation.ts";
import { NodeLoadMeter } from "./load-meter.ts";
import { PeerClient } from "./peer-client.ts";
import { RateLimitedLog } from "./rate-limited-log.ts";

const PASSIVATION_INTERVAL_MS = 250;
/** The size of the budget for held calls and unsent replies, as a fraction of `maxMemoryBytes`. */
const STREAM_BUDGET_FRACTION = 0.25;

/** `incarnationId` is undefined while the node is not a member. */
type TablePredicate = (table: ShardTable, incarnationId: string | undefined) => boolean;

const isListed: TablePredicate = ({ nodes }, incarnationId) =>
  nodes.some((node) => node.incarnation === incarnationId);
const isDrained: TablePredicate = ({ nodes, shards }, incarnationId) =>
  !nodes.some((node) => node.incarnation === incarnationId && node.state === "active") &&
  !shards.some((shard) => shard.owner === incarnationId || getTargetOwner(shard) === incarnationId);

export class ShardNode {
  identity: NodeIdentity = { name: "", address: "", weight: 1 };
  state: NodeRecord["state"] = "active";
  evictionCount = 0;
  /** Undefined unless the node serves `/metrics`. */
  readonly callMetrics: CallMetrics | undefined;
  readonly health: NodeHealth;
  readonly workflowMetrics: WorkflowMetrics;
  private readonly environment: ServerEnvironment;
  private readonly settings: NodeSettings;
  private readonly tableCache: ShardTableCache;
  private readonly garbageCollector: GarbageCollector;
  private readonly loadMeter: NodeLoadMeter;
  private readonly services: NodeServices;
  private readonly membership: Membership;
  readonly streamBudget: MemoryBudget;
  private readonly rpcServer: RpcServer;
  private readonly passivationTask: PeriodicTask;
  /** Undefined while the node is not a member. */
  private currentMembership: { incarnation: Incarnation; coordinator: Coordinator } | undefined;
  /** Created when a client first calls the node directly. */
  private rateLimiter: RateLimiter | undefined;
  private listener: Listener | undefined;
  /** While it is above 0, the incarnation keeps its previous table, as if it had not read the new one yet. */
  private deferredTableCount = 0;

  constructor(environment: ServerEnvironment, settings: NodeSettings) {
    const { runtime, network, leaseStore, log } = environment;
    this.health = new NodeHealth(environment, {
      getIncarnation: () => this.incarnation?.lease.incarnation,
      listPendingWork: () => this.incarnation?.getPendingWorkReport().rows ?? [],
    });
    const store = this.health.stateStore.observedStore;
    this.environment = environment;
    this.settings = settings;
    this.tableCache = new ShardTableCache(runtime, leaseStore, log);
    this.garbageCollector = new GarbageCollector(
      runtime,
      store,
      log,
      () => this.currentMembership?.coordinator.rank === 0,
    );
    this.callMetrics = settings.http === undefined ? undefined : new CallMetrics();
    this.loadMeter = new NodeLoadMeter(
      environment,
      this.tableCache,
      () => this.incarnation,
      this.callMetrics,
      settings.interceptor,
    );
    this.workflowMetrics = new WorkflowMetrics(settings.definitions);
    this.services = {
      runtime,
      store,
      leaseStore,
      log,
      entityLog: new RateLimitedLog(runtime, log),
      errorReporter: new ErrorReporter(runtime, log, settings),
      entityRegistry: new EntityRegistry(settings.definitions, settings.middleware),
      taskDefinitions: settings.taskDefinitions,
      garbageCollector: this.garbageCollector,
      interceptor: settings.interceptor,
      handlerDeadlines: createHandlerDeadlines(runtime, settings.interceptor),
      invocationObserver: this.loadMeter,
      tableCache: this.tableCache,
      indexStatus: new IndexStatus(runtime, leaseStore, this.tableCache, settings.definitions),
      peerClient: new PeerClient(runtime, network, this.tableCache),
      resources: new ResourceRegistry(runtime, log, settings.resources),
      eventPublisher: settings.onEvent
        ? createSinkEventPublisher(runtime, settings.onEvent)
        : settings.eventPublisher,
      maxMemoryBytes: settings.maxMemoryBytes,
      workflowMetrics: this.workflowMetrics,
    };
    this.membership = new Membership(runtime, leaseStore, log, settings.leaseMs, (lease) =>
      this.startIncarnation(lease),
    );
    const streamBudgetBytes = Math.max(MIN_BUDGET_BYTES, STREAM_BUDGET_FRACTION * settings.maxMemoryBytes);
    this.streamBudget = new MemoryBudget(runtime, log, streamBudgetBytes);
    this.rpcServer = new RpcServer(runtime, this.streamBudget, {
      onCall: (call, sink, now, peer) => this.handleCall(call, sink, now, peer),
    });
    this.passivationTask = new PeriodicTask(
      runtime,
      PASSIVATION_INTERVAL_MS,
      () => this.incarnation?.passivator.sweepActivations(runtime.now()),
      createErrorLogger(log, "error", "could not passivate idle entities"),
    );
    this.tableCache.onChange((table) => this.handleTable(table));
  }

  get incarnation(): Incarnation | undefined {
    return this.currentMembership?.incarnation;
  }

  /** Resolves to the bound address once the shard table lists this node. After a failure, call `shutDown`. */
  async start(): Promise<string> {
    const { runtime, network } = this.environment;
    this.listener = await network.listen(this.settings.listen, {
      acceptStream: (stream, peer) => this.rpcServer.acceptStream(stream, peer),
    });
    this.identity = this.settings.resolveIdentity(this.listener.address);
    const hostedTypes = this.services.entityRegistry.createTypeCatalog();
    const addHostedTypes: TableUpdater = (table) => {
      const types = mergeTypeCatalogs(table.types, hostedTypes);
      return JSON.stringify(types) === JSON.stringify(table.types) ? undefined : { ...table, types };
    };
    await retryTransientErrors(runtime, () => this.tableCache.update(addHostedTypes));
    await this.membership.join();
    await this.waitForTable(isListed);
    return this.listener.address;
  }

  /** Hands off its shards, then leaves. If the drain times out, other nodes take over as they would after a crash. */
  async stop(): Promise<void> {
    const incarnationId = this.incarnation?.lease.incarnation;
    await drainNode(this.environment, {
      runningWork: this.incarnation?.runningWork,
      isLastNode: !this.tableCache.table?.nodes.some(
        (node) => node.incarnation !== incarnationId && isAssignable(node),
      ),
      drainTimeoutMs: this.settings.drainTimeoutMs,
      handOffShards: () => {
        this.state = "draining";
        this.incarnation?.lease.renewNow();
        return this.waitForTable(isDrained);
      },
    });
    await this.shutDown();
  }

  /** Leaves without draining. */
  async shutDown(): Promise<void> {
    const { peerClient, handlerDeadlines, eventPublisher, resources } = this.services;
    await Promise.all([this.membership.leave(), this.endIncarnation()]);
    peerClient.close();
    handlerDeadlines.close();
    await this.rpcServer.drainConnections();
    this.streamBudget.close();
    await Promise.all([
      this.listener?.close(),
      this.passivationTask.stop(),
      this.rateLimiter?.stop(),
      this.garbageCollector.stop(),
      this.loadMeter.stop(),
      this.health.stop(),
      this.tableCache.close(),
      eventPublisher?.close(),
    ]);
    await resources.close();
  }

  private handleCall(call: Call, replySink: ReplySink, now: number, peer: Peer | undefined): void {
    // A call that came through a router has passed the rate limits there.
    const isFromClient = call.direct || peer?.permissions.includes("peer") === false;
    const isMetered = isFromClient && call.since === "";
    const sink = isMetered ? this.health.observeReply(replySink, now + call.timeoutMs) : replySink;
    const refusal = isFromClient && this.admitClientCall(call, peer, now);
    if (!refusal && this.currentMembership)
      return this.currentMembership.incarnation.handleCall(call, sink, now);
    sink.sendReply({
      ...(refusal || createRetryReply("the node is not a member of the cluster")),
      tag: call.tag,
    });
  }

  /** Returns a refusal if `call` is not admitted. */
  private admitClientCall(call: Call, peer: Peer | undefined, now: number): Reply | undefined {
    const forgeryError = authenticateClientCall(call, peer);
    if (forgeryError) return createRefusedReply(forgeryError);
    return (this.rateLimiter ??= new RateLimiter(this.environment)).admitCall(call, peer, now);
  }

  private handleTable(table: ShardTable): void {
    const applyLatestTable = () => {
      if (--this.deferredTableCount === 0) this.incarnation?.applyTable(this.tableCache.table!);
    };
    this.deferredTableCount++;
    const inspection = this.settings.membershipObserver.inspectTable(table);
    if (inspection) void inspection.then(applyLatestTable);
    else applyLatestTable();
  }

  private async waitForTable(predicate: TablePredicate): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const checkTable = (table: ShardTable | undefined) => {
      if (table && predicate(table, this.incarnation?.lease.incarnation)) resolve();
    };
    const unsubscribe = this.tableCache.onChange(checkTable);
    checkTable(this.tableCache.table);
    await promise;
    unsubscribe();
  }

  private startIncarnation(lease: Lease): LeaseHolder {
    const { runtime, leaseStore, log } = this.environment;
    const incarnation = new Incarnation(this.services, lease);
    const coordinator = new Coordinator(runtime, leaseStore, log, this.tableCache, lease);
    this.currentMembership = { incarnation, coordinator };
    if (this.tableCache.table) incarnation.applyTable(this.tableCache.table);
    const { definitions, codeVersion, membershipObserver } = this.settings;
    membershipObserver.onJoined(lease, this.identity.name);
    const stateVersions = Object.fromEntries(definitions.map(({ name, version }) => [name, version]));
    const volatileTypes = definitions.filter(({ durable }) => !durable).map(({ name }) => name);
    let announcedState: NodeRecord["state"] | undefined;
    return {
      getMemberDetails: () => ({
        role: "node",
        ...this.identity,
        host: this.identity.host ?? this.environment.hostName,
        state: this.state,
        stateVersions,
        volatileTypes,
        indexSignatures: this.services.indexStatus.signatures,
        codeVersion,
        ackedTableVersion: incarnation.ownership.ackedTableVersion,
      }),
      onRenewed: () => {
        incarnation.outputGate.flush();
        if (announcedState !== this.state) coordinator.runSoon();
        announcedState = this.state;
      },
      onEvicted: () => {
        this.evictionCount++;
        void this.endIncarnation();
      },
    };
  }

  private async endIncarnation(): Promise<void> {
    const { currentMembership } = this;
    this.currentMembership = undefined;
    currentMembership?.incarnation.close();
    await currentMembership?.coordinator.stop();
  }
}
