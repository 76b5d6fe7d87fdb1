import { expect, test, vi } from "vitest";
import { BatchPublisher } from "../../../store/nats/batch-publisher.ts";
import type { Writer } from "../../../store/nats/writer.ts";
import { ABSENT, type PutGroup, type Store, UNKNOWN } from "../../../store/store.ts";
import { createArray } from "../../support/create-array.ts";

const SEPARATE_REVISION = 999;

function createGroup(prefix: string, count: number): PutGroup {
  const keys = createArray(count, (index) => `${prefix}/${index}`);
  return { keys, values: keys, expected: keys.map(() => ABSENT) };
}

function createBatchPublisher(tryPutAll: Writer["tryPutAll"]) {
  const put = vi.fn<Store["put"]>(async () => ({ outcome: "accepted", revision: SEPARATE_REVISION }));
  return { put, batchPublisher: new BatchPublisher({ put }, { tryPutAll }, async (error) => error) };
}

test("concurrent groups share a batch, and each gets its own revisions", async () => {
  const tryPutAll = vi.fn<Writer["tryPutAll"]>(async () => createArray(10, (index) => index + 1));
  const { put, batchPublisher } = createBatchPublisher(tryPutAll);
  const results = await Promise.all(
    [createGroup("a", 8), createGroup("b", 2)].map((group) => batchPublisher.putGroup(group)),
  );
  expect(results).toEqual([{ revisions: [1, 2, 3, 4, 5, 6, 7, 8] }, { revisions: [9, 10] }]);
  expect(tryPutAll).toHaveBeenCalledOnce();
  expect(put).not.toHaveBeenCalled();
});

test("the puts of a rejected batch are published separately", async () => {
  const { batchPublisher } = createBatchPublisher(async () => undefined);
  expect(await batchPublisher.putGroup(createGroup("a", 8))).toEqual({
    revisions: createArray(8, () => SEPARATE_REVISION),
  });
});

test("a batch with an unknown outcome is not published again, and all its puts are unknown", async () => {
  const cause = new Error("no reply");
  const { put, batchPublisher } = createBatchPublisher(() => Promise.reject(cause));
  expect(await batchPublisher.putGroup(createGroup("a", 8))).toEqual({
    revisions: createArray(8, () => UNKNOWN),
    cause,
  });
  expect(put).not.toHaveBeenCalled();
});

test("a few puts are published at once, without a batch", () => {
  const { put, batchPublisher } = createBatchPublisher(vi.fn<Writer["tryPutAll"]>());
  void batchPublisher.putGroup(createGroup("a", 1));
  void batchPublisher.putGroup(createGroup("b", 2));
  expect(put).toHaveBeenCalledTimes(3);
});
