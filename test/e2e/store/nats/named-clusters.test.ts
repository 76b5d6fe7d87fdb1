import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../../../client/index.ts";
import { silentLog } from "../../../../core/runtime.ts";
import { defineEntity } from "../../../../entity/index.ts";
import { startRouter } from "../../../../router/index.ts";
import { startNode } from "../../../../shard-node/index.ts";
import { isNatsAvailable, startNats } from "../../../support/nats.ts";
import { waitUntil } from "../../../support/wait-until.ts";

const emitter = defineEntity({
  name: "emitter",
  initial: () => 0,
  commands: {
    notify(ctx) {
      ctx.emit("notified");
      return ++ctx.state;
    },
  },
});

test.skipIf(!isNatsAvailable)("clusters that share a store share no entity, event or watchdog", async () => {
  const nats = await startNats();
  onTestFinished(() => nats.stop());
  for (const cluster of ["blue", "green"]) {
    const options = { store: nats.url, cluster, listen: "127.0.0.1:0", log: silentLog };
    const servers = await Promise.all([
      startRouter(options),
      startNode({ ...options, entities: [emitter], leaseMs: 10_000 }),
    ]);
    onTestFinished(() => Promise.all(servers.map((server) => server.stop())).then(() => {}));
    const client = await connect({ routers: [servers[0].address] });
    expect(
      await client
        .entity(emitter, "a")
        .notify()
        .finally(() => client.close()),
    ).toBe(1);
    await waitUntil(() => nats.withManager(({ streams }) => streams.info(`SHARDLING-EVENTS_${cluster}`)));
  }
  // A connection that was opened without the cluster name would have created a stream for the default cluster.
  const streamNames = await nats.withManager(({ streams }) => streams.names().next());
  expect(streamNames.filter((name) => !/_(blue|green)$/.test(name))).toEqual([]);
});
