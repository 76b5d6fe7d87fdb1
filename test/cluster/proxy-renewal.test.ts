import { expect, test } from "vitest";
import { Lease, renewByProxy } from "../../cluster/membership/lease.ts";
import { silentLog } from "../../core/runtime.ts";
import { startFixedLatencyCluster } from "../harness/simulated/start-cluster.ts";

test("a proxy renewal extends a lease from when it was sent, and cannot undo an eviction", async () => {
  const cluster = await startFixedLatencyCluster();
  const { process, environment } = cluster.startProcess("busy");
  const { runtime } = environment;
  const lease = await cluster.runUntil(Lease.create(runtime, environment.store, silentLog, 2000));
  lease.startRenewing({ getMemberDetails: () => ({ role: "joining" }), onEvicted() {} });
  await cluster.advance(100);
  process.pause();
  const { store } = cluster.startProcess("watchdog").environment;
  const hasRecord = () => cluster.records.listKeys("member/").includes(`member/${lease.incarnation}`);

  for (let count = 0; count < 10; count++) {
    const sentAt = runtime.now();
    const renewal = await cluster.runUntil(renewByProxy(store, lease.incarnation));
    await cluster.advance(500);
    lease.adoptRenewal(renewal!, sentAt);
  }
  expect(lease.isValid()).toBe(true);
  while (lease.isValid()) await cluster.advance(10);
  expect(hasRecord()).toBe(true);

  await cluster.advance(1000);
  expect(await cluster.runUntil(renewByProxy(store, lease.incarnation))).toBeUndefined();
  expect(hasRecord()).toBe(false);
});
