/** The validated, normalized form of an entity type, which `defineEntity` returns. */
import type { StandardSchemaV1 } from "@standard-schema/spec";

// The result is `any` because with `unknown`, TypeScript cannot infer the type of an entity whose handlers refer to it.
export type Handler<Context, Input = any> = (ctx: Context, input: Input) => any;

/** How long a cached value may be served. `ttlMs + staleMs` must not exceed 30 days. */
export interface Freshness {
  /** The maximum age of a fresh value. Each copy is refreshed up to 10% earlier, so that copies do not expire together. */
  ttlMs: number;
  /** For this long after `ttlMs`, readers get the old value immediately while it is refreshed (stale-while-revalidate). Default: 0. */
  staleMs?: number;
}

export interface Method {
  name: string;
  kind: "command" | "query";
  /** It is one of `internalCommands`, which no client may call. */
  isInternal?: boolean;
  /** It is a command that declares neither a schema nor a second parameter. */
  hasNoArgument?: boolean;
  /** Validates the argument. */
  schema: StandardSchemaV1 | undefined;
  cache?: Required<Freshness> | undefined;
  run: Handler<any>;
  /** The source text of `run`, which a bound function does not reveal. */
  source?: string;
  /** Set if it is the command that runs this transaction. */
  transaction?: TransactionDefinition;
  /** It is a query of a workflow run, which is held back briefly while the run is in progress. */
  waitsForRunEnd?: boolean;
}

/** The result of `defineTransaction`. Export it from the entity module, and pass it to `client.runTransaction`. */
export interface TransactionDefinition<Name extends string = string, Input = unknown, Result = unknown> {
  readonly kind: "shardling.transaction";
  readonly name: Name;
  readonly schema: StandardSchemaV1 | undefined;
  readonly entities: (input: any, entity: any) => unknown;
  readonly run: (participants: any, input: any, ctx: any) => unknown;
  /** Exists only for type inference, and is never set. */
  readonly types?: { input: Input; result: Result };
}

/** The result of `defineTask`. Export it from the entity module, and pass it to `ctx.enqueueTask`. */
export interface TaskDefinition<Name extends string = string, Input = unknown, Result = unknown> {
  readonly kind: "shardling.task";
  readonly name: Name;
  readonly schema: StandardSchemaV1 | undefined;
  readonly retry: {
    readonly maxAttempts: number;
    readonly initialDelayMs: number;
    readonly maxDelayMs: number;
  };
  readonly timeoutMs: number;
  readonly concurrency: number;
  readonly run: (ctx: any, input: any) => unknown;
  /** Exists only for type inference, and is never set. */
  readonly types?: { input: Input; result: Result };
}

/** The result of `defineWorkflow`. Export it from the entity module, and pass it to `client.startWorkflow`. */
export interface WorkflowDefinition<
  Name extends string = string,
  Input = any,
  Result = unknown,
  Signals = any,
> {
  readonly kind: "shardling.workflow";
  readonly name: Name;
  readonly schema: StandardSchemaV1 | undefined;
  /** Undefined if it accepts any signal. */
  readonly signalSchemas: ReadonlyMap<string, StandardSchemaV1> | undefined;
  readonly version: number;
  readonly retentionMs: number;
  readonly run: (ctx: any, input: any) => unknown;
  /** Exists only for type inference, and is never set. */
  readonly types?: { input: Input; result: Result; signals: Signals };
}

/** The result of `defineSortedMap` or `defineList`. */
export interface CollectionDefinition<
  Writable = unknown,
  Readable = unknown,
  Subscribable extends boolean = boolean,
> {
  readonly kind: "sortedMap" | "list";
  readonly isSubscribable: Subscribable;
  readonly migrate: ((old: any, from: number) => unknown) | undefined;
  /** Exists only for type inference, and is never set. */
  readonly types?: { command: Writable; query: Readable };
}

export interface IndexDefinition {
  readonly key: (state: any) => unknown;
  readonly sort: ((state: any) => unknown) | undefined;
  readonly select: ((state: any) => unknown) | undefined;
  readonly isUnique: boolean;
  /** The index is rebuilt when it changes. */
  readonly identity: string;
}

/** An entity type. Pass it to a node's `entities` option, and to `client.entity`, `ctx.call` and `ctx.send`. */
export interface EntityDefinition<
  Name extends string = string,
  Attribute extends string = string,
  Commands = unknown,
  Queries = unknown,
  InternalCommands = unknown,
  Collections = unknown,
  Indexes = unknown,
> {
  readonly kind: "shardling.entity";
  readonly name: Name;
  /** How an id maps to a shard. */
  readonly placement: {
    /** The attributes of a composite id, or null for a string id. */
    readonly id: readonly Attribute[] | null;
    /** The attributes that are hashed, or null for a string id. */
    readonly shardKey: readonly string[] | null;
    /** The name of the aggregate root's type, or this type's name if it has no root. */
    readonly root: string;
  };
  readonly durable: boolean;
  readonly idleMs: number;
  readonly initial: (id: any) => unknown;
  readonly version: number;
  readonly migrate: ((old: any, from: number) => unknown) | undefined;
  /** Undefined if it has none. */
  readonly collections: ReadonlyMap<string, CollectionDefinition> | undefined;
  /** For a built-in type: how many bytes of changes its record holds before they are moved into pages. */
  readonly flushThresholdBytes?: number;
  /** For a built-in type: a flush leaves no overwritten value in a page. */
  readonly erasesOnFlush?: boolean;
  /** Undefined if it has none. */
  readonly indexes: ReadonlyMap<string, IndexDefinition> | undefined;
  readonly onSendFailed: Method | undefined;
  /** The commands, internal commands and queries, by name. */
  readonly methods: ReadonlyMap<string, Method>;
  readonly hasCachedQueries: boolean;
  /** Set if its entities are the runs of this workflow. */
  readonly workflow?: WorkflowDefinition;
  /** Set by `defineCache`. */
  readonly cache?: Required<Freshness> & { load: (key: string, ctx: any) => unknown };
  /** Exists only for type inference, and is never set. */
  readonly types?: {
    commands: Commands;
    queries: Queries;
    internalCommands: InternalCommands;
    collections: Collections;
    indexes: Indexes;
  };
}

/** The check is structural, because a module may have imported another copy of this package. */
export function isEntityDefinition(value: unknown): value is EntityDefinition {
  return (value as Partial<EntityDefinition> | null | undefined)?.kind === "shardling.entity";
}

export function isTaskDefinition(value: unknown): value is TaskDefinition {
  return (value as Partial<TaskDefinition> | null | undefined)?.kind === "shardling.task";
}

export function isTransactionDefinition(value: unknown): value is TransactionDefinition {
  return (value as Partial<TransactionDefinition> | null | undefined)?.kind === "shardling.transaction";
}

export function isWorkflowDefinition(value: unknown): value is WorkflowDefinition {
  return (value as Partial<WorkflowDefinition> | null | undefined)?.kind === "shardling.workflow";
}
