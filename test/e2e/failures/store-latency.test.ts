import { describe, type TestContext, test } from "vitest";
import { checkStateStore } from "../../../cluster/store-pairing.ts";
import { systemRuntime } from "../../../core/runtime.ts";
import { upgradeStores } from "../../../server/upgrade-stores.ts";
import { createRecordingLog } from "../../support/store-log.ts";
import { openStore } from "../../../store/open-store.ts";
import { ABSENT } from "../../../store/store.ts";
import { reporter } from "../../fixtures/reporter.ts";
import { InProcessCluster } from "../../harness/in-process-cluster.ts";
import { createNatsUrl, isNatsAvailable, startNats } from "../../support/nats.ts";
import { TcpProxy } from "../../support/tcp-proxy.ts";
import { retryUntilSuccess } from "../../support/wait-until.ts";

const ONE_WAY_DELAY_MS = 550;

async function startProxiedNats({ onTestFinished }: TestContext) {
  const nats = await startNats();
  onTestFinished(() => nats.stop());
  const proxy = await TcpProxy.open(nats.servers[0].port);
  onTestFinished(() => proxy.close());
  return { nats, proxy, proxiedUrl: createNatsUrl(proxy.address) };
}

describe
  .runIf(isNatsAvailable)
  .concurrent("a NATS server with a round-trip time of 1,100 ms", { timeout: 120_000 }, () => {
    test("lets the first server create the stream and initialize the store", async (context) => {
      const { proxy, proxiedUrl } = await startProxiedNats(context);
      proxy.delayMs = ONE_WAY_DELAY_MS;
      const { log, lines } = createRecordingLog();
      const store = await openStore(proxiedUrl, { log });
      context.onTestFinished(() => store.close());
      await checkStateStore({ runtime: systemRuntime, store });
      await upgradeStores({ runtime: systemRuntime, store }, log);
      context.expect(await store.put("a", "1", ABSENT)).toMatchObject({ outcome: "accepted" });
      context.expect(lines).toEqual([]);
    });

    test("serves calls and events with a 10 s lease, and the lease never expires", async (context) => {
      const { expect } = context;
      const { nats, proxy, proxiedUrl } = await startProxiedNats(context);
      const cluster = new InProcessCluster();
      context.onTestFinished(async () => {
        // A graceful stop takes 17 round trips. Disconnecting discards the delayed data, which would be reordered.
        proxy.disconnect();
        proxy.delayMs = 0;
        proxy.clearFault();
        await cluster.stop();
      });
      // The store is initialized with no latency, since the previous test covers that.
      await cluster.start({ entities: [reporter], storeUrl: nats.url, routerCount: 0 });
      await cluster.nodes[0].stop();
      proxy.delayMs = ONE_WAY_DELAY_MS;
      await Promise.all([
        cluster.addNode({ store: proxiedUrl, leaseMs: 10_000 }),
        cluster.addRouter({ store: proxiedUrl }),
      ]);
      await cluster.waitUntilStable();
      const entity = (await cluster.connect()).entity(reporter, "a");
      for (let count = 1; count <= 5; count++) expect(await entity.report([count])).toBe(count);
      const readEventCount = () =>
        nats.withManager(async (api) => (await api.streams.info("SHARDLING-EVENTS_default")).state.messages);
      await retryUntilSuccess(async () => expect(await readEventCount()).toBe(5), 60_000);
      expect(cluster.logs.filter(({ level }) => level === "warn" || level === "error")).toEqual([]);
    });

    test("is usable on a connection that was opened with no added latency", async (context) => {
      const { proxy, proxiedUrl } = await startProxiedNats(context);
      const store = await openStore(proxiedUrl);
      context.onTestFinished(() => store.close());
      proxy.delayMs = ONE_WAY_DELAY_MS;
      const outcomes: string[] = [];
      const expectedOutcomes = Array(5).fill("accepted");
      // Most writes time out until the round-trip estimate has adapted.
      while (outcomes.length < 20 && outcomes.slice(-5).join() !== expectedOutcomes.join())
        outcomes.push((await store.put(`k/${outcomes.length}`, "v", ABSENT)).outcome);
      context.expect(outcomes.slice(-5)).toEqual(expectedOutcomes);
    });
  });
