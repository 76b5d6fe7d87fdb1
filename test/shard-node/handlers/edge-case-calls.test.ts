import { expect, onTestFinished, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { createTestCluster } from "../../../testing/index.ts";
import { runConcurrently } from "../../support/sequence.ts";
import { waitUntil } from "../../support/wait-until.ts";

const ERROR_FACTORIES = {
  "fields that are serializable separately but not together": () =>
    Object.assign(new Error("declined"), { input: JSON.parse('{"__proto__":1}'), at: new Date() }),
  "a name getter that throws": () =>
    Object.defineProperty(new Error("declined"), "name", { get: () => JSON.parse("") }),
  "a revoked proxy"() {
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    return proxy;
  },
};
const slowQuery = Promise.withResolvers<void>();
let lastCount = 0;

const counter = defineEntity({
  name: "counter",
  initial: () => 0,
  commands: {
    add: (ctx) => (lastCount = ++ctx.state),
    throwError(_ctx, kind: keyof typeof ERROR_FACTORIES) {
      throw ERROR_FACTORIES[kind]();
    },
    rejectPromise: (_ctx, kind: keyof typeof ERROR_FACTORIES) => Promise.reject(ERROR_FACTORIES[kind]()),
    throwInReplyGetter: (_ctx, kind: keyof typeof ERROR_FACTORIES) => ({
      get field() {
        throw ERROR_FACTORIES[kind]();
      },
    }),
  },
  queries: { waitForSignal: () => slowQuery.promise },
});

async function setUpEntity() {
  const cluster = await createTestCluster({ entities: [counter] });
  onTestFinished(() => cluster.close());
  return cluster.client.entity(counter, "a");
}

test.for(Object.keys(ERROR_FACTORIES) as (keyof typeof ERROR_FACTORIES)[])(
  "throwing %s rejects only that call",
  async (kind) => {
    const entity = await setUpEntity();
    for (const method of ["throwError", "rejectPromise", "throwInReplyGetter"] as const) {
      await expect(entity[method](kind)).rejects.toMatchObject({ code: "rejected", applied: "no" });
    }
    expect(await entity.add()).toBe(1);
  },
);

test("5,000 commands that queue behind one slow query all run", async () => {
  const entity = await setUpEntity();
  const slowReply = entity.waitForSignal();
  const replies = runConcurrently(5000, () => entity.add());
  await waitUntil(() => lastCount >= 4095);
  slowQuery.resolve();
  await slowReply;
  expect((await replies).at(-1)).toBe(5000);
});
