/** The `ctx` arguments of a workflow's `run` and of its steps. */
import type { EntityLog, QueryContext } from "./context.ts";
import type { EntityDefinition, TransactionDefinition } from "./definition.ts";
import type {
  IdArgument,
  Metadata,
  ParticipantReference,
  TransactionArguments,
  TransactionResult,
} from "./reference.ts";
import type { AttemptOptions } from "./retry-options.ts";

/** The argument of a step's function. */
export interface StepContext extends Pick<QueryContext<never>, "log" | "use"> {
  /** The same for every attempt of this step of this run. Pass it to the external service. */
  readonly idempotencyKey: string;
  /** 1 plus the number of recorded failures of this step. */
  readonly attempt: number;
  /** Aborts at the attempt's timeout, and when its result will be discarded, as after a forced cancellation. */
  readonly signal: AbortSignal;
}

export interface SignalWaitOptions {
  /** The wait rejects with `timeout` after this long. Default: it has no limit. */
  timeoutMs?: number | undefined;
}

/** `Signals` has the type of each signal's value, by name. */
export interface WorkflowContext<Signals = Record<string, any>> {
  /** The id that was passed to `startWorkflow`. */
  readonly id: string;
  /** The `version` that the workflow had when this run started. */
  readonly version: number;
  /** The `metadata` option of `startWorkflow`. It follows entity calls and transactions. */
  readonly metadata: Metadata;
  /** The wall-clock time of the latest recorded event. A replay sees the same values. */
  readonly now: number;
  /** The node's logger. It writes nothing during a replay. */
  readonly log: EntityLog;
  /** Calls `run` until an attempt succeeds, and records its result. A declared error is not retried. */
  readonly runStep: <Result>(
    name: string,
    run: (step: StepContext) => Result,
    options?: AttemptOptions,
  ) => Promise<Awaited<Result>>;
  /** Returns a reference for 1 call of a command, an internal command or a query. A command is applied once. */
  readonly callEntity: <Definition extends EntityDefinition>(
    name: string,
    definition: Definition,
    id: IdArgument<Definition>,
  ) => ParticipantReference<Definition>;
  /** Runs a transaction, which takes effect once. */
  readonly runTransaction: <Definition extends TransactionDefinition>(
    name: string,
    definition: Definition,
    ...args: TransactionArguments<Definition, never>
  ) => Promise<TransactionResult<Definition>>;
  /** Resolves after `durationMs` on the wall clock. A sleeping run is passivated. */
  readonly sleep: (name: string, durationMs: number) => Promise<void>;
  /** Resolves to the oldest value of the signal `name` that no earlier wait has taken, whenever that was sent. */
  readonly waitForSignal: <Name extends keyof Signals & string>(
    name: Name,
    options?: SignalWaitOptions,
  ) => Promise<Signals[Name]>;
  /** If the run fails or is cancelled, its compensations run in reverse order. Like `run`, each acts only through `ctx`. */
  readonly addCompensation: (name: string, compensate: () => unknown) => void;
}
