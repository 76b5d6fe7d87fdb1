/**
 * A depth-first search for a linearization of one key's operations.
 *
 * A search node is the set of completed operations linearized so far, the unknown operations applied so far, and the
 * resulting state. It is stored as a window on the history, so the cost of a step depends on the concurrency and not on
 * the length of the history. 3 rules prune the search:
 * - A read that is legal now is linearized now, which cannot exclude any other order.
 * - Unknown operations are tried only after every order without them has failed.
 * - A node is dropped if an equal one was reached with a subset of its unknown operations applied.
 */
import type { CompletedOperation, Model, Operation, UnknownOperationSolver } from "./history.ts";

interface SearchNode<State> {
  state: State;
  /** The completed operations from this index on are neither linearized nor candidates. */
  windowEnd: number;
  /** The indexes of the remaining operations that no other remaining operation precedes. */
  candidates: number[];
  /** The earliest `end` among `candidates`. The next operation must have started by then. */
  earliestEnd: number;
  /** 1 bit for each unknown operation that has been applied. */
  appliedMask: bigint;
  lastIndex: number;
  /** Whether the successors by a completed operation have been pushed. */
  isExpanded: boolean;
}

/** The longest legal prefix of a linearization that the search found. */
export interface LongestPrefix<State, Input, Output> {
  state: State;
  length: number;
  lastOperation: CompletedOperation<Input, Output> | undefined;
  candidates: CompletedOperation<Input, Output>[];
  availableUnknownCount: number;
}

export type SearchResult<State, Input, Output> =
  | { verdict: "ok"; appliedUnknown: Operation<Input, Output>[] }
  | { verdict: "violation" | "undecided"; longestPrefix: LongestPrefix<State, Input, Output> };

const getBit = (index: number) => 1n << BigInt(index);
const getPrefixLength = ({ windowEnd, candidates }: SearchNode<unknown>) => windowEnd - candidates.length;
const compareByStart = (a: { start: number }, b: { start: number }) => a.start - b.start;

export class LinearizationSearch<State, Input, Output> {
  readonly #model: Model<State, Input, Output>;
  readonly #completed: CompletedOperation<Input, Output>[];
  readonly #unknown: Operation<Input, Output>[];
  readonly #isVisible: (state: State) => boolean;
  readonly #stack: SearchNode<State>[] = [];
  readonly #appliedMasksByNodeKey = new Map<string, bigint[]>();
  #cachedSolver: { cacheKey: string; solve: UnknownOperationSolver<State, Input, Output> } | undefined;
  #isExhaustive = true;
  #stepCount = 0;

  constructor(
    model: Model<State, Input, Output>,
    completed: readonly CompletedOperation<Input, Output>[],
    unknown: readonly Operation<Input, Output>[],
  ) {
    this.#model = model;
    this.#completed = completed.toSorted(compareByStart);
    this.#unknown = unknown.filter(({ input }) => !model.isReadOnly(input)).sort(compareByStart);
    this.#isVisible = model.createVisibilityFilter?.(completed) ?? (() => true);
  }

  run(maxSteps: number): SearchResult<State, Input, Output> {
    let deepestNode = this.#createNode(this.#model.initialState, 0, [], 0n, -1);
    this.#stack.push(deepestNode);
    while (this.#stack.length > 0 && this.#stepCount <= maxSteps) {
      const node = this.#stack.pop()!;
      if (node.candidates.length === 0) {
        return {
          verdict: "ok",
          appliedUnknown: this.#unknown.filter((_, index) => node.appliedMask & getBit(index)),
        };
      }
      if (getPrefixLength(node) > getPrefixLength(deepestNode)) deepestNode = node;
      if (node.isExpanded) this.#expandWithUnknown(node);
      else this.#expandWithCompleted(node);
    }
    return {
      verdict: this.#stack.length === 0 && this.#isExhaustive ? "violation" : "undecided",
      longestPrefix: {
        state: deepestNode.state,
        length: getPrefixLength(deepestNode),
        lastOperation: this.#completed[deepestNode.lastIndex],
        candidates: deepestNode.candidates.map((index) => this.#completed[index]!),
        availableUnknownCount: this.#listAvailableUnknown(deepestNode).length,
      },
    };
  }

  #expandWithCompleted(node: SearchNode<State>): void {
    const legalIndexes = node.candidates.filter((index) => {
      const { input, output } = this.#completed[index]!;
      return this.#model.isLegalOutput(node.state, input, output);
    });
    const readIndex = legalIndexes.find((index) => this.#model.isReadOnly(this.#completed[index]!.input));
    if (readIndex !== undefined) return this.#linearizeCompleted(node, readIndex);
    if (this.#unknown.length > 0) {
      node.isExpanded = true;
      this.#stack.push(node);
    }
    // The operation that ended first is pushed last, so it is tried first.
    legalIndexes.sort((a, b) => this.#completed[b]!.end - this.#completed[a]!.end);
    for (const index of legalIndexes) this.#linearizeCompleted(node, index);
  }

  #expandWithUnknown(node: SearchNode<State>): void {
    const availableIndexes = this.#listAvailableUnknown(node);
    if (availableIndexes.length === 0) return;
    const solve = this.#getSolver(availableIndexes);
    if (solve === undefined) {
      for (const index of availableIndexes) {
        const successor = this.#applyUnknown(node, index);
        if (this.#isVisible(successor.state)) this.#pushIfUnvisited(successor);
      }
      return;
    }
    for (const index of node.candidates) {
      const { input, output } = this.#completed[index]!;
      const { sequences, isExhaustive } = solve(node.state, input, output);
      this.#isExhaustive &&= isExhaustive;
      for (const sequence of sequences) {
        const successor = sequence.reduce(
          (parent, step) => this.#applyUnknown(parent, availableIndexes[step]!),
          node,
        );
        // Verifies the solution, so that a faulty solver cannot make an illegal history pass.
        if (this.#model.isLegalOutput(successor.state, input, output))
          this.#linearizeCompleted(successor, index);
      }
    }
  }

  /** Consecutive nodes usually have the same unknown operations available, so the last solver is cached. */
  #getSolver(availableIndexes: number[]): UnknownOperationSolver<State, Input, Output> | undefined {
    const cacheKey = availableIndexes.join();
    if (this.#model.createSolver && this.#cachedSolver?.cacheKey !== cacheKey) {
      const inputs = availableIndexes.map((index) => this.#unknown[index]!.input);
      this.#cachedSolver = { cacheKey, solve: this.#model.createSolver(inputs) };
    }
    return this.#cachedSolver?.solve;
  }

  /** Returns the indexes of the unknown operations that have started and have not been applied. */
  #listAvailableUnknown({ earliestEnd, appliedMask }: SearchNode<State>): number[] {
    const indexes = [];
    for (let index = 0; index < this.#unknown.length && this.#unknown[index]!.start <= earliestEnd; index++) {
      if (!(appliedMask & getBit(index))) indexes.push(index);
    }
    return indexes;
  }

  #applyUnknown(node: SearchNode<State>, index: number): SearchNode<State> {
    const state = this.#model.applyInput(node.state, this.#unknown[index]!.input);
    return { ...node, state, appliedMask: node.appliedMask | getBit(index), isExpanded: false };
  }

  #linearizeCompleted(node: SearchNode<State>, index: number): void {
    const state = this.#model.applyInput(node.state, this.#completed[index]!.input);
    const candidates = node.candidates.filter((candidate) => candidate !== index);
    this.#pushIfUnvisited(this.#createNode(state, node.windowEnd, candidates, node.appliedMask, index));
  }

  /** Extends the window with every operation that has become a candidate. */
  #createNode(
    state: State,
    windowEnd: number,
    candidates: number[],
    appliedMask: bigint,
    lastIndex: number,
  ): SearchNode<State> {
    let earliestEnd = candidates.reduce(
      (minEnd, index) => Math.min(minEnd, this.#completed[index]!.end),
      Infinity,
    );
    for (
      ;
      windowEnd < this.#completed.length && this.#completed[windowEnd]!.start <= earliestEnd;
      windowEnd++
    ) {
      candidates.push(windowEnd);
      earliestEnd = Math.min(earliestEnd, this.#completed[windowEnd]!.end);
    }
    return { state, windowEnd, candidates, earliestEnd, appliedMask, lastIndex, isExpanded: false };
  }

  #pushIfUnvisited(node: SearchNode<State>): void {
    const { state, windowEnd, candidates, appliedMask } = node;
    const stateSuffix = this.#isVisible(state) ? `/${this.#model.getStateKey(state)}` : "";
    const visitedMasks = this.#appliedMasksByNodeKey.getOrInsert(
      `${windowEnd}/${candidates.join()}${stateSuffix}`,
      [],
    );
    this.#stepCount += 1 + visitedMasks.length;
    if (visitedMasks.some((visitedMask) => (visitedMask & appliedMask) === visitedMask)) return;
    visitedMasks.push(appliedMask);
    this.#stack.push(node);
  }
}
