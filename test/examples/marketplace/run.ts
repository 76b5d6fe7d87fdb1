/**
 * Runs checkouts of the marketplace example on node processes, and kills one with SIGKILL at regular steps of the
 * progress. Then checks that the money, the seats, the e-mails and the order lists agree exactly.
 */
import assert from "node:assert/strict";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, Option } from "commander";
import { connect } from "shardling/client";
import { callAdmin } from "../../../cli/admin-client.ts";
import { checkout } from "../../../examples/marketplace/entities.ts";
import { MockProvider } from "../../../examples/marketplace/mock-provider.ts";
import { ProcessCluster, type StoreKind } from "../../harness/process-cluster.ts";
import { SeededRandom } from "../../support/seeded-random.ts";
import { waitUntil } from "../../support/wait-until.ts";
import { auditMarketplace } from "./audit.ts";
import { type CheckoutRecord, createVenue, registerCustomers, runCheckouts } from "./shoppers.ts";

const MODULE_PATH = join(import.meta.dirname, "../../../examples/marketplace/entities.ts");
const PROGRESS_TIMEOUT_MS = 120_000;

function parseCount(text: string): number {
  assert(/^[1-9]\d*$/.test(text), `expected an integer of at least 1; got "${text}"`);
  return Number(text);
}

const flags = new Command()
  .option("--checkouts <count>", "the number of checkouts", parseCount, 5000)
  .option("--nodes <count>", "the number of nodes", parseCount, 3)
  .option("--kills <count>", "the number of nodes to kill", parseCount, 10)
  .option("--hold-ms <ms>", "how long a seat is held", parseCount, 15_000)
  .option("--seed <number>", "selects the carts and the nodes to kill", parseCount, 1)
  .addOption(new Option("--store <kind>").choices(["embedded", "nats", "postgres"]).default("embedded"))
  .parse()
  .opts<{
    checkouts: number;
    nodes: number;
    kills: number;
    holdMs: number;
    seed: number;
    store: StoreKind;
  }>();

process.once("SIGTERM", () => process.exit(1));
const provider = new MockProvider({
  maxDelayMs: 300,
  failureRate: 0.2,
  sendWebhook: (orderId, outcome) => client.getWorkflow(checkout, orderId).sendSignal("payment", outcome),
});
await using providerServer = await provider.listen();
process.env.PROVIDER_URL = `http://127.0.0.1:${(providerServer.address() as AddressInfo).port}`;
await using cluster = await ProcessCluster.start({
  store: flags.store,
  modulePath: MODULE_PATH,
  nodeCount: flags.nodes,
  routerCount: 1,
});
const routerAddress = cluster.routers[0]!.address;
await using client = await connect({ routers: [routerAddress] });

async function killNodes(records: CheckoutRecord[]): Promise<void> {
  const random = new SeededRandom(flags.seed);
  for (let killCount = 1; killCount <= flags.kills; killCount++) {
    const checkoutCount = (flags.checkouts * killCount) / (flags.kills + 2);
    await waitUntil(() => records.length >= checkoutCount, PROGRESS_TIMEOUT_MS);
    const node = random.pickItem(cluster.nodes);
    await node.kill();
    console.log(`killed ${node.name} after ${records.length} checkouts, at ${getElapsedSeconds()} s`);
    await sleep(random.nextUniform(0, 1000));
    await node.start();
  }
}

await createVenue(client, flags.holdMs);
const emailsByCustomer = await registerCustomers(client, flags.checkouts);
const records: CheckoutRecord[] = [];
const startedAt = performance.now();
const getElapsedSeconds = () => Math.round((performance.now() - startedAt) / 1000);
await Promise.all([
  runCheckouts(client, new SeededRandom(flags.seed), [...emailsByCustomer.keys()], flags.checkouts, records),
  killNodes(records),
]);
const outcomeCounts = Object.entries(Object.groupBy(records, ({ outcome }) => outcome))
  .map(([outcome, group]) => `${group.length} ${outcome}`)
  .sort();
console.log(`${records.length} checkouts in ${getElapsedSeconds()} s: ${outcomeCounts.join(", ")}`);

// A task that is still pending could yet have a second effect.
await waitUntil(
  async () => {
    await sleep(500);
    let cursor: string | undefined;
    do {
      const page = await callAdmin(routerAddress, "listPendingWork", { minAgeMs: 0, cursor });
      assert.deepEqual(
        page.rows.filter(({ kind }) => kind !== "timer"),
        [],
      );
      cursor = page.cursor;
    } while (cursor !== undefined);
    return true;
  },
  PROGRESS_TIMEOUT_MS,
  "pending work to end",
);
const totals = await waitUntil(
  () => auditMarketplace({ client, provider, emailsByCustomer, records }),
  30_000,
  "the audit to pass",
);
assert.deepEqual(cluster.unexpectedExits, []);
console.log(
  `the provider got ${provider.requestCount} requests, of which ${provider.duplicateCount} repeated an effect's key`,
);
console.log(
  `exact: ${totals.cents} cents, ${totals.soldSeatCount} sold seats, ${totals.emailCount} e-mails, ${totals.orderCount} listed orders`,
);
