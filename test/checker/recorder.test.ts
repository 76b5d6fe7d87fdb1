import { expect, test } from "vitest";
import { ShardlingError } from "../../core/errors.ts";
import { checkHistory } from "./check.ts";
import { ledgerModel } from "./ledger-model.ts";
import { createEmptyLedger, getReplyFromRejection, ledgerDefinition } from "./ledger.ts";
import { HistoryRecorder } from "./recorder.ts";

const createRecorder = () => new HistoryRecorder({ now: () => 0 }, getReplyFromRejection);
const READ = { method: "read" };

/** Returns a function that runs the ledger's handlers as a node does. */
function createFakeNode({ rollsBack }) {
  let committedState = createEmptyLedger();
  const handlers = { ...ledgerDefinition.commands, ...ledgerDefinition.queries };
  return async ({ method, token }) => {
    const ctx = { state: { ...committedState }, delete: () => (ctx.state = createEmptyLedger()) };
    try {
      const reply = handlers[method](ctx, token);
      committedState = ctx.state;
      return reply;
    } catch (error) {
      if (!rollsBack) committedState = ctx.state;
      throw new ShardlingError("rejected", error.message, { cause: error.cause });
    }
  };
}

test.each([
  [true, "ok"],
  [false, "violation"],
])("a node with rollsBack: %s gets the verdict %s", async (rollsBack, verdict) => {
  const recorder = createRecorder();
  const call = createFakeNode({ rollsBack });
  for (let index = 0; index < 300; index++) {
    const input = {
      method: ["append", "reject", "read", "append", "reset"][index % 5],
      token: `t\n${index}`,
    };
    await recorder.recordCall("alice", input, () => call(input));
  }
  expect(recorder.counts).toEqual({ ok: 300, failed: 0, unknown: 0 });
  expect([...recorder.readHistory()][0][1]).toHaveLength(300);
  expect(checkHistory(ledgerModel, recorder.readHistory()).verdict).toBe(verdict);
});

test("errors are recorded as outcomes, and a call in flight is unknown", async () => {
  const recorder = createRecorder();
  const recordError = (error) => recorder.recordCall("alice", READ, () => Promise.reject(error), "k");
  const overloaded = new ShardlingError("overloaded", "");
  expect((await recordError(overloaded)).error).toBe(overloaded);
  await recordError(new ShardlingError("timeout", "", { applied: "unknown" }));
  await recordError(new ShardlingError("rejected", "", { cause: { message: "no rejectedAt field" } }));
  await expect(recordError(new TypeError("a bug"))).rejects.toThrow("a bug");
  void recorder.recordCall("bob", READ, () => new Promise(() => {}));
  expect(Object.fromEntries(recorder.readHistory())).toMatchObject({
    alice: ["failed", "unknown", "failed", "unknown"].map((outcome) => ({ outcome, idempotencyKey: "k" })),
    bob: [{ outcome: "unknown" }],
  });
});

test("a stale read is detected even if the clock does not advance", async () => {
  const recorder = createRecorder();
  const input = { method: "append", token: "a" };
  await recorder.recordCall("alice", input, () => createFakeNode({ rollsBack: true })(input));
  await recorder.recordCall("alice", READ, async () => createEmptyLedger());
  expect(checkHistory(ledgerModel, recorder.readHistory()).verdict).toBe("violation");
});
