import { expect, test } from "vitest";
import { defineTransaction } from "../../../entity/index.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { account } from "./bank.ts";

test("an input that kills its coordinator without a report is quarantined, and other inputs still run", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 0, hasPoisonGuard: true });
  let deathCount = 0;
  const defineDeposit = (name: string) =>
    defineTransaction({
      name: "deposit",
      entities: (_cents: number, entity) => ({ target: entity(account, "a") }),
      async run({ target }, cents) {
        if (cents > 0) return target.deposit(cents);
        deathCount++;
        cluster.killServer(cluster.servers.get(name)!);
        cluster.runtime.setTimeout(500, () => startNode(name));
        return new Promise<number>(() => {});
      },
    });
  const startNode = (name: string) => cluster.startNode({ name, entities: [account, defineDeposit(name)] });
  for (const name of ["a", "b", "c"]) await cluster.runUntil(startNode(name).started);
  await cluster.advance(5000);
  const runDeposit = (cents: number) =>
    cluster.runUntil(
      cluster.client
        .runTransaction(defineDeposit(""), cents, { timeoutMs: 60_000 })
        .catch(({ code }) => code),
    );
  expect([await runDeposit(0), await runDeposit(1), deathCount]).toEqual(["quarantined", 101, 3]);
});
