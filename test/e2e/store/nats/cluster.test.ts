import { afterAll, beforeAll, describe, expect } from "vitest";
import { openStore } from "../../../../store/open-store.ts";
import { TICK_MS } from "../../../../store/tick.ts";
import { defineAdapterContractTests } from "../../../store/contract/adapter-contract.ts";
import { isNatsAvailable, type NatsCluster, startNatsCluster } from "../../../support/nats.ts";
import { runConcurrently } from "../../../support/sequence.ts";
import { TickClock } from "../../../support/tick-clock.ts";
import { test } from "../server-fixtures.ts";
import { defineNatsCommitTests } from "./commit-contract.ts";

describe.runIf(isNatsAvailable)("3 NATS servers", () => {
  let nats: NatsCluster;
  beforeAll(async () => {
    nats = await startNatsCluster(3);
    const createStream = async (cluster: string) => (await openStore(nats.url, { cluster })).close();
    await Promise.all(["contract", "contract-2"].map(createStream));
  });
  afterAll(() => nats.stop());
  defineAdapterContractTests(() => nats.url, { tickRuntime: new TickClock().runtime });
  defineNatsCommitTests(() => nats);

  test("a new stream has 3 replicas, also if 8 stores open it concurrently through 1 server", async ({
    clock,
    connectStore,
  }) => {
    // A cluster drops requests while it elects a leader, so the retries need the default timeouts.
    await clock.runWithTickMs(TICK_MS, () =>
      runConcurrently(8, () => connectStore(nats.servers[0].url, { cluster: "new" })),
    );
    expect((await nats.withManager((api) => api.streams.info("SHARDLING_new"))).config.num_replicas).toBe(3);
    await expect(openStore(`${nats.url}&replicas=1`, { cluster: "new" })).rejects.toThrow(
      "num_replicas is 3",
    );
  });
});
