import type { Model, UnknownOperationSolver } from "./history.ts";
import {
  appendToken,
  createEmptyLedger,
  hashToken,
  type LedgerInput,
  type LedgerOutput,
  type LedgerState,
  parseDigest,
} from "./ledger.ts";
import { XorSubsetSolver } from "./xor-subsets.ts";

/** A faulty system can return any value, so every field is optional. */
type Reply = Partial<LedgerState & Record<"before" | "after" | "rejectedAt", LedgerState>> | undefined;

function getObservedState({ method }: LedgerInput, reply: Reply): Partial<LedgerState> | undefined {
  if (method === "append") return reply?.before;
  return method === "reject" ? reply?.rejectedAt : reply;
}

function isEqualState(state: LedgerState, other: Partial<LedgerState> | undefined): boolean {
  return state.count === other?.count && state.digest === other.digest;
}

/**
 * The digest has 256 bits, so it identifies any subset of about 250 unknown appends. With more, a single append is still
 * always found, but a sequence of several is found only among the newest.
 */
function createSolver(
  unknownInputs: readonly LedgerInput[],
): UnknownOperationSolver<LedgerState, LedgerInput, LedgerOutput> {
  const appends = unknownInputs
    .flatMap((input, index) => (input.method === "append" ? { index, bits: hashToken(input.token) } : []))
    .reverse();
  // All resets are equivalent, and unknown operations directly before a reset have no observable effect.
  const resetIndex = unknownInputs.findIndex(({ method }) => method === "reset");
  let subsetSolver: XorSubsetSolver | undefined;

  return (state, input, output) => {
    const sequences: number[][] = [];
    let isExhaustive = true;
    const { count = NaN, digest = "" } = getObservedState(input, output) ?? {};
    if (!/^[0-9a-f]+$/.test(digest)) return { sequences, isExhaustive };

    const addSequencesFrom = (startState: LedgerState, prefix: number[]) => {
      const missingCount = count - startState.count;
      const missingBits = parseDigest(digest) ^ parseDigest(startState.digest);
      if (missingCount === 0 && missingBits === 0n) sequences.push(prefix);
      if (missingCount === 1) {
        for (const { index, bits } of appends) if (bits === missingBits) sequences.push([...prefix, index]);
      }
      if (missingCount > 1 && missingCount <= appends.length) {
        subsetSolver ??= new XorSubsetSolver(appends.map(({ bits }) => bits));
        const subset = subsetSolver.findSubset(missingBits);
        if (subset?.length === missingCount)
          sequences.push([...prefix, ...subset.map((appendIndex) => appends[appendIndex]!.index)]);
        else isExhaustive &&= subsetSolver.isExhaustive;
      }
    };
    if (resetIndex >= 0) addSequencesFrom(createEmptyLedger(), [resetIndex]);
    addSequencesFrom(state, []);
    return { sequences, isExhaustive };
  };
}

export const ledgerModel: Model<LedgerState, LedgerInput, LedgerOutput> = {
  initialState: createEmptyLedger(),
  applyInput(state, input) {
    if (input.method === "append") return appendToken(state, input.token);
    return input.method === "reset" ? createEmptyLedger() : state;
  },
  isLegalOutput: (state, input, reply: Reply) =>
    isEqualState(state, getObservedState(input, reply)) &&
    (input.method !== "append" || isEqualState(appendToken(state, input.token), reply?.after)),
  isReadOnly: ({ method }) => method === "read" || method === "reject",
  getStateKey: ({ count, digest }) => `${count}:${digest}`,
  createSolver,
};
