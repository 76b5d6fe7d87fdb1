/** A ticket marketplace. A checkout holds seats, charges a card, waits for the provider's webhook, and buys the seats. */
import {
  defineEntity,
  defineError,
  defineSortedMap,
  defineTask,
  defineTransaction,
  defineWorkflow,
} from "shardling";
import { z } from "zod";
import { CardDeclined, provider } from "./provider.ts";

export const SeatUnavailable = defineError("SeatUnavailable", z.object({ seat: z.string() }));
export const HoldExpired = defineError("HoldExpired");
export const NotRefundable = defineError("NotRefundable");
export const UnknownCustomer = defineError("UnknownCustomer");

/** A hold expires by comparison with the clock, so 50,000 seats need no timer. `heldUntil` is absent once it is sold. */
export type Seat = { cents: number; orderId?: string; heldUntil?: number };
type Selection = { orderId: string; seats: string[] };

export const venue = defineEntity({
  name: "venue",
  initial: () => ({ holdMs: 10 * 60_000 }),
  collections: { seats: defineSortedMap<Seat>() },
  commands: {
    setHoldMs: { input: z.int().positive(), run: (ctx, holdMs) => void (ctx.state.holdMs = holdMs) },
    addSection: {
      input: z.object({
        section: z.string(),
        seatCount: z.int().min(1).max(1000),
        cents: z.int().positive(),
      }),
      async run({ collections: { seats } }, { section, seatCount, cents }) {
        for (let number = 1; number <= seatCount; number++)
          if (!(await seats.has(`${section}-${number}`))) await seats.set(`${section}-${number}`, { cents });
      },
    },
  },
  internalCommands: {
    async hold(ctx, { orderId, seats }: Selection) {
      const hold = { cents: 0, heldUntil: ctx.now + ctx.state.holdMs };
      for (const name of seats) {
        const seat = await ctx.collections.seats.get(name);
        if (!seat || (seat.orderId && (seat.heldUntil ?? Infinity) > ctx.now))
          throw new SeatUnavailable({ seat: name });
        await ctx.collections.seats.set(name, { cents: seat.cents, orderId, heldUntil: hold.heldUntil });
        hold.cents += seat.cents;
      }
      return hold;
    },
    async sell(ctx, { orderId, seats }: Selection) {
      for (const name of seats) {
        const seat = await ctx.collections.seats.get(name);
        if (seat?.orderId !== orderId) throw new SeatUnavailable({ seat: name });
        await ctx.collections.seats.set(name, { cents: seat.cents, orderId });
      }
    },
    async release(ctx, { orderId, seats }: Selection) {
      for (const name of seats) {
        const seat = await ctx.collections.seats.get(name);
        if (seat?.orderId === orderId) await ctx.collections.seats.set(name, { cents: seat.cents });
      }
    },
  },
  queries: {
    getSection: (ctx, section: string) => ctx.collections.seats.getRange({ prefix: `${section}-` }),
  },
});

/** What the marketplace owes a venue. It has the venue's id. */
export const payout = defineEntity({
  name: "payout",
  initial: () => ({ cents: 0 }),
  internalCommands: { add: (ctx, cents: number) => void (ctx.state.cents += cents) },
  queries: { getCents: (ctx) => ctx.state.cents },
});

export const sendEmail = defineTask({
  name: "sendEmail",
  run: (ctx, email: { to: string; subject: string }) => ctx.use(provider).sendEmail(email, ctx),
});

export const refundPayment = defineTask({
  name: "refundPayment",
  retry: { maxAttempts: Infinity },
  run: (ctx, payment: { orderId: string; cents: number }) => ctx.use(provider).refund(payment, ctx),
});

export const customer = defineEntity({
  name: "customer",
  initial: () => ({ email: undefined as string | undefined }),
  indexes: { byEmail: { key: (state) => state.email?.toLowerCase(), unique: true } },
  commands: {
    register: {
      input: z.email(),
      run(ctx, email) {
        ctx.state.email = email;
        ctx.enqueueTask(sendEmail, { to: email, subject: "Welcome" });
      },
    },
  },
  queries: {
    getEmail(ctx) {
      if (ctx.state.email === undefined) throw new UnknownCustomer();
      return ctx.state.email;
    },
  },
});

const cartSchema = z.object({
  customerId: z.string(),
  venueId: z.string(),
  seats: z.array(z.string()).min(1).max(10),
  card: z.string(),
});
export type Cart = z.infer<typeof cartSchema>;
type Purchase = Omit<Cart, "card"> & { orderId: string; email: string; cents: number };
type Order = Purchase & { status: "paid" | "refunding" | "refunded"; paidAt: number };

export const order = defineEntity({
  name: "order",
  initial: () => ({}) as Order,
  indexes: {
    byCustomer: {
      key: (state) => state.customerId,
      sort: (state) => state.paidAt,
      select: ({ status, seats, cents }) => ({ status, seats, cents }),
    },
  },
  internalCommands: {
    create(ctx, purchase: Purchase) {
      ctx.state = { ...purchase, status: "paid", paidAt: ctx.now };
      ctx.enqueueTask(sendEmail, { to: purchase.email, subject: `Receipt for ${ctx.id}` });
    },
    startRefund(ctx, venueId: string) {
      if (ctx.state.status !== "paid" || ctx.state.venueId !== venueId) throw new NotRefundable();
      ctx.state.status = "refunding";
      ctx.enqueueTask(
        refundPayment,
        { orderId: ctx.id, cents: ctx.state.cents },
        { replyTo: "markRefunded" },
      );
      return ctx.state;
    },
    markRefunded(ctx) {
      ctx.state.status = "refunded";
      ctx.enqueueTask(sendEmail, { to: ctx.state.email, subject: `Refund of ${ctx.id}` });
    },
  },
});

export const purchase = defineTransaction({
  name: "purchase",
  entities: ({ venueId, orderId }: Purchase, entity) => ({
    venue: entity(venue, venueId),
    payout: entity(payout, venueId),
    order: entity(order, orderId),
  }),
  async run(entities, input) {
    await entities.venue.sell(input);
    await entities.payout.add(input.cents);
    await entities.order.create(input);
  },
});

export const refund = defineTransaction({
  name: "refund",
  input: z.object({ venueId: z.string(), orderId: z.string() }),
  entities: ({ venueId, orderId }, entity) => ({
    venue: entity(venue, venueId),
    payout: entity(payout, venueId),
    order: entity(order, orderId),
  }),
  async run(entities, { venueId, orderId }) {
    const { seats, cents } = await entities.order.startRefund(venueId);
    await entities.venue.release({ orderId, seats });
    await entities.payout.add(-cents);
  },
});

/** The run's id becomes the order's id. The provider's webhook is the signal `payment`. */
export const checkout = defineWorkflow({
  name: "checkout",
  input: cartSchema,
  signals: { payment: z.enum(["succeeded", "declined"]) },
  async run(ctx, { customerId, venueId, seats, card }) {
    const orderId = ctx.id;
    const email = await ctx.callEntity("find-customer", customer, customerId).getEmail();
    const { cents, heldUntil } = await ctx.callEntity("hold", venue, venueId).hold({ orderId, seats });
    ctx.addCompensation("hold", () => ctx.callEntity("release", venue, venueId).release({ orderId, seats }));

    // It is added first, since a charge whose reply is lost may have succeeded.
    ctx.addCompensation("charge", () =>
      ctx.runStep("cancel-charge", (step) => step.use(provider).cancel({ orderId }, step)),
    );
    await ctx.runStep("charge", (step) => step.use(provider).charge({ orderId, card, cents }, step));
    const payment = await Promise.race([
      ctx.waitForSignal("payment"),
      ctx.sleep("hold-expiry", Math.max(0, heldUntil - ctx.now)),
    ]);
    if (payment === undefined) throw new HoldExpired();
    if (payment === "declined") throw new CardDeclined();

    await ctx.runTransaction("purchase", purchase, { orderId, customerId, venueId, seats, email, cents });
    return cents;
  },
});
