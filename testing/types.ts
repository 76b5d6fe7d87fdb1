import type { Client } from "../client/types.ts";
import type { ShardlingError } from "../core/errors.ts";
import type { EntityId } from "../core/ids.ts";
import type { EntityDefinition } from "../entity/definition.ts";
import type { NodeOptions } from "../shard-node/options.ts";

/** What `restart` can change. */
export interface TestNodeOptions extends Pick<
  NodeOptions,
  "entities" | "resources" | "onEvent" | "middleware"
> {
  /** The number of nodes. Default: 1. */
  nodeCount?: number | undefined;
}

export interface TestClusterOptions extends TestNodeOptions {
  /** The initial wall-clock time: a `Date`, or milliseconds since the Unix epoch. Default: the current time. */
  now?: Date | number | undefined;
  /** Receives the nodes' log, including `ctx.log`. Default: the log is discarded. */
  log?: NodeOptions["log"];
  /** The entities that are in the store when the cluster starts. */
  seed?: readonly SeededEntity[] | undefined;
  /** Receives each failed attempt of background work. Default: the next `advance`, `settle`, `restart` or `close` rejects. */
  onBackgroundFailure?: ((failure: BackgroundFailure) => void) | undefined;
}

export interface SeededEntity {
  definition: EntityDefinition;
  id: EntityId;
  /** It has the shape of `version`, so it is not typed by the definition. */
  state: unknown;
  /** The version that stored the state. An older one makes `migrate` run. Default: the definition's. */
  version?: number | undefined;
}

/** A failed attempt of work that has no caller. */
export interface BackgroundFailure {
  /** `inbox` is a `replyTo` or `onSendFailed` handler, and `workflow` is a run that has paused. */
  kind: "timer" | "inbox" | "send" | "event" | "task" | "workflow";
  /** The entity that owns the work: for a send, its sender. */
  type: string;
  id: string | Readonly<Record<string, string>>;
  method: string;
  error: ShardlingError;
}

/** A row of `shardling dead-letters --json`. */
export interface DeadLetter {
  /** The entity that owns it: for a send, its sender. */
  type: string;
  id: string | Record<string, string>;
  sequence: number;
  /** The wall-clock time of the last failure. */
  at: number;
  kind: "timer" | "send" | "event" | "task";
  /** The name of a timer, the target of a send, or the id of an event or task. */
  subject: string;
  method: string;
  /** The argument, as JSON. */
  input: unknown;
  error: string;
}

/** An in-memory cluster with a virtual clock. `await using` closes it at the end of the scope. */
export interface TestCluster extends AsyncDisposable {
  /** A client that is connected to the cluster. */
  client: Client;
  /** Advances the clock by `ms`. Each timer fires at its due time, and the work it starts completes before the next. */
  advance: (ms: number) => Promise<void>;
  /** Resolves when every call, handler and delivery that can complete without advancing the clock has completed. */
  settle: () => Promise<void>;
  /** Stops every node, and starts new ones on the same store. `changes` replace options, as a deployment would. */
  restart: (changes?: Partial<TestNodeOptions>) => Promise<void>;
  /** Returns the dead letters of all entities. Call `settle` or `advance` first. */
  listDeadLetters: () => Promise<DeadLetter[]>;
  /** Closes the client, and stops the router and the nodes. */
  close: () => Promise<void>;
}
