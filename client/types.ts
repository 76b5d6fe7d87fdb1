// Declares `AsyncDisposable` for users whose tsconfig has an older `lib`.
/// <reference lib="esnext.disposable" preserve="true" />
import type { EntityDefinition, TransactionDefinition, WorkflowDefinition } from "../entity/definition.ts";
import type {
  CallOptions,
  EntityReference,
  IdArgument,
  IdResult,
  IndexKeyArgument,
  IndexName,
  IndexValue,
  QueryArgument,
  QueryName,
  QueryReply,
  SignalArguments,
  SignalName,
  SubscribableLists,
  TransactionArguments,
  TransactionResult,
  WorkflowArguments,
  WorkflowResult,
} from "../entity/reference.ts";
import type { RunStatus, WorkflowStatus, WorkflowStep } from "../entity/workflow-status.ts";
import type { ClientCredentials } from "../transport/auth/client-credentials.ts";

export interface ConnectOptions extends ClientCredentials {
  /**
   * The HOST:PORT of each router. A host name stands for all of its IP addresses, and is resolved again every 5 s. Calls
   * are balanced over the routers that are reachable. Default: `["127.0.0.1:7400"]`.
   */
  routers?: readonly string[];
  /** Only the routers with this `--zone` are used, unless none of them is reachable. Default: none. */
  zone?: string | undefined;
  /**
   * Sends calls directly to shard nodes, which must be reachable from this process. Routers then supply only the shard
   * table. Default: `false`.
   */
  direct?: boolean;
  /** The timeout of calls that do not set their own, including all retries. Default: 30,000. */
  timeoutMs?: number;
  /** How long `connect` waits for the first router to respond. Default: 5,000. */
  connectTimeoutMs?: number;
}

export interface WatchOptions<Input = unknown> {
  /** The query's argument. */
  input?: Input;
  /** The query's `ctx.metadata`. */
  metadata?: CallOptions["metadata"];
  /** Aborting it ends the iteration without an error. */
  signal?: AbortSignal | undefined;
}

export interface SubscribeOptions {
  /** The index of the first entry to yield, at most the list's length. Default: its first entry that is not trimmed. */
  start?: number | undefined;
  /** Resumes after the entry with this `cursor`, and overrides `start`. It fails if that list has been deleted since. */
  after?: string | undefined;
  /** The `ctx.metadata` that middleware sees. */
  metadata?: CallOptions["metadata"];
  /** Aborting it ends the iteration without an error. */
  signal?: AbortSignal | undefined;
}

export interface ListEntry<Value = unknown> {
  index: number;
  value: Value;
  /** For the option `after` of a later subscription. */
  cursor: string;
}

export interface PageOptions {
  /** The maximum number of items: 1 to 1,000. Default: 100. */
  limit?: number | undefined;
  /** The `cursor` of the previous page. */
  cursor?: string | undefined;
}

export interface IndexQuery<Key = unknown> extends PageOptions {
  key: Key;
  /** Returns the items in descending order. Default: `false`. */
  reverse?: boolean | undefined;
}

export interface Page<Item> {
  items: Item[];
  /** Pass it to get the next page. Only the last page has none: an earlier one may have fewer than `limit` items. */
  cursor?: string;
}

export interface LockOptions {
  /** How long the lock stays held after its holder stops renewing it: 100 ms to 24 hours. Default: 15,000. */
  ttlMs?: number;
  /** Aborting it cancels the wait for the lock. It has no effect once the lock is acquired. */
  signal?: AbortSignal | undefined;
}

/** An acquired lock, which the client renews in the background. `await using` releases it at the end of the scope. */
export interface HeldLock extends AsyncDisposable {
  /** The fencing token, which increases with each holder. The protected resource should reject a token lower than the highest it has seen. */
  readonly token: number;
  /** Aborts when the lock is released, expires, or cannot be renewed in time. */
  readonly signal: AbortSignal;
  /** Stops renewing the lock, and grants it to the next waiter. Never rejects: a lock that cannot be released expires. */
  release(): Promise<void>;
}

export interface RunListQuery extends PageOptions {
  /** Default: runs of every status. */
  status?: RunStatus | undefined;
}

/** A reference to 1 run of a workflow. Each method rejects with `WorkflowNotFoundError` if the run does not exist. */
export interface WorkflowHandle<Definition extends WorkflowDefinition = WorkflowDefinition> {
  readonly id: string;
  /**
   * Waits until the run ends, by default without a time limit. Rejects with `rejected` if it has failed, with `cancelled`
   * if it was cancelled, and with `WorkflowPausedError` if it is paused.
   */
  getResult(options?: Omit<CallOptions, "idempotencyKey">): Promise<WorkflowResult<Definition>>;
  getStatus(options?: CallOptions): Promise<WorkflowStatus>;
  /** Returns 1 page of the run's steps, oldest first. */
  getSteps(page?: PageOptions, options?: CallOptions): Promise<Page<WorkflowStep>>;
  /** Stores a value for `ctx.waitForSignal`, which may be called later. Resolves to false if the run has ended and cannot be retried. */
  sendSignal<Name extends SignalName<Definition>>(
    name: Name,
    ...args: SignalArguments<Definition, Name, CallOptions>
  ): Promise<boolean>;
  /**
   * Makes the run stop and compensate. `force` ends it at once instead, without compensation. Resolves once the request
   * is stored, or to false if the run has ended.
   */
  cancel(request?: { force?: boolean | undefined }, options?: CallOptions): Promise<boolean>;
  /** Resumes a paused run, or a failed one that has run no step since its failure, at the step that stopped it. */
  retry(options?: CallOptions): Promise<void>;
}

/** A connection to a cluster. `await using` closes it at the end of the scope. */
export interface Client extends AsyncDisposable {
  /**
   * Returns a reference on which the entity's commands and queries can be called. Creating it makes no network call.
   *
   * @param type The entity definition, or its name if only the definition's type is imported.
   * @param id A string, or an object with the attributes of a composite id.
   */
  entity<Definition extends EntityDefinition>(
    type: Definition | Definition["name"],
    id: IdArgument<Definition>,
  ): EntityReference<Definition>;
  /**
   * Runs a transaction, and resolves to its result. It is retried and takes effect once, like a command.
   *
   * @param transaction The transaction's definition, or its name if only the definition's type is imported.
   */
  runTransaction<Definition extends TransactionDefinition>(
    transaction: Definition | Definition["name"],
    ...args: TransactionArguments<Definition, CallOptions>
  ): Promise<TransactionResult<Definition>>;
  /**
   * Subscribes to a live query. Yields its current value, then its latest value after each change; a slow consumer
   * skips intermediate values. The iteration ends when `options.signal` aborts or the client closes.
   */
  watch<Definition extends EntityDefinition, Query extends QueryName<Definition>>(
    type: Definition | Definition["name"],
    id: IdArgument<Definition>,
    query: Query,
    options?: WatchOptions<QueryArgument<Definition, Query>>,
  ): AsyncIterableIterator<QueryReply<Definition, Query>>;
  /**
   * Yields every entry of a subscribable list once and in order, and then waits for new ones. It throws `out_of_range`
   * if the next entry has been trimmed, or the entity deleted. It ends when `options.signal` aborts or the client closes.
   */
  subscribe<Definition extends EntityDefinition, Name extends keyof SubscribableLists<Definition> & string>(
    type: Definition | Definition["name"],
    id: IdArgument<Definition>,
    listName: Name,
    options?: SubscribeOptions,
  ): AsyncIterableIterator<ListEntry<SubscribableLists<Definition>[Name]>>;
  /**
   * Returns 1 page of the entities that have `query.key` in a declared index. An ordinary index is eventually consistent.
   * Rejects with `unavailable` until the index's backfill is complete.
   */
  queryIndex<Definition extends EntityDefinition, Index extends IndexName<Definition>>(
    type: Definition | Definition["name"],
    index: Index,
    query: IndexQuery<IndexKeyArgument<Definition, Index>>,
    options?: CallOptions,
  ): Promise<Page<{ id: IdResult<Definition>; value: IndexValue<Definition, Index> }>>;
  /** Returns 1 page of a durable type's entities, in unspecified order. One that is written meanwhile may be listed twice. */
  listEntities<Definition extends EntityDefinition>(
    type: Definition | Definition["name"],
    page?: PageOptions,
    options?: CallOptions,
  ): Promise<Page<{ id: IdResult<Definition> }>>;
  /**
   * Starts a run, and resolves once it is stored. If a run with this id exists, it resolves to that one and ignores the
   * input. The handle's calls inherit the options `caller` and `metadata`.
   *
   * @param workflow The workflow's definition, or its name if only the definition's type is imported.
   */
  startWorkflow<Definition extends WorkflowDefinition>(
    workflow: Definition | Definition["name"],
    id: string,
    ...args: WorkflowArguments<Definition, CallOptions>
  ): Promise<WorkflowHandle<Definition>>;
  /** Returns a handle to a run. Creating it makes no network call. */
  getWorkflow<Definition extends WorkflowDefinition>(
    workflow: Definition | Definition["name"],
    id: string,
  ): WorkflowHandle<Definition>;
  /** Returns 1 page of a workflow's stored runs, in unspecified order. A page that has a cursor may be empty. */
  listWorkflowRuns(
    workflow: WorkflowDefinition | string,
    query?: RunListQuery,
    options?: CallOptions,
  ): Promise<Page<WorkflowStatus>>;
  /** Acquires the cluster-wide lock `name`, and renews it until it is released. Waiters acquire it in FIFO order. */
  lock(name: string, options?: LockOptions): Promise<HeldLock>;
  /** Releases the client's locks, ends its live queries, rejects new calls, waits for pending calls, and disconnects. */
  close(): Promise<void>;
}
