import { expect, test } from "vitest";
import { Batcher } from "../../store/batcher.ts";

const waitForImmediate = () => new Promise(setImmediate);

function createBatcher(options: { minOverlapCount?: number }) {
  const batches: { requests: string[]; resolve(results: string[]): void; reject(error: Error): void }[] = [];
  const batcher = new Batcher(
    { storeName: "test", maxCount: 100, maxBytes: 100, ...options },
    (requests: string[]) => {
      return new Promise<string[]>((resolve, reject) => batches.push({ requests, resolve, reject }));
    },
  );
  const results: Promise<unknown>[] = [];
  return {
    batches,
    results,
    /** Returns the requests of every batch that has been sent. */
    enqueueAll: async (...requests: string[]) => {
      for (const request of requests) results.push(batcher.enqueue(request, 1).catch((error) => error));
      await waitForImmediate();
      return batches.map((batch) => batch.requests.join(""));
    },
  };
}

test("without minOverlapCount, a batch waits for the previous one", async () => {
  const { batches, enqueueAll } = createBatcher({});
  await enqueueAll("a");
  expect(await enqueueAll("b", "c", "d")).toEqual(["a"]);
  batches[0].resolve(["A"]);
  expect(await enqueueAll()).toEqual(["a", "bcd"]);
});

test("a second batch is sent at minOverlapCount and may complete first, and a third waits", async () => {
  const { batches, results, enqueueAll } = createBatcher({ minOverlapCount: 2 });
  await enqueueAll("a");
  expect(await enqueueAll("b")).toEqual(["a"]);
  expect(await enqueueAll("c")).toEqual(["a", "bc"]);
  expect(await enqueueAll("d", "e")).toEqual(["a", "bc"]);
  batches[1].resolve(["B", "C"]);
  expect(await enqueueAll()).toEqual(["a", "bc", "de"]);
  batches[2].resolve(["D", "E"]);
  batches[0].resolve(["A"]);
  expect(await Promise.all(results)).toEqual(["A", "B", "C", "D", "E"]);
});

test("a failed batch fails the queue, but not the other batch in flight", async () => {
  const { batches, results, enqueueAll } = createBatcher({ minOverlapCount: 1 });
  for (const request of ["a", "b", "c"]) await enqueueAll(request);
  const error = new Error("timeout");
  batches[0].reject(error);
  batches[1].resolve(["B"]);
  expect(await Promise.all(results)).toEqual([error, "B", error]);
  expect(await enqueueAll("d")).toEqual(["a", "b", "d"]);
});
