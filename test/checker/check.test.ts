import { describe, expect, test } from "vitest";
import { checkHistory } from "./check.ts";
import { keyValueModel } from "./key-value.ts";
import { ledgerModel } from "./ledger-model.ts";
import { appendToken, createEmptyLedger } from "./ledger.ts";

/** Each character of a string counts as a token. */
const createLedger = (tokens) => [...tokens].reduce(appendToken, createEmptyLedger());
const createCompleted = (start, end, input, output) => ({ outcome: "ok", start, end, input, output });
const createRead = (start, end, priorTokens) =>
  createCompleted(start, end, { method: "read" }, createLedger(priorTokens));
const createReset = (start, end, priorTokens) =>
  createCompleted(start, end, { method: "reset" }, createLedger(priorTokens));
const createRejection = (start, end, token, priorTokens) =>
  createCompleted(start, end, { method: "reject", token }, { rejectedAt: createLedger(priorTokens) });
const createAppend = (start, end, token, priorTokens) =>
  createCompleted(
    start,
    end,
    { method: "append", token },
    { before: createLedger(priorTokens), after: createLedger([...priorTokens, token]) },
  );
const createUnknown = (start, token, method = "append") => ({
  outcome: "unknown",
  start,
  input: { method, token },
});
const createFailed = (start, token) => ({ ...createUnknown(start, token), outcome: "failed" });
const addKey = (operation) => ({ ...operation, idempotencyKey: "k" });
const checkLedger = (operations, options?) => checkHistory(ledgerModel, [["alice", operations]], options);
const createTokens = (count) => Array.from({ length: count }, (_, index) => `t${index}`);

describe("ledger histories", () => {
  test.each(
    Object.entries({
      "overlapping appends in either order": [createAppend(0, 3, "a", "b"), createAppend(1, 2, "b", "")],
      "an old read that starts when the write ends": [createAppend(0, 1, "a", ""), createRead(1, 2, "")],
      "an unknown append that never takes effect": [createUnknown(0, "a"), createRead(1, 2, "")],
      "an unknown append that takes effect late": [
        createUnknown(0, "a"),
        createAppend(1, 2, "b", ""),
        createRead(3, 4, "ba"),
      ],
      "a rejection that is rolled back": [createRejection(0, 1, "a", ""), createRead(2, 3, "")],
      "a reset": [createAppend(0, 1, "a", ""), createReset(2, 3, "a"), createRead(4, 5, "")],
      "an unknown reset": [
        createAppend(0, 1, "a", ""),
        createUnknown(2, "", "reset"),
        createUnknown(2, "b"),
        createRead(4, 5, "b"),
      ],
      "a retry that gets the first reply": [
        addKey(createUnknown(0, "a")),
        createRead(1, 2, "a"),
        addKey(createAppend(3, 4, "a", "")),
      ],
      "a failed retry of an applied call": [
        addKey(createUnknown(0, "a")),
        addKey(createFailed(1, "a")),
        createRead(2, 3, "a"),
      ],
    }),
  )("accepts %s", (_, operations) => expect(checkLedger(operations)).toEqual({ verdict: "ok" }));

  test.each(
    Object.entries({
      "a lost append": [createAppend(0, 1, "a", ""), createAppend(2, 3, "b", "")],
      "a lost append whose count an unknown append replaces": [
        createAppend(0, 1, "a", ""),
        createUnknown(2, "b"),
        createRead(3, 4, "b"),
      ],
      "2 appends to the same state": [createAppend(0, 3, "a", ""), createAppend(1, 2, "b", "")],
      "a duplicated append": [createAppend(0, 1, "a", ""), createRead(2, 3, "aa")],
      "a duplicated unknown append": [createUnknown(0, "a"), createUnknown(0, "b"), createRead(2, 3, "aa")],
      "a stale read": [createAppend(0, 1, "a", ""), createRead(2, 3, "")],
      "a non-monotonic read": [createUnknown(0, "a"), createRead(1, 2, "a"), createRead(3, 4, "")],
      "a read from the future": [createRead(0, 1, "a"), createUnknown(2, "a")],
      "an append applied although it failed": [createFailed(0, "a"), createRead(1, 2, "a")],
      "a rejection that is kept": [createRejection(0, 1, "a", ""), createRead(2, 3, "a")],
      "an unknown rejection that is kept": [createUnknown(0, "a", "reject"), createRead(2, 3, "a")],
      "a stale rejection": [createAppend(0, 1, "a", ""), createRejection(2, 3, "b", "")],
      "state that survives a reset": [
        createAppend(0, 1, "a", ""),
        createReset(2, 3, "a"),
        createRead(4, 5, "a"),
      ],
      "a reply of the wrong shape": [
        createUnknown(0, "a"),
        createCompleted(0, 1, { method: "read" }, undefined),
      ],
      "a wrong new state": [
        createCompleted(
          0,
          1,
          { method: "append", token: "a" },
          { before: createLedger(""), after: createLedger("b") },
        ),
      ],
      "2 different replies for one idempotency key": [
        addKey(createAppend(0, 1, "a", "")),
        addKey(createAppend(2, 3, "a", "a")),
      ],
      "2 effects of one idempotency key": [
        addKey(createUnknown(0, "a")),
        addKey(createUnknown(1, "a")),
        createRead(2, 3, "aa"),
      ],
      "an effect after a key's first reply": [
        addKey(createAppend(0, 1, "a", "")),
        createRead(2, 3, ""),
        addKey(createAppend(4, 5, "a", "")),
      ],
      "an effect of a key's failed attempt": [
        addKey(createFailed(0, "a")),
        createRead(1, 2, "a"),
        addKey(createAppend(3, 4, "a", "")),
      ],
    }),
  )("rejects %s", (_, operations) => expect(checkLedger(operations).verdict).toBe("violation"));

  test("an explanation names the key, the illegal reply and the failed call that explains it", () => {
    const { explanation } = checkLedger([
      createAppend(0, 1, "a", ""),
      createFailed(2, "b"),
      createFailed(3, "c"),
      createRead(4, 5, "ab"),
    ]);
    expect(explanation).toMatch(/^violation on key "alice"/);
    expect(explanation).toMatch(/must come next.*\n.*\[4\.\.5\] \{ method: 'read' \} -> \{ count: 2/);
    expect(explanation).toMatch(/applied: "no":\n.*token: 'b' \} -> failed$/);
    expect(explanation.split("\n").length).toBeLessThan(10);
  });

  test("a malformed history is an error, not a verdict", () => {
    expect(() => checkLedger([createRead(2, 1, "")])).toThrow("start must not exceed its end");
    expect(() => checkLedger([addKey(createUnknown(0, "a")), addKey(createUnknown(1, "b"))])).toThrow(
      "2 different inputs",
    );
  });
});

describe("search limits", () => {
  test("a long history takes at most 2 steps per operation, whether or not it is legal", () => {
    let state = createEmptyLedger();
    const operations = createTokens(10_000).flatMap((token, index) => {
      const before = state;
      state = appendToken(before, token);
      return [
        createCompleted(index, index + 3, { method: "append", token }, { before, after: state }),
        createCompleted(index, index + 2, { method: "read" }, before),
      ];
    });
    const options = { maxSteps: 2 * operations.length };
    expect(checkLedger(operations, options).verdict).toBe("ok");
    expect(checkLedger([...operations, createRead(20_000, 20_001, "")], options).verdict).toBe("violation");
  });

  test("100 of 200 unknown appends take effect between 2 replies", () => {
    const unknownOperations = createTokens(200).map((token, index) => createUnknown(index, token));
    const appliedTokens = createTokens(200).filter((_, index) => index % 2 === 0);
    expect(
      checkLedger([...unknownOperations, createRead(300, 301, appliedTokens)], { maxSteps: 10 }).verdict,
    ).toBe("ok");
    expect(
      checkLedger([...unknownOperations, createRead(300, 301, [...appliedTokens, "t0"])], { maxSteps: 10 })
        .verdict,
    ).toBe("violation");
  });

  test("more unknown appends than the digest can distinguish are undecided, never a false violation", () => {
    const unknownOperations = createTokens(400).map((token, index) => createUnknown(index, token));
    expect(checkLedger([...unknownOperations, createRead(500, 501, ["t0"])]).verdict).toBe("ok");
    expect(checkLedger([...unknownOperations, createRead(500, 501, ["t300", "t399"])]).verdict).toBe("ok");
    expect(checkLedger([...unknownOperations, createRead(500, 501, ["t0", "t1"])]).verdict).toBe("undecided");
  });

  test("60 unknown puts and appends on one key are checked within 1,000 steps", () => {
    const unknownOperations = createTokens(60).map((token, index) => ({
      outcome: "unknown",
      start: index,
      input: { method: index % 3 ? "append" : "put", value: `${token};` },
    }));
    const readValue = `t30;${unknownOperations
      .flatMap(({ input }) => (input.method === "append" ? input.value : []))
      .reverse()
      .join("")}`;
    const getVerdict = (value) =>
      checkHistory(
        keyValueModel,
        [["k", [...unknownOperations, createCompleted(70, 71, { method: "get" }, value)]]],
        {
          maxSteps: 1000,
        },
      ).verdict;
    expect(getVerdict(readValue)).toBe("ok");
    expect(getVerdict(`${readValue}t1;`)).toBe("violation");
  });

  test("exceeding maxSteps is undecided, unless another key has a violation", () => {
    const longHistory = [
      createAppend(0, 1, "a", ""),
      createRead(2, 3, "a"),
      createRead(4, 5, "a"),
      createRead(6, 7, "a"),
    ];
    const checkWithSecondKey = (bobOperations) =>
      checkHistory(ledgerModel, Object.entries({ alice: longHistory, bob: bobOperations }), { maxSteps: 2 });
    expect(checkWithSecondKey([createRead(0, 1, "")])).toMatchObject({ verdict: "undecided", key: "alice" });
    expect(checkWithSecondKey([createRead(0, 1, "a")])).toMatchObject({ verdict: "violation", key: "bob" });
  });
});
