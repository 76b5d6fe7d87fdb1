/** Model-based tests of the RPC layer's data structures. */
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { DeadlineQueue } from "../../core/deadline-queue.ts";
import { SendQueueTable } from "../../rpc/client/send-queue-table.ts";
import type { CallAttempt } from "../../rpc/routing/call-sender.ts";
import { CORRELATION_ID_COUNT, InFlightTable } from "../../rpc/routing/in-flight-table.ts";
import { TestRuntime } from "../../testing/test-runtime.ts";

const PROPERTY_OPTIONS = { seed: 1, numRuns: 50 };
/** Each step is [action, operand]. */
const arbitrarySteps = fc.array(fc.tuple(fc.nat(2), fc.nat(200)), { maxLength: 500, size: "max" });
const createAttempt = (deadline: number) => ({ deadline }) as CallAttempt;

test("SendQueueTable returns the same queue for an entity until the queue is removed", async () => {
  const property = fc.property(arbitrarySteps, fc.integer(), (steps, hashSeed) => {
    const table = new SendQueueTable(hashSeed);
    const model = new Map();
    for (const [action, key] of steps) {
      const queue = table.getOrCreate({ type: `t${key % 2}`, id: `${key >> 2}`, composite: key % 4 > 1 });
      if (model.has(key)) expect(queue).toBe(model.get(key));
      model.set(key, queue);
      if (action === 0 && model.delete(key)) table.remove(queue);
      expect(table.size).toBe(model.size);
    }
    expect(table.toArray().filter((queue) => [...model.values()].includes(queue))).toHaveLength(model.size);
  });
  await fc.assert(property, PROPERTY_OPTIONS);
});

test("InFlightTable returns an attempt once, and never a later attempt in the same slot", async () => {
  const arbitraryLastId = fc.constantFrom(0, CORRELATION_ID_COUNT - 20);
  const property = fc.property(arbitrarySteps, arbitraryLastId, (steps, lastCorrelationId) => {
    const table = new InFlightTable(lastCorrelationId);
    const model = new Map();
    const assignedIds: number[] = [];
    for (const [stepIndex, [action, operand]] of steps.entries()) {
      if (action > 0) {
        const attempt = createAttempt(stepIndex);
        assignedIds.push(table.add(attempt));
        model.set(assignedIds.at(-1), attempt);
      } else {
        const correlationId = assignedIds[operand % assignedIds.length] ?? operand;
        expect(table.remove(correlationId)).toBe(model.get(correlationId));
        model.delete(correlationId);
      }
    }
    expect(new Set(assignedIds).size).toBe(assignedIds.length);
    expect([table.size, table.toArray().length]).toEqual([model.size, model.size]);
  });
  await fc.assert(property, PROPERTY_OPTIONS);
});

test("InFlightTable wraps correlation ids around to 0, and finds their attempts after growing", () => {
  const table = new InFlightTable(CORRELATION_ID_COUNT - 2);
  const attempts = Array.from({ length: 40 }, (_, index) => createAttempt(index));
  const correlationIds = attempts.map((attempt) => table.add(attempt));
  expect(correlationIds.slice(0, 3)).toEqual([CORRELATION_ID_COUNT - 1, 0, 1]);
  expect(correlationIds.map((correlationId) => table.remove(correlationId))).toEqual(attempts);
});

test("DeadlineQueue expires each item once, at its deadline, unless it was removed", async () => {
  const property = fc.asyncProperty(arbitrarySteps, async (steps) => {
    type Item = { deadline: number; heapIndex: number; expiryTimes: number[]; isRemoved: boolean };
    const runtime = new TestRuntime(0);
    const items: Item[] = [];
    const queue = new DeadlineQueue<Item>(runtime, (item) => item.expiryTimes.push(runtime.now()));
    for (const [action, operand] of steps) {
      const selectedItem = items[operand % items.length];
      if (action === 0) {
        const deadline = runtime.now() + 1 + (operand % 20);
        items.push({ deadline, heapIndex: -1, expiryTimes: [], isRemoved: false });
        queue.add(items.at(-1)!, runtime.now());
      } else if (action === 1) {
        await runtime.advance(1);
      } else if (selectedItem) {
        selectedItem.isRemoved = selectedItem.expiryTimes.length === 0;
        queue.remove(selectedItem);
      }
    }
    for (let elapsedMs = 0; elapsedMs < 20; elapsedMs++) await runtime.advance(1);
    expect(items.map(({ expiryTimes }) => expiryTimes)).toEqual(
      items.map((item) => (item.isRemoved ? [] : [item.deadline])),
    );
  });
  await fc.assert(property, PROPERTY_OPTIONS);
});
