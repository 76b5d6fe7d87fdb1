import type {
  EntityDefinition,
  TaskDefinition,
  TransactionDefinition,
  WorkflowDefinition,
} from "../entity/definition.ts";
import type { EventSink } from "../entity/events.ts";
import type { Middleware } from "../entity/middleware.ts";
import type { Resource } from "../entity/resource.ts";
import type { ServerOptions } from "../server/options.ts";

export interface NodeOptions extends ServerOptions {
  /** The entities, tasks, transactions and workflows to host, or a module that exports them. */
  entities:
    | readonly (EntityDefinition | TaskDefinition | TransactionDefinition | WorkflowDefinition)[]
    | Readonly<Record<string, unknown>>;
  /** Receives the events of `ctx.emit`. Default: the module's `onEvent` export, or else a NATS store's event stream. */
  onEvent?: EventSink | undefined;
  /** Runs around every handler, outermost first, and around the module's `middleware` export. */
  middleware?: readonly Middleware[] | undefined;
  /** Pairs of a resource and the value that `ctx.use` returns instead of opening it. */
  resources?: Iterable<readonly [resource: Resource<any>, replacement: unknown]> | undefined;
  /** The HOST or HOST:PORT at which routers reach this node. With a port, `listen` needs one too. Default: `listen`. */
  advertise?: string | undefined;
  /** Its share of the shards, relative to other nodes. Default: 1. */
  weight?: number | undefined;
  /** The node is evicted after this long without a lease renewal. Default: 2,000. */
  leaseMs?: number | undefined;
  /** How long a stopping node waits for its running tasks and workflow steps. Default: 20,000. */
  drainTimeoutMs?: number | undefined;
  /** A handler that does not yield for this long is quarantined. Default: 4 × `leaseMs`, and at least 8,000. */
  blockTimeoutMs?: number | undefined;
  /** Whether the process kills itself after `blockTimeoutMs`. Default: true, unless the node runs in a worker thread. */
  killOnBlock?: boolean | undefined;
  /** A quarantine entry applies only to the version that caused it. Default: a hash of the program and its imports. */
  codeVersion?: string | undefined;
  /** Whether a caller's error includes the handler's stack, as in `shardling dev`. Default: false. */
  exposeStacks?: boolean | undefined;
  /** Limits the estimated memory of activations, queued calls, deliveries and wakeups. Default: 40% of the heap limit above 24 MiB. */
  maxMemoryBytes?: number | undefined;
}
