import { DuplicateKeyError } from "shardling";
import { createTestCluster } from "shardling/testing";
import { expect, onTestFinished, test } from "vitest";
import * as entities from "../../../examples/marketplace/entities.ts";
import { MockProvider } from "../../../examples/marketplace/mock-provider.ts";
import { CardDeclined, createProviderClient, provider } from "../../../examples/marketplace/provider.ts";

const { checkout, customer, order, payout, refund, venue, NotRefundable, SeatUnavailable, UnknownCustomer } =
  entities;
const MINUTE_MS = 60_000;

async function setUpMarketplace() {
  const mock = new MockProvider({
    maxDelayMs: 0,
    failureRate: 0,
    sendWebhook: (orderId, outcome) =>
      cluster.client.getWorkflow(checkout, orderId).sendSignal("payment", outcome),
  });
  const providerClient = createProviderClient((operation, body, { idempotencyKey }) =>
    mock.handleRequest(operation, body, idempotencyKey),
  );
  const cluster = await createTestCluster({ entities, resources: [[provider, providerClient]] });
  onTestFinished(cluster.close);
  const { client } = cluster;
  await client.entity(venue, "arena").addSection({ section: "A", seatCount: 3, cents: 100 });
  await client.entity(customer, "ann").register("ann@example.com");
  const startCheckout = (orderId: string, cart: Partial<entities.Cart> = {}) =>
    client.startWorkflow(checkout, orderId, {
      customerId: "ann",
      venueId: "arena",
      seats: ["A-1", "A-2"],
      card: "valid",
      ...cart,
    });
  const runCheckout = async (...args: Parameters<typeof startCheckout>) =>
    (await startCheckout(...args)).getResult();
  return { ...cluster, mock, startCheckout, runCheckout };
}

test("a checkout sells its seats once, and a refund returns the money and the seats", async () => {
  const { client, advance, mock, runCheckout } = await setUpMarketplace();
  expect([await runCheckout("o1"), await runCheckout("o1")]).toEqual([200, 200]);
  await advance(60 * MINUTE_MS);
  await expect(runCheckout("o2", { seats: ["A-3", "A-2"] })).rejects.toThrow(SeatUnavailable);
  expect([mock.getNetCents("o1"), await client.entity(payout, "arena").getCents()]).toEqual([200, 200]);

  await client.runTransaction(refund, { venueId: "arena", orderId: "o1" });
  await expect(client.runTransaction(refund, { venueId: "arena", orderId: "o1" })).rejects.toThrow(
    NotRefundable,
  );
  await advance(MINUTE_MS);
  expect(await runCheckout("o3", { seats: ["A-3", "A-2"] })).toBe(200);
  await advance(MINUTE_MS);
  expect([mock.getNetCents("o1"), await client.entity(payout, "arena").getCents()]).toEqual([0, 200]);
  expect((await client.queryIndex(order, "byCustomer", { key: "ann", reverse: true })).items).toMatchObject([
    { id: "o3", value: { status: "paid" } },
    { id: "o1", value: { status: "refunded" } },
  ]);
  expect(mock.emails.map(({ subject }) => subject)).toEqual([
    "Welcome",
    "Receipt for o1",
    "Refund of o1",
    "Receipt for o3",
  ]);
});

test("a declined card frees its seats at once, and an abandoned payment when its hold expires", async () => {
  const { advance, mock, startCheckout, runCheckout } = await setUpMarketplace();
  await expect(runCheckout("o1", { card: "declined" })).rejects.toThrow(CardDeclined);
  const abandoned = await startCheckout("o2", { card: "abandoned" });
  await advance(9 * MINUTE_MS);
  await expect(runCheckout("o3")).rejects.toThrow(SeatUnavailable);
  expect(mock.getNetCents("o2")).toBe(200);
  await advance(2 * MINUTE_MS);
  await expect(abandoned.getResult()).rejects.toThrow(entities.HoldExpired);
  expect([mock.getNetCents("o2"), await runCheckout("o4")]).toEqual([0, 200]);
});

test("an e-mail address belongs to 1 customer, and only a customer can check out", async () => {
  const { client, settle, mock, runCheckout } = await setUpMarketplace();
  await expect(client.entity(customer, "bob").register("Ann@example.com")).rejects.toThrow(DuplicateKeyError);
  await expect(runCheckout("o1", { customerId: "bob" })).rejects.toThrow(UnknownCustomer);
  await settle();
  expect(mock.emails).toEqual([{ to: "ann@example.com", subject: "Welcome" }]);
});
