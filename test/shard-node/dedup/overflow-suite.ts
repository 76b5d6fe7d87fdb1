import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { counter } from "../../fixtures/counter.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { captureRejection } from "../../support/outcomes.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";
import type { stores as allStores } from "../../support/stores.ts";
import { waitUntil } from "../../support/wait-until.ts";

const IDLE_MS = 3_600_000;
const RECORD_KEY = "entity/counter/a";

/** Starts 2 nodes, with counter "a" on node-1. */
export async function startTwoNodes(storeUrl?: string) {
  let isIdle = false;
  const cluster = await startCluster({
    entities: [
      {
        ...counter,
        get idleMs() {
          return isIdle ? 1 : IDLE_MS;
        },
      },
    ],
    nodeCount: 2,
    storeUrl,
  });
  await cluster.moveEntity(counter, "a", "node-1");
  async function passivateEntity() {
    const reads = cluster.storeSpy.recordOperations("get", RECORD_KEY);
    isIdle = true;
    await waitUntil(() =>
      cluster.client
        .entity(counter, "a")
        .count()
        .then(() => reads.keys.length),
    );
    isIdle = false;
  }
  let extraWriteCount = 0;
  /** A spill starts only after a write, so this keeps writing until under 256 matching entries remain in the record. */
  const writeUntilSpilled = (entryPrefix: string) =>
    waitUntil(async () => {
      await cluster.client.entity(counter, "a").add(0, { idempotencyKey: `extra-${++extraWriteCount}` });
      return (await cluster.store.get(RECORD_KEY))!.value.split(entryPrefix).length < 256;
    });
  return { cluster, passivateEntity, writeUntilSpilled };
}

/** Defines the tests that depend on the store. test/e2e/ runs them on the stores that need a server. */
export function defineOverflowTests(stores: typeof allStores): void {
  test.for(stores)(
    "3,000 idempotency keys spill, and return the first reply after passivation and a handoff on $name",
    async ({ url: createStoreUrl }, { skip }) => {
      const { cluster, passivateEntity, writeUntilSpilled } = await startTwoNodes(await createStoreUrl(skip));
      const entity = cluster.client.entity(counter, "a");
      const addAll = () =>
        runConcurrently(3000, (ordinal) => entity.add(1, { idempotencyKey: `payment-${ordinal}` }));
      expect(await addAll()).toEqual(createSequence(3000));
      await writeUntilSpilled("payment-");
      await passivateEntity();
      expect(await addAll()).toEqual(createSequence(3000));
      await cluster.moveEntity(counter, "a", "node-2");
      expect(await addAll()).toEqual(createSequence(3000));
      expect((await captureRejection(entity.add(2, { idempotencyKey: "payment-1" }))).code).toBe(
        "invalid_input",
      );
      expect(await entity.count()).toBe(3000);
    },
  );

  // Each level of JSON encoding doubles the size of a quotation mark.
  const LARGE_TEXT = '"€'.repeat(100 * 1024);
  const largeEntity = defineEntity({
    name: "large",
    initial: () => ({ count: 0, text: LARGE_TEXT }),
    commands: { add: (ctx) => ({ count: ++ctx.state.count, text: ctx.state.text }) },
  });

  test.for(stores)(
    "an entity with 500 KiB of state accepts pipelined commands with 500 KiB replies on $name",
    async ({ url: createStoreUrl }, { skip }) => {
      const cluster = await startCluster({ entities: [largeEntity], storeUrl: await createStoreUrl(skip) });
      const entity = cluster.client.entity(largeEntity, "a");
      const addOnce = async (idempotencyKey?: string) => {
        const { count, text } = await entity.add(undefined, { idempotencyKey });
        return text === LARGE_TEXT && count;
      };
      expect(
        await runConcurrently(12, (ordinal) => addOnce(ordinal % 2 === 0 ? `key-${ordinal}` : undefined)),
      ).toEqual(createSequence(12));
      await cluster.nodes[0].stop();
      await cluster.addNode();
      expect(await Promise.all([addOnce("key-2"), addOnce("key-12"), addOnce()])).toEqual([2, 12, 13]);
    },
  );
}
