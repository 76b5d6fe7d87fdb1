/**
 * The harness's only dependency on the internals of shard-node/. The safety invariants compare what nodes believe about
 * their leases and shards, which neither the store nor a metric shows.
 */
import type { PendingWorkRow } from "../../../hotspots/pending-work-report.ts";
import type { ServerEnvironment } from "../../../server/environment.ts";
import type { EntityIdentity } from "../../../shard-node/activation/entity-identity.ts";
import { PoisonGuard } from "../../../shard-node/fault-isolation/poison-guard.ts";
import { HandlerTimer } from "../../../shard-node/handlers/handler-timer.ts";
import type { NodeMemoryBudget } from "../../../shard-node/node/memory-budget.ts";
import { ShardNode } from "../../../shard-node/node/shard-node.ts";
import type { NodeOptions } from "../../../shard-node/options.ts";
import { resolveNodeSettings } from "../../../shard-node/settings.ts";

export type { EntityIdentity };

export interface NodeInspector {
  /** Undefined while the node is not a member of the cluster. */
  getIncarnationId(): string | undefined;
  hasValidLease(): boolean;
  /** Whether the node owns the entity's shard or has an activation of the entity. */
  isHosting(entity: EntityIdentity): boolean;
  getMemoryBudget(): NodeMemoryBudget | undefined;
  getPendingWorkRows(): PendingWorkRow[];
}

export interface InspectionOptions {
  /** Called before a node runs user code. */
  onHandlerRun?: (entity: EntityIdentity) => void;
  /** Whether nodes record attempts and enforce the quarantine, as real ones do. There is never a watchdog. */
  hasPoisonGuard?: boolean | undefined;
}

export function startInspectableNode(
  environment: ServerEnvironment,
  options: NodeOptions,
  { onHandlerRun, hasPoisonGuard }: InspectionOptions,
): { started: Promise<{ stop(): Promise<void> }>; inspector: NodeInspector } {
  const settings = resolveNodeSettings(options);
  const { codeVersion = "simulated" } = settings;
  const guard = hasPoisonGuard ? new PoisonGuard(environment, codeVersion) : undefined;
  const timer = new HandlerTimer(environment.runtime);
  const node = new ShardNode(environment, {
    ...settings,
    ...(guard && { codeVersion, membershipObserver: guard }),
    interceptor: {
      ...settings.interceptor,
      getQuarantineError: (handler) => guard?.getQuarantineError(handler),
      admitHandler: (handler) => guard?.admitHandler(handler),
      runHandler(invocation, handler, argument) {
        onHandlerRun?.(invocation.entity);
        // Without the async hooks of a real node, it times a handler only until its first `await`.
        timer.startSegment(
          timer.getSampler(invocation.method.name),
          invocation.chargedEntity ?? invocation.entity,
        );
        try {
          return handler(argument);
        } finally {
          timer.endSegment();
        }
      },
      takeTimedSegments: () => timer.takeSegments(),
    },
  });
  const started = guard ? guard.start().then(() => node.start()) : node.start();
  return {
    started: started.then(() => (guard ? { stop: () => node.stop().then(() => guard.close()) } : node)),
    inspector: {
      getIncarnationId: () => node.incarnation?.lease.incarnation,
      hasValidLease: () => node.incarnation?.lease.isValid() ?? false,
      isHosting: (entity) => node.incarnation?.isHosting(entity) ?? false,
      getMemoryBudget: () => node.incarnation?.memoryBudget,
      getPendingWorkRows: () => node.incarnation?.getPendingWorkReport().rows ?? [],
    },
  };
}
