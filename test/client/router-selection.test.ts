import { expect, test } from "vitest";
import { decodeFrame } from "../../proto/frame-codec.ts";
import { counter } from "../fixtures/counter.ts";
import { startFixedLatencyCluster } from "../harness/simulated/start-cluster.ts";
import { createSequence, runConcurrently } from "../support/sequence.ts";

const DNS_NAME = "routers.test";
/** Covers 1 refresh of the addresses, and the slow start of a new router. */
const SETTLE_MS = 11_000;

/** In the simulated network, a host's name serves as its IP address. */
async function startRouters(zones: string[], initialRecords: string[] | Error) {
  const dns = { records: initialRecords, lookupCount: 0 };
  const resolveHost = async (hostName: string) => {
    if (hostName !== DNS_NAME) return [hostName];
    dns.lookupCount++;
    if (dns.records instanceof Error) throw dns.records;
    return dns.records;
  };
  const usedAddresses = new Set<string>();
  const openDialers = new Set<object>();
  const cluster = await startFixedLatencyCluster({
    entities: [counter],
    overrideEnvironment({ network }, host) {
      if (host !== "app") return undefined;
      const dial = (address: string) => {
        const dialer = network.dial(address);
        openDialers.add(dialer);
        return {
          close: () => void openDialers.delete(dialer),
          open(listener: Parameters<typeof dialer.open>[0]) {
            return dialer.open({
              onClose: (reason) => listener.onClose(reason),
              onMessage(message) {
                if (decodeFrame(message).replies.length > 0) usedAddresses.add(address);
                listener.onMessage(message);
              },
            });
          },
        };
      };
      return { network: { ...network, dial, resolveHost } };
    },
  });
  for (const [index, zone] of zones.entries()) await cluster.addRouter({ name: `r${index + 1}`, zone });

  async function connectClient(zone?: string) {
    const client = await cluster.connectClient({ routers: [`${DNS_NAME}:7400`], zone }, "app");
    /** Returns the routers that serve calls to 20 entities. */
    const findUsedRouters = async () => {
      usedAddresses.clear();
      await cluster.runUntil(runConcurrently(20, (id) => client.entity(counter, `${id}`).add()));
      return [...usedAddresses].map((address) => address.split(":")[0]).sort();
    };
    return { client, findUsedRouters };
  }
  return { cluster, dns, openDialers, connectClient };
}

test("a client uses every address of a name, follows changes, and keeps its addresses while DNS fails", async () => {
  const { cluster, dns, openDialers, connectClient } = await startRouters(["a", "a", "a"], ["r1", "r2"]);
  const { client, findUsedRouters } = await connectClient();
  await cluster.advance(100);
  expect(await findUsedRouters()).toEqual(["r1", "r2"]);

  dns.records = ["r2", "r3"];
  await cluster.advance(SETTLE_MS);
  expect(await findUsedRouters()).toEqual(["r2", "r3"]);
  expect(openDialers.size).toBe(2);

  dns.records = new Error("SERVFAIL");
  await cluster.advance(SETTLE_MS);
  expect(await findUsedRouters()).toEqual(["r2", "r3"]);

  await cluster.runUntil(client.close());
  const { lookupCount } = dns;
  await cluster.advance(SETTLE_MS);
  expect([dns.lookupCount, openDialers.size]).toEqual([lookupCount, 0]);
});

test("a delisted router serves until a listed one is reachable, and the switch reorders no call", async () => {
  const { cluster, dns, connectClient } = await startRouters(["a"], ["r1"]);
  const { client, findUsedRouters } = await connectClient();
  dns.records = ["r2"];
  await cluster.advance(SETTLE_MS);
  expect(await findUsedRouters()).toEqual(["r1"]);

  const replies: Promise<number>[] = [];
  await cluster.runUntil(cluster.startRouter({ name: "r2" }).started);
  // The interval is below the round-trip time, so a call is always in flight.
  for (let index = 0; index < 1500; index++) {
    replies.push(client.entity(counter, "ordered").add());
    await cluster.advance(1);
  }
  expect(await cluster.runUntil(Promise.all(replies))).toEqual(createSequence(1500));
  expect(await findUsedRouters()).toEqual(["r2"]);
});

test("the loss of a router triggers a lookup at once", async () => {
  const { cluster, dns, connectClient } = await startRouters(["a", "a"], ["r1"]);
  const { client } = await connectClient();
  dns.records = ["r2"];
  cluster.killServer(cluster.servers.get("r1")!);
  expect(await cluster.runUntil(client.entity(counter, "a").add(1, { timeoutMs: 1000 }))).toBe(1);
});

test("connect reports a failed lookup, and retries it until its timeout", async () => {
  const { cluster, dns, connectClient } = await startRouters(["a"], new Error("ENOTFOUND"));
  await expect(connectClient()).rejects.toThrow("no router is reachable: routers.test:7400 (ENOTFOUND)");
  cluster.runtime.setTimeout(2000, () => (dns.records = ["r1"]));
  expect(await (await connectClient()).findUsedRouters()).toEqual(["r1"]);
});

test("a client uses the routers of its zone, and the others only while those are unreachable", async () => {
  const { cluster, connectClient } = await startRouters(["a", "b", "a", "c"], ["r1", "r2", "r3", "r4"]);
  await expect(connectClient("")).rejects.toThrow('zone "" must be 1 to 253 letters');
  const { findUsedRouters } = await connectClient("a");
  await cluster.advance(100);
  expect(await findUsedRouters()).toEqual(["r1", "r3"]);

  const zoneRouters = ["r1", "r3"].map((name) => cluster.servers.get(name)!);
  for (const router of zoneRouters) cluster.killServer(router);
  await cluster.advance(100);
  expect(await findUsedRouters()).toEqual(["r2", "r4"]);

  await cluster.runUntil(zoneRouters[0].restart().started);
  await cluster.advance(2000);
  expect(await findUsedRouters()).toEqual(["r1"]);
});
