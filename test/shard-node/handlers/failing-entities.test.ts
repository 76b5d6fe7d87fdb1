import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { box } from "../../fixtures/box.ts";
import { counter } from "../../fixtures/counter.ts";
import { createStringOfSize, VALUE_LIMIT_BYTES } from "../../fixtures/value-limits.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { captureRejection } from "../../support/outcomes.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";

test("calls to an entity whose initial() throws are rejected with its error, and other entities are unaffected", async () => {
  const failing = defineEntity({
    name: "failing",
    initial(id) {
      if (id === "bad") throw new TypeError("no such customer");
      return 0;
    },
    commands: { add: (ctx) => ++ctx.state, ignoreState: () => 1 },
    queries: { count: (ctx) => ctx.state },
  });
  const { client, storeSpy } = await startCluster({ entities: [failing] });
  const reads = storeSpy.recordOperations("get", "entity/failing/bad");
  const writes = storeSpy.recordOperations("put", "entity/failing/bad");
  const methods = ["add", "count", "ignoreState"] as const;
  const [errors, counts] = await Promise.all([
    runConcurrently(3000, (ordinal) =>
      captureRejection(client.entity(failing, "bad")[methods[ordinal % 3]]()),
    ),
    runConcurrently(300, () => client.entity(failing, "good").add()),
  ]);
  expect(new Set(errors.map(({ code, applied, message }) => `${code} ${applied} ${message}`))).toEqual(
    new Set(methods.map((method) => `rejected no ${method} on failing "bad" threw: no such customer`)),
  );
  expect(counts).toEqual(createSequence(300));
  expect([reads.keys.length, writes.keys.length]).toEqual([1, 0]);
});

test("a state that is 1 byte over the limit fails only that call, and the previous state is kept", async () => {
  const cluster = await startCluster({ entities: [box, counter] });
  const entity = cluster.client.entity(box, "a");
  const callOtherEntities = (firstId: number) =>
    runConcurrently(50, (id) => cluster.client.entity(counter, `${firstId + id}`).add());
  const [earlierReplies, , error, laterReplies] = await Promise.all([
    callOtherEntities(0),
    entity.fill(VALUE_LIMIT_BYTES),
    captureRejection(entity.fill(VALUE_LIMIT_BYTES + 1)),
    callOtherEntities(50),
  ]);
  expect(error).toMatchObject({
    code: "too_large",
    applied: "no",
    message: expect.stringContaining("state is 524289 bytes"),
  });
  expect([...earlierReplies, ...laterReplies]).toEqual(createSequence(100).map(() => 1));

  await cluster.nodes[0].stop();
  await cluster.addNode();
  expect((await entity.get()) === createStringOfSize(VALUE_LIMIT_BYTES)).toBe(true);
  expect(await entity.put(1)).toBe(1);
});
