import { describe, expect, test } from "vitest";
import { createArray } from "../../support/create-array.ts";
import { SeededRandom } from "../../support/seeded-random.ts";
import { checkStrictSerializability } from "./check.ts";
import { applyWrite, createInitialKeyState } from "./history.ts";
import { createWalletRequest, getRecordedInput, listWalletIds } from "./wallet.ts";

/** Ids and keys are single characters, and every write adds 1. */
const createState = (writeIds) =>
  [...writeIds].reduce((state, id) => applyWrite(state, id, 1), createInitialKeyState());
const createWrites = (keys) => Object.fromEntries([...keys].map((key) => [key, 1]));

/** `observedLogs` has, for each key that the operation used, the ids of the writes that it saw. */
const createCompleted = (id, start, end, writtenKeys, observedLogs) => ({
  outcome: "ok",
  start,
  end,
  input: {
    id,
    reads: Object.keys(observedLogs).filter((key) => !writtenKeys.includes(key)),
    writes: createWrites(writtenKeys),
  },
  output: Object.fromEntries(Object.entries(observedLogs).map(([key, ids]) => [key, createState(ids)])),
});
const createRead = (id, start, end, observedLogs) => createCompleted(id, start, end, "", observedLogs);
const createTransfer = (id, start, end) => createCompleted(id, start, end, "xy", { x: "", y: "" });
const createUnknown = (id, start, writtenKeys) => ({
  outcome: "unknown",
  start,
  input: { id, reads: [], writes: createWrites(writtenKeys) },
});
const createFailed = (id, start, writtenKeys) => ({
  ...createUnknown(id, start, writtenKeys),
  outcome: "failed",
});
const addKey = (operation) => ({ ...operation, idempotencyKey: "k" });
const checkOperations = (operations, logs) =>
  checkStrictSerializability(operations, new Map(Object.entries(logs).map(([key, ids]) => [key, [...ids]])));

describe("small histories", () => {
  test.each([
    [
      "reads before and after a concurrent transfer",
      [
        createTransfer("a", 0, 9),
        createRead("b", 1, 2, { x: "", y: "" }),
        createRead("c", 3, 4, { x: "a", y: "a" }),
      ],
      { x: "a", y: "a" },
    ],
    [
      "an old read that starts when the transfer ends",
      [createTransfer("a", 0, 1), createRead("b", 1, 2, { y: "" })],
      { x: "a", y: "a" },
    ],
    [
      "2 writers of which the second sees the first",
      [createCompleted("a", 1, 2, "x", { x: "", y: "b" }), createCompleted("b", 0, 3, "y", { x: "", y: "" })],
      { x: "a", y: "b" },
    ],
    [
      "an unknown transfer that never commits",
      [createUnknown("a", 0, "xy"), createRead("b", 1, 2, { x: "" })],
      {},
    ],
    [
      "an unknown transfer that commits late",
      [
        createUnknown("a", 0, "xy"),
        createCompleted("b", 1, 2, "x", { x: "" }),
        createRead("c", 3, 4, { y: "" }),
      ],
      { x: "ba", y: "a" },
    ],
    [
      "a failed attempt, an unknown attempt and a retry that gets its reply",
      [
        addKey(createFailed("a", 0, "xy")),
        addKey(createUnknown("a", 1, "xy")),
        createRead("b", 2, 3, { x: "a" }),
        addKey(createTransfer("a", 4, 5)),
      ],
      { x: "a", y: "a" },
    ],
  ])("accepts %s", (_, operations, logs) =>
    expect(checkOperations(operations, logs)).toEqual({ verdict: "ok" }),
  );

  test.each([
    [
      "a torn read",
      [createTransfer("a", 0, 9), createRead("b", 1, 2, { x: "a", y: "" })],
      { x: "a", y: "a" },
      /2 operations form a cycle.*"x" that was read by.*"y" that was replaced by/s,
    ],
    [
      "a torn read by 2 consecutive queries",
      [createTransfer("a", 0, 9), createRead("b", 1, 2, { x: "a" }), createRead("c", 3, 4, { y: "" })],
      { x: "a", y: "a" },
      /3 operations form a cycle.*replied before the start of/s,
    ],
    [
      "a torn read of an unknown transfer",
      [createUnknown("a", 0, "xy"), createRead("b", 1, 2, { x: "", y: "a" })],
      { x: "a", y: "a" },
      /cycle/,
    ],
    [
      "a write skew",
      [createCompleted("a", 0, 2, "x", { x: "", y: "" }), createCompleted("b", 1, 3, "y", { x: "", y: "" })],
      { x: "a", y: "b" },
      /"y" that was replaced by.*"x" that was replaced by/s,
    ],
    [
      "a stale read",
      [createTransfer("a", 0, 1), createRead("b", 2, 3, { x: "", y: "" })],
      { x: "a", y: "a" },
      /replied before the start of.*replaced by/s,
    ],
    [
      "a stale read after other replies",
      [createTransfer("a", 0, 1), createRead("b", 0, 2, { z: "" }), createRead("c", 3, 4, { x: "" })],
      { x: "a", y: "a" },
      /2 operations form a cycle/,
    ],
    [
      "2 readers that see 2 writes in opposite orders",
      [
        createUnknown("a", 0, "x"),
        createUnknown("b", 0, "y"),
        createRead("c", 1, 4, { x: "a", y: "" }),
        createRead("d", 2, 3, { x: "", y: "b" }),
      ],
      { x: "a", y: "b" },
      /4 operations form a cycle/,
    ],
    [
      "a read from the future",
      [createRead("b", 0, 1, { x: "a" }), createUnknown("a", 2, "x")],
      { x: "a" },
      /cycle/,
    ],
    [
      "writes in opposite orders",
      [createUnknown("a", 0, "xy"), createUnknown("b", 0, "xy")],
      { x: "ab", y: "ba" },
      /cycle/,
    ],
    ["a lost update", [createTransfer("a", 0, 2), createTransfer("b", 1, 3)], { x: "ab", y: "ab" }, /cycle/],
    ["a write that reads its own result", [createCompleted("a", 0, 1, "x", { x: "a" })], { x: "a" }, /cycle/],
    ["a lost transfer", [createTransfer("a", 0, 1)], {}, /"ok" wrote 0 of its 2 keys/],
    [
      "half an unknown transfer",
      [createUnknown("a", 0, "xy")],
      { x: "a" },
      /"unknown" wrote 1 of its 2 keys/,
    ],
    ["a failed transfer that commits", [createFailed("a", 0, "xy")], { x: "a", y: "a" }, /"failed" wrote 2/],
    ["a duplicated write", [createUnknown("a", 0, "xy")], { x: "aa" }, /twice/],
    ["a missing rollback", [createRead("a", 0, 1, { x: "" })], { x: "a" }, /must not write/],
    ["a write that nobody sent", [], { x: "a" }, /no client sent/],
    [
      "a read of a write that is later undone",
      [createUnknown("a", 0, "x"), createUnknown("b", 0, "x"), createRead("c", 1, 2, { x: "a" })],
      { x: "b" },
      /never committed/,
    ],
    [
      "2 different replies for one idempotency key",
      [addKey(createTransfer("a", 0, 1)), addKey(createCompleted("a", 2, 3, "xy", { x: "a", y: "a" }))],
      { x: "a", y: "a" },
      /different replies/,
    ],
  ])("rejects %s", (_, operations, logs, expectedExplanation) =>
    expect(checkOperations(operations, logs)).toEqual({
      verdict: "violation",
      explanation: expect.stringMatching(expectedExplanation),
    }),
  );

  test("a repeated id is an error, not a verdict", () => {
    expect(() => checkOperations([createUnknown("a", 0, "x"), createUnknown("a", 1, "x")], {})).toThrow(
      'id "a"',
    );
  });
});

describe("generated histories", () => {
  /** Runs operation `index` at time `index`, within a random interval. 10% lose their reply, and half of those never run. */
  function createSerialHistory(random, operationCount, keyCount) {
    const states = new Map();
    const logs = new Map();
    const operations = createArray(operationCount, (index) => {
      const keys = [...new Set(createArray(3, () => `k${random.nextInteger(keyCount)}`))];
      const input = getRecordedInput(createWalletRequest(random, `t${index}`, keys));
      const start = index - random.nextInteger(20);
      if (random.nextBoolean(0.05)) return { outcome: "unknown", start, input };
      const output = Object.fromEntries(
        listWalletIds(input).map((key) => [key, states.get(key) ?? createInitialKeyState()]),
      );
      for (const [key, amount] of Object.entries(input.writes)) {
        states.set(key, applyWrite(output[key], input.id, amount));
        logs.getOrInsert(key, []).push(input.id);
      }
      if (random.nextBoolean(0.05)) return { outcome: "unknown", start, input };
      return { outcome: "ok", start, end: index + random.nextInteger(20), input, output };
    });
    return { operations, logs };
  }

  test("20,000 serial operations are accepted, and rejected with 1 stale read", () => {
    const { operations, logs } = createSerialHistory(new SeededRandom(1), 20_000, 50);
    expect(checkStrictSerializability(operations, logs)).toEqual({ verdict: "ok" });
    const staleRead = createRead("stale", 10_000, 10_001, { k0: "" });
    expect(checkStrictSerializability([...operations, staleRead], logs).verdict).toBe("violation");
  });

  /** Tries every order that respects real time. */
  function hasSerialOrder(operations, logs, states = new Map()) {
    return (
      operations.length === 0 ||
      operations.some((operation) => {
        const { input, output, start } = operation;
        const getState = (key) => states.get(key) ?? createInitialKeyState();
        const isLegal =
          operations.every(({ end }) => !(end < start)) &&
          Object.keys(input.writes).every((key) => logs.get(key)[getState(key).writeCount] === input.id) &&
          Object.entries(output ?? {}).every(([key, state]) => state.writeCount === getState(key).writeCount);
        if (!isLegal) return false;
        const nextStates = new Map(states);
        for (const [key, amount] of Object.entries(input.writes))
          nextStates.set(key, applyWrite(getState(key), input.id, amount));
        return hasSerialOrder(
          operations.filter((other) => other !== operation),
          logs,
          nextStates,
        );
      })
    );
  }

  test("the verdict equals that of an exhaustive search", () => {
    const random = new SeededRandom(2);
    const verdictCounts = { ok: 0, violation: 0 };
    for (let run = 0; run < 500; run++) {
      const { operations, logs } = createSerialHistory(random, 6, 3);
      // An arbitrary interval, and a read of arbitrary committed versions, may make the history illegal.
      const start = random.nextInteger(20);
      Object.assign(random.pickItem(operations), { start, end: start + 1 });
      const reader = createRead("reader", -99, 99, {});
      for (const key of random.pickSubset(["k0", "k1", "k2"])) {
        const versions = operations.flatMap(({ output }) => output?.[key] ?? []);
        reader.input.reads.push(key);
        reader.output[key] = random.pickItem(versions) ?? createInitialKeyState();
      }
      const committedIds = new Set([...logs.values()].flat());
      const committed = [...operations, reader]
        .filter(({ outcome, input }) => outcome === "ok" || committedIds.has(input.id))
        .map((operation) => (operation.outcome === "ok" ? operation : { ...operation, end: Infinity }));
      const { verdict } = checkStrictSerializability([...operations, reader], logs);
      expect(verdict, `run ${run}`).toBe(hasSerialOrder(committed, logs) ? "ok" : "violation");
      verdictCounts[verdict]++;
    }
    expect(Math.min(verdictCounts.ok, verdictCounts.violation)).toBeGreaterThan(100);
  });
});
