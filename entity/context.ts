/** The `ctx` argument of handlers. */
import type { ErrorCode } from "../core/errors.ts";
import type { CollectionsOf } from "./collections.ts";
import type {
  EntityDefinition,
  TaskDefinition,
  TransactionDefinition,
  WorkflowDefinition,
} from "./definition.ts";
import type {
  IdArgument,
  Metadata,
  QueryReference,
  SendOptionsFor,
  SendReference,
  SignalArguments,
  SignalName,
  TransactionArguments,
  TransactionResult,
  WorkflowArguments,
} from "./reference.ts";
import type { Resource } from "./resource.ts";

export type DeepReadonly<T> = T extends Date | Uint8Array
  ? T
  : T extends ReadonlyMap<infer Key, infer Value>
    ? ReadonlyMap<Key, DeepReadonly<Value>>
    : T extends ReadonlySet<infer Item>
      ? ReadonlySet<DeepReadonly<Item>>
      : T extends object
        ? { readonly [Key in keyof T]: DeepReadonly<T[Key]> }
        : T;

/** Each method takes a message, or else an error or structured fields and then a message. An error is logged with its stack. */
export type EntityLog = Record<
  "debug" | "info" | "warn" | "error",
  (errorOrFieldsOrMessage: unknown, message?: string) => void
>;

type TimerInput<Input> = undefined extends Input
  ? {
      /** The command's argument. */
      input?: Input;
    }
  : {
      /** The command's argument. */
      input: Input;
    };

type TimerCommand<Command extends string, Inputs> = Command extends keyof Inputs
  ? { method: Command } & TimerInput<Inputs[Command]>
  : never;

/** A timer for `ctx.schedule`. Set exactly 1 of `afterMs`, `at`, `everyMs` and `cron`. */
export type Schedule<Command extends string = string, Inputs = {}> = (
  | TimerCommand<Command, Inputs>
  | {
      /** The command of this entity that the timer runs. */
      method: Exclude<Command, keyof Inputs>;
      /** The command's argument. */
      input?: unknown;
    }
) & {
  /** The maximum delay added to each fire time. Default: 0 for a one-shot timer; 20% of the period, at most 15 minutes, for a recurring one. */
  jitterMs?: number;
} & (
    | {
        /** Fires once, after this delay. */
        afterMs: number;
      }
    | {
        /** Fires once, at this time: a `Date`, or milliseconds since the Unix epoch. */
        at: Date | number;
      }
    | {
        /** Fires repeatedly, with this period. */
        everyMs: number;
      }
    | {
        /** Fires on a cron schedule: 5 fields, or 6 with seconds first. */
        cron: string;
        /** An IANA time zone name. Default: UTC. */
        timeZone?: string;
      }
  );

/** The argument of `onSendFailed`: a `ctx.send` that its target rejected, and that had no effect on the target. */
export interface SendFailure {
  /** The target's entity type. */
  type: string;
  /** The target's id. */
  id: string | Record<string, string>;
  /** The command that was sent. */
  method: string;
  /** The command's argument. `isSendFailure` narrows it. */
  input: unknown;
  /** Why the target rejected the command. */
  error: { code: ErrorCode; message: string; cause?: any; errorId?: string };
}

/** The argument of a task's `onError` command. */
export interface TaskFailure<Input = unknown> {
  /** The task's name. */
  task: string;
  input: Input;
  /** An attempt that timed out or lost its connection may have had an effect under this key. */
  idempotencyKey: string;
  attemptCount: number;
  /** Why the last attempt failed. */
  error: SendFailure["error"];
}

type TaskOptions<Command extends string, Inputs, Input, Result> = SendOptionsFor<Command, Inputs, Result> & {
  /** A command of this entity, which is run with the final failure. Default: the task becomes a dead letter. */
  onError?: SendOptionsFor<Command, Inputs, TaskFailure<Input>>["replyTo"];
};

/** The arguments that follow a task's definition. */
type TaskArguments<
  Definition extends TaskDefinition,
  Command extends string,
  Inputs,
  Input = NonNullable<Definition["types"]>["input"],
  Options = TaskOptions<Command, Inputs, Input, NonNullable<Definition["types"]>["result"]>,
> = undefined extends Input ? [input?: Input, options?: Options] : [input: Input, options?: Options];

/** What started a handler. The cluster determines it, so a client cannot choose it. */
export type Caller =
  /** `identity` is the name of the client's token, if it has one. */
  | { readonly kind: "client"; readonly identity: string | undefined }
  /** That entity's `ctx.send` or `ctx.call`. */
  | { readonly kind: "entity"; readonly type: string; readonly id: string | Readonly<Record<string, string>> }
  /** A timer of this entity. `name` is undefined if an operator replayed it from the dead letters. */
  | { readonly kind: "timer"; readonly name: string | undefined }
  /** The result of this entity's own send or task, for `replyTo`, `onSendFailed` or `onError`. */
  | { readonly kind: "reply" };

interface BaseContext<Id> {
  /** The name of this entity's type. */
  readonly type: string;
  /** The name of the running command or query. It is "(onSendFailed)" in that handler. */
  readonly method: string;
  /** What started this handler. */
  readonly caller: Caller;
  /** The name of the transaction that runs this handler, if any. `caller` and `metadata` are then the transaction's. */
  readonly transaction: string | undefined;
  /** The call option `metadata`. It follows `ctx.call`, `ctx.send` and their replies, and is empty in a timer. */
  readonly metadata: Metadata;
  /** This entity's id. */
  readonly id: Id;
  /** False until a command has committed, and again after `delete()`. While it is false, `state` comes from `initial`. */
  readonly exists: boolean;
  /** The wall-clock time in milliseconds since the Unix epoch. It is constant during a call. */
  readonly now: number;
  /** Aborts when the handler's result will be discarded: at the call's deadline, or when the entity must move to another node. */
  readonly signal: AbortSignal;
  /** The node's logger. Every line identifies this entity. */
  readonly log: EntityLog;
  /** Returns the result of the resource's `open`, which runs once per node. Await it if `open` is async. */
  readonly use: <Value>(resource: Resource<Value>) => Value;
  /** Returns a reference to another entity's queries. They run within this call's deadline. */
  readonly call: <Definition extends EntityDefinition>(
    definition: Definition,
    id: IdArgument<Definition>,
  ) => QueryReference<Definition>;
}

/** The `ctx` of a query. */
export interface QueryContext<State, Id = string, Collections = {}> extends BaseContext<Id> {
  /** The collections, as of the same commit as `state`. */
  readonly collections: CollectionsOf<Collections, "query">;
  /** The last committed state. It is read-only. */
  readonly state: DeepReadonly<State>;
}

/** The `ctx` of a command. Its state changes, sends, tasks, events and timers commit atomically, and are discarded if it throws. */
export interface CommandContext<
  State,
  Id = string,
  Command extends string = any,
  Collections = {},
  Inputs = any,
> extends BaseContext<Id> {
  /** The collections. Their changes commit with the state. */
  readonly collections: CollectionsOf<Collections, "command">;
  /** The entity's state. Mutate it, or assign a new value. */
  state: State;
  /**
   * Deletes the state and the collections, and cancels the timers. Pending sends, tasks and events still run. A later
   * change to either fails the command. `purge` also erases the id, the stored replies and the dead letters from the store.
   */
  readonly delete: (options?: { purge?: boolean }) => void;
  /** Returns a reference to another entity's commands. Each is applied once, in send order, after this command commits. */
  readonly send: <Definition extends EntityDefinition>(
    definition: Definition,
    id: IdArgument<Definition>,
  ) => SendReference<Definition, Command, Inputs>;
  /** Runs a transaction once, after this command commits. This entity's sends of 1 transaction run in send order. */
  readonly sendTransaction: <Definition extends TransactionDefinition>(
    definition: Definition,
    ...args: TransactionArguments<Definition, SendOptionsFor<Command, Inputs, TransactionResult<Definition>>>
  ) => void;
  /** Runs a task at least once, after this command commits. Its result or final failure returns once, as a command. */
  readonly enqueueTask: <Definition extends TaskDefinition>(
    definition: Definition,
    ...args: TaskArguments<Definition, Command, Inputs>
  ) => void;
  /** Starts a run of a workflow after this command commits, unless a run with this id exists. It is a send. */
  readonly startWorkflow: <Definition extends WorkflowDefinition>(
    definition: Definition,
    id: string,
    ...args: WorkflowArguments<Definition, SendOptionsFor<Command, Inputs, boolean>>
  ) => void;
  /** Sends a signal to a run after this command commits. It is a send, which fails if the run does not exist. */
  readonly signalWorkflow: <Definition extends WorkflowDefinition, Name extends SignalName<Definition>>(
    definition: Definition,
    id: string,
    name: Name,
    ...args: SignalArguments<Definition, Name, SendOptionsFor<Command, Inputs, boolean>>
  ) => void;
  /** Publishes a domain event after this command commits. Delivery is at least once, and in order per entity. */
  readonly emit: (event: unknown) => void;
  /** Sets the timer `name`, replacing any timer with that name. */
  readonly schedule: (name: string, schedule: Schedule<Command, Inputs>) => void;
  /** Cancels the timer `name`, if it exists. */
  readonly cancel: (name: string) => void;
}
