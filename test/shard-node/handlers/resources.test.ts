import { expect, test, vi } from "vitest";
import { defineEntity, defineResource, type Resource } from "../../../entity/index.ts";
import { startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { captureRejection, trackSettlement } from "../../support/outcomes.ts";

async function setUpResources(resources: Resource[], replacements: [Resource, unknown][] = []) {
  const user = defineEntity({
    name: "user",
    initial: () => ({}),
    queries: { useResource: (ctx, index: number) => ctx.use(resources[index]) },
  });
  const cluster = await startFastForwardCluster({ entities: [user], resources: replacements });
  return {
    cluster,
    useResource: (index = 0, id = "a") => cluster.client.entity(user, id).useResource(index),
  };
}

test("a resource opens once per node on first use, and resources close in reverse order when the node stops", async () => {
  const lifecycleEvents: string[] = [];
  const defineNamedResource = (name: string) =>
    defineResource({
      open: async () => (lifecycleEvents.push(`open ${name}`), name),
      close: (value) => lifecycleEvents.push(`close ${value}`),
    });
  const { cluster, useResource } = await setUpResources(["pool", "api", "unused"].map(defineNamedResource));
  expect(await Promise.all([useResource(0, "a"), useResource(0, "b"), useResource(1, "c")])).toEqual([
    "pool",
    "pool",
    "api",
  ]);
  await cluster.replaceNode();
  await cluster.runUntil(useResource());
  expect(lifecycleEvents).toEqual(["open pool", "open api", "close api", "close pool", "open pool"]);
});

test("a replaced resource is neither opened nor closed", async () => {
  const pool = { open: vi.fn(), close: vi.fn() };
  const { cluster, useResource } = await setUpResources([pool], [[pool, "fake"]]);
  expect(await useResource()).toBe("fake");
  await cluster.stopNode();
  expect([pool.open.mock.calls, pool.close.mock.calls]).toEqual([[], []]);
});

test.for(["throws", "rejects"])(
  "an open that %s is retried after a backoff, not by every call",
  async (failureKind) => {
    const open = vi.fn().mockReturnValue("up");
    if (failureKind === "rejects") open.mockRejectedValueOnce(new Error("down"));
    else open.mockImplementationOnce(() => expect.unreachable("down"));
    const { cluster, useResource } = await setUpResources([{ open }]);
    // Fixes the backoff jitter.
    cluster.runtime.random = () => 0.5;
    for (const id of ["a", "b", "c"])
      expect((await captureRejection(useResource(0, id))).message).toContain("down");
    expect(open).toHaveBeenCalledTimes(1);
    await cluster.advance(100);
    expect(await useResource()).toBe("up");
  },
);

test("a close that hangs or throws is logged, and the node still stops", async () => {
  const closeFunctions = [vi.fn(), () => new Promise(() => {}), () => Promise.reject(new Error("stuck"))];
  const { cluster, useResource } = await setUpResources(
    closeFunctions.map((close) => ({ open: () => 1, close })),
  );
  for (const index of [0, 1, 2]) await useResource(index);
  const stopping = trackSettlement(cluster.stopNode());
  await cluster.advance(10_000);
  expect(stopping.isSettled).toBe(true);
  expect(closeFunctions[0]).toHaveBeenCalledWith(1);
  expect(cluster.logEntries.map(({ error }) => error)).toEqual(["stuck", "close timed out after 2000 ms"]);
});

test("defineResource and ctx.use reject a value that is not a resource", async () => {
  expect(() => defineResource({} as never)).toThrow("needs an open function");
  const { useResource } = await setUpResources([]);
  expect((await captureRejection(useResource())).message).toContain(
    "ctx.use takes what defineResource returned",
  );
});
