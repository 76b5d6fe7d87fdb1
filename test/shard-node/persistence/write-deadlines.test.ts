import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { captureRejection } from "../../support/outcomes.ts";

const file = defineEntity({
  name: "file",
  initial: () => "",
  commands: { fill: (ctx, length: number) => void (ctx.state += "x".repeat(length)) },
});

test("a command whose write waits behind the node's stalled writes ends at its deadline, with the cause", async () => {
  let storeRecovery: { promise: Promise<void>; resolve(): void } | undefined;
  const cluster = await startFixedLatencyCluster({
    entities: [file],
    maxMemoryBytes: 64 * 2 ** 20,
    overrideEnvironment({ store }) {
      const put = store.put.bind(store);
      store.put = async (key, ...rest) => {
        if (key.startsWith("entity/")) await storeRecovery?.promise;
        return put(key, ...rest);
      };
    },
  });
  const fillState = (id: string, length: number, timeoutMs: number) =>
    cluster.client.entity(file, id).fill(length, { timeoutMs });
  await cluster.runUntil(fillState("warm-up", 1, 10_000));
  storeRecovery = Promise.withResolvers();
  const largeWrites = Promise.all(createArray(8, (index) => fillState(`large-${index}`, 500_000, 30_000)));
  await cluster.advance(100);
  const firstCall = captureRejection(fillState("small", 1, 2000));
  await cluster.advance(100);
  const laterCall = captureRejection(fillState("small", 1, 1000));

  const message = expect.stringContaining("the store has not completed the node's earlier writes");
  expect(await cluster.runUntil(Promise.all([firstCall, laterCall]))).toMatchObject(
    createArray(2, () => ({ code: "timeout", applied: "unknown", message })),
  );
  storeRecovery.resolve();
  await cluster.runUntil(largeWrites);
});
