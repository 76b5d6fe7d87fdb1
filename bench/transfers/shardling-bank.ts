/** The bank example's `transfer` transaction, through 1 router, on the embedded store with default settings. */
import { connect } from "shardling/client";
import { callAdmin } from "../../cli/admin-client.ts";
import { account, transfer } from "../../examples/bank/entities.ts";
import { BANK_MODULE_PATH } from "../../test/harness/deposit-probes.ts";
import { ProcessCluster } from "../../test/harness/process-cluster.ts";
import { runConcurrently } from "../harness/load.ts";
import { ACCOUNT_COUNT, type Bank, INITIAL_CENTS } from "./bank.ts";

export async function startShardlingBank(directory: string, nodeCount: number): Promise<Bank> {
  const cluster = await ProcessCluster.start({
    store: { url: `file:${directory}` },
    modulePath: BANK_MODULE_PATH,
    nodeCount,
    routerCount: 1,
  });
  const router = cluster.routers[0]!.address;
  const client = await connect({ routers: [router] });
  const ids = Array.from({ length: ACCOUNT_COUNT }, (_, index) => String(index));
  await runConcurrently(ACCOUNT_COUNT, (index) => client.entity(account, ids[index]!).deposit(INITIAL_CENTS));
  const locateAccount = (index: number) => callAdmin(router, "locate", { type: "account", id: ids[index]! });

  return {
    transfer: (from, to, cents) => client.runTransaction(transfer, { from: ids[from]!, to: ids[to]!, cents }),
    async readBalances() {
      const balances: number[] = [];
      await runConcurrently(ACCOUNT_COUNT, async (index) => {
        balances[index] = await client.entity(account, ids[index]!).balance();
      });
      return balances;
    },
    async prepareHotPair() {
      if (nodeCount === 1) return [0, 1];
      await callAdmin(router, "pause");
      await cluster.waitUntilStable();
      const { node } = await locateAccount(0);
      for (let index = 1; ; index++) if ((await locateAccount(index)).node !== node) return [0, index];
    },
  };
}
