interface Invocation<Input> {
  input: Input;
  /** One operation precedes another only if its `end` is strictly less than the other's `start`. */
  start: number;
  /** Calls to one key that share an idempotency key are one logical operation. */
  idempotencyKey?: string;
  /** Shown in explanations, never compared. */
  note?: string;
}

export type CompletedOperation<Input, Output> = Invocation<Input> & {
  outcome: "ok";
  end: number;
  output: Output;
};

export type Operation<Input, Output> =
  | CompletedOperation<Input, Output>
  /** Never takes effect. */
  | (Invocation<Input> & { outcome: "failed" })
  /** Takes effect once at any time after its start, or never. */
  | (Invocation<Input> & { outcome: "unknown" });

/** Each key once, with all of its operations in any order. A Map satisfies this type. */
export type History<Input, Output> = Iterable<readonly [string, readonly Operation<Input, Output>[]]>;

export interface SolverResult {
  /** Each sequence holds the indexes of unknown operations after which the output is legal. */
  sequences: number[][];
  /** False if a sequence may be missing, which turns the verdict "violation" into "undecided". */
  isExhaustive: boolean;
}

/** Finds the unknown operations that must have taken effect between `state` and a completed operation. */
export type UnknownOperationSolver<State, Input, Output> = (
  state: State,
  input: Input,
  output: Output,
) => SolverResult;

/** The sequential specification of one key. No method may mutate its arguments. */
export interface Model<State, Input, Output> {
  initialState: State;
  applyInput(state: State, input: Input): State;
  /** Whether running `input` on `state` returns `output`. */
  isLegalOutput(state: State, input: Input, output: Output): boolean;
  /** True only if `input` changes no state. */
  isReadOnly(input: Input): boolean;
  /** Returns equal keys only for equal states. */
  getStateKey(state: State): string;
  /**
   * An optional optimization for models with blind writes, whose outputs do not depend on the state. The filter may return
   * false for a state if, in this history, only blind writes can follow it until one of them overwrites it completely.
   */
  createVisibilityFilter?(completed: readonly CompletedOperation<Input, Output>[]): (state: State) => boolean;
  /**
   * An optional optimization for models whose every output reveals the prior state. Without it, the search tries every
   * order of every subset of `unknownInputs` (oldest first).
   */
  createSolver?(unknownInputs: readonly Input[]): UnknownOperationSolver<State, Input, Output>;
}
