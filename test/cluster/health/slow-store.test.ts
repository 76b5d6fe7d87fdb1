import { expect, test } from "vitest";
import { sleep } from "../../../core/runtime.ts";
import type { ServerEnvironment } from "../../../server/environment.ts";
import type { Store } from "../../../store/store.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";

const ROUND_TRIP_MS = 1100;

/** A listing takes 3 round trips. */
function addLatency(store: Store, { runtime }: ServerEnvironment): Store {
  const delayRequest = async <Result>(roundTripCount: number, sendRequest: () => Promise<Result>) => {
    await sleep(runtime, (roundTripCount - 0.5) * ROUND_TRIP_MS);
    const result = await sendRequest();
    await sleep(runtime, ROUND_TRIP_MS / 2);
    return result;
  };
  const overrides: Partial<Store> = {
    get: (key) => delayRequest(1, () => store.get(key)),
    peek: (key) => delayRequest(1, () => store.peek(key)),
    list: (prefix, limit, cursor) => delayRequest(3, () => store.list(prefix, limit, cursor)),
    put: (key, value, expected) => delayRequest(1, () => store.put(key, value, expected)),
    remove: (key, expected) => delayRequest(1, () => store.remove(key, expected)),
    watch: (key, onChange) => store.watch(key, onChange),
  };
  return overrides as Store;
}

test("a store with a round-trip time of 1,100 ms is healthy, and a dead node is still detected", async () => {
  const cluster = await startFixedLatencyCluster({
    leaseMs: 10_000,
    overrideEnvironment: (environment) => ({
      store: addLatency(environment.store, environment),
      leaseStore: addLatency(environment.leaseStore, environment),
    }),
  });
  await cluster.advance(20_000);
  for (let checkCount = 0; checkCount < 20; checkCount++) {
    expect((await cluster.runAdminOperation("status")).health).toMatchObject({ ready: true, findings: [] });
    await cluster.advance(700);
  }
  expect(cluster.logEntries.filter((entry) => "finding" in entry)).toEqual([]);

  cluster.killServer(cluster.servers.get("node-1")!);
  await cluster.advance(25_000);
  expect((await cluster.runAdminOperation("status")).health.findings).toMatchObject([
    { kind: "no-live-node" },
  ]);
});

test("a router that starts before the nodes of a stopped cluster logs no-live-node only after 60 s", async () => {
  let isSlow = false;
  const cluster = await startFixedLatencyCluster({
    leaseMs: 10_000,
    overrideEnvironment: (environment) =>
      isSlow
        ? {
            store: addLatency(environment.store, environment),
            leaseStore: addLatency(environment.leaseStore, environment),
          }
        : {},
  });
  const listFindings = (host: string) =>
    cluster.logEntries.filter((entry) => entry.host === host && "finding" in entry);
  await cluster.advance(5000);
  await cluster.stopNode();
  isSlow = true;
  await cluster.addRouter();
  await cluster.advance(70_000);
  expect(listFindings("router-2")).toMatchObject([{ finding: "no-live-node" }]);

  await cluster.addRouter();
  await cluster.advance(5000);
  await cluster.addNode();
  await cluster.advance(70_000);
  expect(listFindings("router-3")).toEqual([]);
});
