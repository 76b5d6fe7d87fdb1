import { expect, test } from "vitest";
import { createTestCluster } from "../../testing/index.ts";
import { defineEntity } from "../../entity/index.ts";
import { captureRejection, trackSettlement } from "../support/outcomes.ts";

const counter = defineEntity({
  name: "counter",
  initial: () => 0,
  commands: { increment: (ctx) => ++ctx.state },
});

test("`await using` closes a test cluster", async () => {
  const cluster = await createTestCluster({ entities: [counter] });
  {
    await using scopedCluster = cluster;
    expect(await scopedCluster.client.entity(counter, "a").increment()).toBe(1);
  }
  expect((await captureRejection(cluster.advance(1))).code).toBe("cancelled");
});

test("`await using` closes a client after its pending calls have completed", async () => {
  await using cluster = await createTestCluster({ entities: [counter] });
  let pendingCall;
  {
    await using client = cluster.client;
    pendingCall = client.entity(counter, "a").increment();
  }
  expect(await pendingCall).toBe(1);
  expect((await captureRejection(cluster.client.entity(counter, "a").increment())).code).toBe("cancelled");
});

test("`await using` releases a lock to its next waiter, even if the scope throws", async () => {
  await using cluster = await createTestCluster({ entities: [counter] });
  const firstLock = await cluster.client.lock("job");
  const acquisition = trackSettlement(cluster.client.lock("job"));
  const runScope = async () => {
    await using _lock = firstLock;
    await cluster.settle();
    expect(acquisition.isSettled).toBe(false);
    throw new Error("the job failed");
  };
  await expect(runScope()).rejects.toThrow("the job failed");
  expect(firstLock.signal.aborted).toBe(true);
  await using secondLock = await acquisition;
  expect(secondLock.token).toBe(firstLock.token + 1);
});

test("disposing of a lock does nothing after `client.close()` has released it", async () => {
  await using cluster = await createTestCluster({ entities: [counter] });
  const lock = await cluster.client.lock("job");
  await cluster.client.close();
  await expect(lock[Symbol.asyncDispose]()).resolves.toBeUndefined();
});

test("`client.close()` waits for a release that was not awaited", async () => {
  await using cluster = await createTestCluster({ entities: [counter] });
  const release = (await cluster.client.lock("job")).release();
  await cluster.client.close();
  await expect(release).resolves.toBeUndefined();
});
