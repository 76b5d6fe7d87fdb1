import { expect, test } from "vitest";
import { Semaphore } from "../../core/semaphore.ts";

test("a holder may exceed the limit, and waiters are admitted in order as bytes are released", async () => {
  const semaphore = new Semaphore(100);
  expect([semaphore.tryAcquire(500), semaphore.tryAcquire(1)]).toEqual([true, false]);
  const admittedSizes: number[] = [];
  const acquisitions = [60, 70, 5].map((sizeBytes) =>
    semaphore.acquire(() => (admittedSizes.push(sizeBytes), sizeBytes)),
  );
  expect(admittedSizes).toEqual([]);
  semaphore.release(500);
  expect(admittedSizes).toEqual([60, 70]);
  semaphore.release(60);
  expect(await Promise.all(acquisitions)).toEqual([60, 70, 5]);
});
