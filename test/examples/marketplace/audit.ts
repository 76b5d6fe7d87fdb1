/** Compares the cluster and the provider with what the shoppers were told. */
import assert from "node:assert/strict";
import type { Client } from "shardling/client";
import { sumBy } from "../../../core/collections/sum.ts";
import { order, payout, venue } from "../../../examples/marketplace/entities.ts";
import type { MockProvider } from "../../../examples/marketplace/mock-provider.ts";
import { type CheckoutRecord, getSeatCents, SEATS_PER_SECTION, SECTIONS, VENUE_ID } from "./shoppers.ts";

export interface Audit {
  client: Client;
  provider: MockProvider;
  emailsByCustomer: Map<string, string>;
  records: CheckoutRecord[];
}

const getPriceCents = ({ seats }: CheckoutRecord) => sumBy(seats, getSeatCents);
const getNetCents = (record: CheckoutRecord) => (record.outcome === "paid" ? getPriceCents(record) : 0);
const hasOrder = ({ outcome }: CheckoutRecord) => outcome === "paid" || outcome === "refunded";

async function auditMoney({ client, provider, records }: Audit): Promise<number> {
  for (const record of records)
    assert.equal(
      provider.getNetCents(record.orderId),
      getNetCents(record),
      `the charges of ${JSON.stringify(record)}`,
    );
  const cents = sumBy(records, getNetCents);
  assert.equal(await client.entity(payout, VENUE_ID).getCents(), cents, "the venue's payout");
  return cents;
}

async function auditSeats({ client, records }: Audit): Promise<number> {
  const soldSeats = records.flatMap(({ outcome, seats, orderId }) =>
    outcome === "paid" ? seats.map((seat) => [seat, orderId] as const) : [],
  );
  const ordersBySeat = new Map(soldSeats);
  assert.equal(ordersBySeat.size, soldSeats.length, "a seat was sold twice");
  for (const section of SECTIONS) {
    const seats = await client.entity(venue, VENUE_ID).getSection(section);
    assert.equal(seats.length, SEATS_PER_SECTION, `the seats of section ${section}`);
    for (const [name, { orderId, heldUntil }] of seats)
      assert.deepEqual(
        { name, orderId, heldUntil },
        { name, orderId: ordersBySeat.get(name), heldUntil: undefined },
      );
  }
  return soldSeats.length;
}

function auditEmails({ provider, emailsByCustomer, records }: Audit): number {
  assert.equal(new Set(emailsByCustomer.values()).size, emailsByCustomer.size, "2 customers have 1 address");
  const expected = [...emailsByCustomer.values()].map((to) => `${to}: Welcome`);
  for (const { customerId, orderId, outcome } of records.filter(hasOrder)) {
    const to = emailsByCustomer.get(customerId);
    expected.push(`${to}: Receipt for ${orderId}`);
    if (outcome === "refunded") expected.push(`${to}: Refund of ${orderId}`);
  }
  assert.deepEqual(provider.emails.map(({ to, subject }) => `${to}: ${subject}`).sort(), expected.sort());
  return expected.length;
}

async function auditOrderLists({ client, emailsByCustomer, records }: Audit): Promise<number> {
  const ordersByCustomer = Map.groupBy(records.filter(hasOrder), ({ customerId }) => customerId);
  const auditCustomer = async (key: string) => {
    const { items } = await client.queryIndex(order, "byCustomer", { key });
    assert.deepEqual(
      items.map(({ id, value }) => `${id} ${value.status} ${value.cents}`).sort(),
      (ordersByCustomer.get(key) ?? [])
        .map((record) => `${record.orderId} ${record.outcome} ${getPriceCents(record)}`)
        .sort(),
    );
    return items.length;
  };
  return sumBy(await Promise.all(emailsByCustomer.keys().map(auditCustomer)), (count) => count);
}

/** Throws at the first difference, which includes a task or an index update that is still pending. */
export async function auditMarketplace(audit: Audit) {
  return {
    emailCount: auditEmails(audit),
    cents: await auditMoney(audit),
    soldSeatCount: await auditSeats(audit),
    orderCount: await auditOrderLists(audit),
  };
}
