/** Drives the marketplace example as its users would, and records what they were told. */
import { DuplicateKeyError } from "shardling";
import type { Client } from "shardling/client";
import { runConcurrently } from "../../../bench/harness/load.ts";
import {
  type Cart,
  checkout,
  customer,
  HoldExpired,
  refund,
  SeatUnavailable,
  venue,
} from "../../../examples/marketplace/entities.ts";
import { CardDeclined } from "../../../examples/marketplace/provider.ts";
import { createArray } from "../../support/create-array.ts";
import type { SeededRandom } from "../../support/seeded-random.ts";

export const VENUE_ID = "arena";
export const SECTIONS = createArray(50, (index) => `S${index}`);
export const SEATS_PER_SECTION = 1000;
const CHECKOUTS_PER_CUSTOMER = 5;
const CONCURRENCY = 200;
/** It outlasts any failover, so every call has a definite outcome. */
export const CALL_OPTIONS = { timeoutMs: 120_000 };

export interface CheckoutRecord extends Cart {
  orderId: string;
  outcome: "paid" | "refunded" | "declined" | "expired" | "seat-unavailable";
}

export const getSeatCents = (seat: string) => 1000 + 37 * Number(/\d+/.exec(seat)![0]);

export async function createVenue(client: Client, holdMs: number): Promise<void> {
  const arena = client.entity(venue, VENUE_ID);
  await arena.setHoldMs(holdMs, CALL_OPTIONS);
  for (const section of SECTIONS)
    await arena.addSection(
      { section, seatCount: SEATS_PER_SECTION, cents: getSeatCents(section) },
      CALL_OPTIONS,
    );
}

/** 2 customers compete for each address. Returns the address of each customer who got one. */
export async function registerCustomers(client: Client, checkoutCount: number): Promise<Map<string, string>> {
  const emailsByCustomer = new Map<string, string>();
  const addressCount = Math.ceil(checkoutCount / CHECKOUTS_PER_CUSTOMER);
  const registerCustomer = async (index: number) => {
    const email = `user${Math.floor(index / 2)}@example.com`;
    try {
      await client.entity(customer, `c${index}`).register(email, CALL_OPTIONS);
      emailsByCustomer.set(`c${index}`, email);
    } catch (error) {
      if (!DuplicateKeyError.is(error)) throw error;
    }
  };
  await runConcurrently(2 * addressCount, registerCustomer, CONCURRENCY);
  return emailsByCustomer;
}

/** 1 in 5 carts wants the front of the first section, so that seats are contended and resold. */
function createCart(random: SeededRandom, customerIds: string[]): Cart {
  const isContended = random.nextBoolean(0.2);
  const section = isContended ? SECTIONS[0] : random.pickItem(SECTIONS);
  const firstNumber = 1 + random.nextInteger(isContended ? 200 : SEATS_PER_SECTION - 4);
  const seats = createArray(1 + random.nextInteger(4), (index) => `${section}-${firstNumber + index}`);
  const card = random.nextBoolean(0.9) ? "valid" : random.pickItem(["declined", "declined", "abandoned"]);
  return { customerId: random.pickItem(customerIds), venueId: VENUE_ID, seats, card };
}

function classifyFailure(error: unknown): CheckoutRecord["outcome"] {
  if (HoldExpired.is(error)) return "expired";
  if (SeatUnavailable.is(error)) return "seat-unavailable";
  if (CardDeclined.is(error)) return "declined";
  throw error;
}

/** Appends to `records` as each checkout ends. 1 in 10 purchases is refunded. */
export async function runCheckouts(
  client: Client,
  random: SeededRandom,
  customerIds: string[],
  checkoutCount: number,
  records: CheckoutRecord[],
): Promise<void> {
  const runCheckout = async (index: number) => {
    const orderId = `o${index}`;
    const cart = createCart(random, customerIds);
    const wantsRefund = random.nextBoolean(0.1);
    const run = await client.startWorkflow(checkout, orderId, cart, CALL_OPTIONS);
    const outcome = await run.getResult().then(() => "paid" as const, classifyFailure);
    const isRefunded = outcome === "paid" && wantsRefund;
    if (isRefunded) await client.runTransaction(refund, { venueId: VENUE_ID, orderId }, CALL_OPTIONS);
    records.push({ ...cart, orderId, outcome: isRefunded ? "refunded" : outcome });
  };
  await runConcurrently(checkoutCount, runCheckout, CONCURRENCY);
}
