import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { captureRejection, trackSettlement } from "../../support/outcomes.ts";

let signals: AbortSignal[] = [];
const createBarrier = () => ({ arrivalCount: 0, ...Promise.withResolvers<void>() });
let barrier = createBarrier();

const peer: any = defineEntity({
  name: "peer",
  initial: () => ({ value: 0 }),
  commands: {
    set: (ctx, value: number) => void (ctx.state.value = value),
    async readBothValues(ctx, otherId: string) {
      if (++barrier.arrivalCount === 2) barrier.resolve();
      await barrier.promise;
      ctx.state.value = -1;
      return Promise.all([otherId, ctx.id].map((id) => (ctx.call(peer, id) as any).value()));
    },
    callOther: (ctx, [method, input, options]) => (ctx.call(peer, "other") as any)[method](input, options),
  },
  queries: {
    value: (ctx) => ctx.state.value,
    recurse: async (ctx, remainingDepth: number) =>
      remainingDepth === 0 ? 0 : 1 + (await (ctx.call(peer, ctx.id) as any).recurse(remainingDepth - 1)),
    hang: (ctx) => new Promise(() => signals.push(ctx.signal)),
  },
});

async function setUpCluster() {
  signals = [];
  barrier = createBarrier();
  const cluster = await startFastForwardCluster({ entities: [peer] });
  const [entity, other]: any[] = ["a", "other"].map((id) => cluster.client.entity(peer, id));
  return { cluster, entity, other };
}

test("commands that query each other and themselves read committed state and do not deadlock", async () => {
  const { entity, other } = await setUpCluster();
  await Promise.all([entity.set(1), other.set(2)]);
  expect(await Promise.all([entity.readBothValues("other"), other.readBothValues("a")])).toEqual([
    [2, 1],
    [1, 2],
  ]);
});

test("a nested query inherits the outer deadline unless its own timeout is shorter", async () => {
  const { cluster, entity } = await setUpCluster();
  const outerCall = captureRejection(
    entity.callOther(["hang", undefined, { timeoutMs: 60_000 }], { timeoutMs: 500 }),
  );
  await cluster.advance(499);
  expect(signals.map(({ aborted }) => aborted)).toEqual([false]);
  await cluster.advance(2);
  expect(signals[0].aborted).toBe(true);
  await outerCall;

  const shortCall = trackSettlement(
    captureRejection(entity.callOther(["hang", undefined, { timeoutMs: 100 }])),
  );
  await cluster.advance(101);
  expect(shortCall.isSettled).toBe(true);
  expect(await shortCall).toMatchObject({ code: "unavailable", cause: { code: "timeout" } });
});

test("calls nest to a depth of 8 at most", async () => {
  const { entity } = await setUpCluster();
  expect(await entity.recurse(8)).toBe(8);
  expect((await captureRejection(entity.recurse(9))).message).toContain("nested more than 8 deep");
});

test("ctx.call rejects a command without running it", async () => {
  const { entity, other } = await setUpCluster();
  expect((await captureRejection(entity.callOther(["set", 5]))).message).toContain(
    'needs a query, and peer has none named "set"',
  );
  expect(await other.value()).toBe(0);
});
