import { expect, test } from "vitest";
import { defineTransaction } from "../../entity/index.ts";
import { defineCounter } from "../harness/simulated/item-entity.ts";
import { startFixedLatencyCluster } from "../harness/simulated/start-cluster.ts";

const account = defineCounter({ name: "account", durable: true });

/** The first account is slow for `holdMs`, during which the second is only locked. */
const pay = defineTransaction({
  name: "pay",
  entities: ({ ids }: { ids: string[]; holdMs: number }, entity) => ({
    accounts: ids.map((id) => entity(account, id as never)),
  }),
  async run({ accounts }: any, { holdMs }) {
    if (holdMs > 0) await accounts[0].sleep(holdMs);
    for (const participant of accounts) await participant.add();
  },
});

async function measurePayments(callsPerSecond: number, holdMs: number, sharedId?: string) {
  const cluster = await startFixedLatencyCluster({ entities: [account, pay], nodeCount: 3 });
  await cluster.runAdminOperation("pause");
  const pickId = () => String(cluster.random.nextInteger(10_000));
  cluster.load.startPoisson(callsPerSecond, () =>
    cluster.client.runTransaction(pay, { ids: [pickId(), sharedId ?? pickId()], holdMs }),
  );
  await cluster.advance(5000);
  expect(cluster.load.errors).toEqual([]);
  return cluster.runAdminOperation("hotspots");
}

test("the entity that transactions queue on is reported, although its handlers are fast and its call rate is low", async () => {
  const { entities, findings } = await measurePayments(30, 40, "fees");
  expect(findings).toMatchObject([{ kind: "contended-entity", type: "account", id: "fees" }]);
  expect(entities[0]).toMatchObject({ id: "fees", runMs: 0 });
  expect(entities[0].lockQueue).toBeGreaterThan(2);
});

test("transactions on uniformly distributed entities cause no finding", async () => {
  const { findings, callsPerSecond } = await measurePayments(300, 0);
  expect(findings).toEqual([]);
  expect(callsPerSecond).toBeGreaterThan(300);
});
