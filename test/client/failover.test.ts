import { expect, test } from "vitest";
import { counter } from "../fixtures/counter.ts";
import { startCluster, startTcpProxy } from "../harness/in-process-cluster.ts";
import { captureRejection } from "../support/outcomes.ts";
import { CALL_TIMEOUT_MS, createAdjustableClock } from "../support/runtimes.ts";
import { createSequence, runConcurrently } from "../support/sequence.ts";
import { waitUntil } from "../support/wait-until.ts";

test("commands whose router disconnects before replying are retried through another router and applied once", async () => {
  const cluster = await startCluster({ entities: [counter], routerCount: 2 });
  const [primaryProxy, backupProxy] = await Promise.all(
    cluster.routers.map(({ address }) => startTcpProxy(address)),
  );
  backupProxy.disconnect();
  const client = await cluster.connect({ routers: [primaryProxy.address, backupProxy.address] });
  const blockedWrites = cluster.storeSpy.blockOperations("put", "entity/", { afterExecution: true });
  const replies = runConcurrently(20, (id) =>
    runConcurrently(10, () => client.entity(counter, `${id}`).add()),
  );
  await waitUntil(() => blockedWrites.keys.length === 20);
  primaryProxy.disconnect();
  backupProxy.clearFault();
  blockedWrites.release();
  expect(await replies).toEqual(createSequence(20).map(() => createSequence(10)));
  expect(await runConcurrently(20, (id) => client.entity(counter, `${id}`).count())).toEqual(
    createSequence(20).map(() => 10),
  );
});

test("stopping a router under load neither fails nor reorders calls", async () => {
  const cluster = await startCluster({ entities: [counter], routerCount: 2 });
  const entities = createSequence(8).map((id) => cluster.client.entity(counter, `${id}`));
  const replies = Promise.all(entities.map((entity) => runConcurrently(2000, () => entity.add())));
  await cluster.routers[0].stop();
  expect(await replies).toEqual(entities.map(() => createSequence(2000)));
  expect((await cluster.getStatus()).routers.map(({ name }) => name)).toEqual(["router-2"]);
});

test("when no router is reachable, errors name the address and report whether the call may have been applied", async () => {
  const { runtime, advancePastDeadlines } = createAdjustableClock();
  const cluster = await startCluster({ entities: [counter], runtime });
  const proxy = await startTcpProxy(cluster.routers[0].address);
  const routers = [proxy.address];
  const client = await cluster.connect({ routers });
  const entity = client.entity(counter, "a");
  const blockedWrites = cluster.storeSpy.blockOperations("put", "entity/");
  const inFlightFailure = captureRejection(entity.add(1, { timeoutMs: CALL_TIMEOUT_MS }));
  await waitUntil(() => blockedWrites.keys.length);
  proxy.disconnect();
  blockedWrites.release();
  // Until the client detects the disconnection, a call fails with `timeout`.
  const sendProbe = () =>
    captureRejection(client.entity(counter, "probe").count(undefined, { timeoutMs: 10 }));
  await waitUntil(async () => (await sendProbe()).code === "unavailable");
  await advancePastDeadlines();
  const expectedError = { code: "unavailable", message: expect.stringContaining(proxy.address) };
  expect(await inFlightFailure).toMatchObject({ ...expectedError, applied: "unknown" });
  expect(await captureRejection(entity.add(1, { timeoutMs: 50 }))).toMatchObject({
    ...expectedError,
    applied: "no",
  });
  expect(await captureRejection(cluster.connect({ routers, connectTimeoutMs: 50 }))).toMatchObject(
    expectedError,
  );
  proxy.clearFault();
  expect(await entity.add()).toBe(2);
});

test("a direct client needs a router only for the shard table", async () => {
  const cluster = await startCluster({ entities: [counter], nodeCount: 2 });
  const client = await cluster.connect({ direct: true });
  const addAll = () => runConcurrently(50, (id) => client.entity(counter, `${id}`).add());
  await addAll();
  await cluster.nodes[0].stop();
  expect(new Set(await addAll())).toEqual(new Set([2]));
  await cluster.routers[0].stop();
  expect(new Set(await addAll())).toEqual(new Set([3]));
});
