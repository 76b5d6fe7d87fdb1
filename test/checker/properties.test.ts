import * as fc from "fast-check";
import { expect, test } from "vitest";
import { checkHistory } from "./check.ts";
import { keyValueModel } from "./key-value.ts";
import { ledgerModel } from "./ledger-model.ts";
import { appendToken } from "./ledger.ts";

const FAST_CHECK_OPTIONS = { seed: 3, numRuns: 2000 };

const ledger = {
  model: ledgerModel,
  createInput: (methodIndex, index) => ({
    method: ["append", "append", "append", "read", "reject", "reset"][methodIndex],
    token: `t${index}`,
  }),
  computeOutput(state, { method, token }) {
    if (method === "append") return { before: state, after: appendToken(state, token) };
    return method === "reject" ? { rejectedAt: state } : state;
  },
};
const keyValue = {
  model: keyValueModel,
  // Values repeat and overlap, so that several orders can explain one reply.
  createInput: (methodIndex, index) => ({
    method: ["append", "append", "put", "get", "get", "get"][methodIndex],
    value: ["a", "b", "ab", ""][index % 4],
  }),
  computeOutput: (state, { method }) => (method === "get" ? state : undefined),
};
const removeOptimizations = (workload) => ({
  ...workload,
  model: { ...workload.model, createSolver: undefined, createVisibilityFilter: undefined },
});

const arbitraryStep = fc.record({
  methodIndex: fc.nat(5),
  outcome: fc.constantFrom("ok", "ok", "ok", "unknown", "unknown", "failed"),
  takesEffect: fc.boolean(),
  startMargin: fc.nat(3),
  endMargin: fc.nat(3),
  fault: fc.constantFrom("none", "none", "none", "none", "lost", "duplicated", "stale", "shifted"),
});

/** Runs step n at time n, and records it with a wider interval. */
function generateHistory({ model, createInput, computeOutput }, steps, injectsFaults) {
  const states = [model.initialState];
  return steps.map(({ methodIndex, outcome, takesEffect, startMargin, endMargin, fault }, index) => {
    const hasFault = (kind) => injectsFaults && fault === kind;
    const input = createInput(methodIndex, index);
    const state = states[hasFault("stale") ? Math.max(0, index - 2) : index];
    const isApplied = outcome === "ok" || (takesEffect && (outcome === "unknown" || injectsFaults));
    const nextState = isApplied && !hasFault("lost") ? model.applyInput(states[index], input) : states[index];
    states.push(hasFault("duplicated") ? model.applyInput(nextState, input) : nextState);
    const time = hasFault("shifted") ? index + 4 : index;
    return {
      outcome,
      input,
      start: time - startMargin,
      end: time + endMargin,
      output: computeOutput(state, input),
    };
  });
}

/** The reference implementation: tries every order of every subset of the unknown operations. */
function isLinearizableByBruteForce(model, state, remaining) {
  const completed = remaining.filter(({ outcome }) => outcome === "ok");
  if (completed.length === 0) return true;
  return remaining.some(
    (first) =>
      first.outcome !== "failed" &&
      completed.every(({ end }) => end >= first.start) &&
      (first.outcome === "unknown" || model.isLegalOutput(state, first.input, first.output)) &&
      isLinearizableByBruteForce(
        model,
        model.applyInput(state, first.input),
        remaining.filter((other) => other !== first),
      ),
  );
}

const getVerdict = (model, operations) => checkHistory(model, [["key", operations]]).verdict;

test.each([
  ["ledger", ledger],
  ["key-value", keyValue],
  ["ledger without optimizations", removeOptimizations(ledger)],
  ["key-value without optimizations", removeOptimizations(keyValue)],
])("%s: the checker agrees with brute force", async (_, workload) => {
  const { model } = workload;
  const verdictCounts = { ok: 0, violation: 0 };
  await fc.assert(
    fc.property(fc.array(arbitraryStep, { minLength: 3, maxLength: 8 }), (steps) => {
      const operations = generateHistory(workload, steps, true);
      const expected = isLinearizableByBruteForce(model, model.initialState, operations) ? "ok" : "violation";
      verdictCounts[expected]++;
      expect(getVerdict(model, operations)).toBe(expected);
    }),
    FAST_CHECK_OPTIONS,
  );
  expect(Math.min(verdictCounts.ok, verdictCounts.violation)).toBeGreaterThan(
    FAST_CHECK_OPTIONS.numRuns / 10,
  );
});

test("a valid ledger history passes, and fails once an acknowledged append is corrupted", async () => {
  const corruptions = {
    "reported as failed": (operation) => [{ ...operation, outcome: "failed" }],
    "moved after the last read": (operation) => [{ ...operation, start: 2000, end: 2001 }],
    "applied twice": (operation) => [
      operation,
      { ...operation, output: ledger.computeOutput(operation.output.after, operation.input) },
    ],
    "given another token": (operation) => [{ ...operation, input: { method: "append", token: "other" } }],
  };
  const createCompletedStep = (methodIndex) => ({ methodIndex, outcome: "ok", startMargin: 0, endMargin: 0 });
  const steps = fc.array(arbitraryStep, { maxLength: 60, size: "max" });
  await fc.assert(
    fc.property(steps, steps, (stepsBefore, stepsAfter) => {
      // The read after the append ensures that no reset hides it.
      const operations = generateHistory(
        ledger,
        [...stepsBefore, createCompletedStep(0), createCompletedStep(3), ...stepsAfter],
        false,
      );
      expect(getVerdict(ledgerModel, operations)).toBe("ok");
      const corruptedAppend = operations[stepsBefore.length];
      for (const [name, corrupt] of Object.entries(corruptions)) {
        const corrupted = operations.toSpliced(stepsBefore.length, 1, ...corrupt(corruptedAppend));
        expect(getVerdict(ledgerModel, corrupted), name).toBe("violation");
      }
    }),
    { ...FAST_CHECK_OPTIONS, numRuns: 200 },
  );
});
