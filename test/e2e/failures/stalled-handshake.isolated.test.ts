import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../../core/runtime.ts";
import { openStore } from "../../../store/open-store.ts";
import { ABSENT } from "../../../store/store.ts";
import { startTcpProxy } from "../../harness/in-process-cluster.ts";
import { createNatsUrl, isNatsAvailable, startNats } from "../../support/nats.ts";
import { TickClock } from "../../support/tick-clock.ts";

// A server with accounts closes a stalled handshake. Without accounts, the client must time out.
test.skipIf(!isNatsAvailable).for([true, false])(
  "openStore retries a stalled first handshake with NATS (accounts: %s)",
  async (allowsSyncCheck) => {
    const nats = await startNats({ allowsSyncCheck });
    onTestFinished(() => nats.stop());
    const proxy = await startTcpProxy(nats.url);
    proxy.blackhole("requests");
    const store = await openStore(createNatsUrl(proxy.address), {
      tickRuntime: new TickClock().runtime,
      log: { ...silentLog, warn: () => proxy.clearFault() },
    });
    onTestFinished(() => store.close());
    expect(await store.put("a", "1", ABSENT)).toMatchObject({ outcome: "accepted" });
  },
);
