import { networkInterfaces } from "node:os";
import { expect, test } from "vitest";
import { counter } from "../../fixtures/counter.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";

const hasIpv6Loopback = Object.values(networkInterfaces()).some((addresses) =>
  addresses?.some(({ address }) => address === "::1"),
);

// Kubernetes supplies `status.podIP` without brackets.
test.runIf(hasIpv6Loopback).for([
  { listen: "[::]:0", advertise: "::1", expectedAddress: /^\[::1\]:\d+$/ },
  { listen: "0.0.0.0:0", advertise: "::1", expectedAddress: /^\[::1\]:\d+$/ },
  { listen: "[::]:0", advertise: "127.0.0.1", expectedAddress: /^127\.0\.0\.1:\d+$/ },
])(
  "a node on $listen is reached at the pod address $advertise",
  async ({ expectedAddress, ...addresses }) => {
    const cluster = await startCluster({
      entities: [counter],
      nodeOptions: { ...addresses, insecure: true },
    });
    expect((await cluster.getStatus()).nodes[0].address).toMatch(expectedAddress);
    expect(await cluster.client.entity(counter, "a").add()).toBe(1);
  },
);
