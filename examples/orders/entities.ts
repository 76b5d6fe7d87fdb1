import { defineEntity, defineError, type DomainEvent } from "shardling";

const CART_LIFETIME_MS = 30 * 60_000;

export const OrderNotReady = defineError<{ status: string }>("OrderNotReady");
export const OrderAlreadyPlaced = defineError<{ orderId: string }>("OrderAlreadyPlaced");

interface Item {
  product: string;
  cents: number;
  quantity: number;
}

export const order = defineEntity({
  name: "order",
  initial: () => ({ status: "open" as "open" | "placed", lines: 0, confirmedLines: 0 }),
  commands: {
    add(ctx, item: Item) {
      if (ctx.state.status !== "open")
        throw new OrderAlreadyPlaced({ orderId: ctx.id }, `order "${ctx.id}" has been placed`);
      if (![item?.cents, item?.quantity].every((count) => Number.isSafeInteger(count) && count > 0))
        throw new RangeError(
          `an item needs positive integers for cents (${item?.cents}) and quantity (${item?.quantity})`,
        );
      const line = ++ctx.state.lines;
      ctx.send(orderLine, { orderId: ctx.id, line }).set(item, { replyTo: "lineConfirmed" });
      // Scheduling the same name again replaces the timer, which postpones the expiry.
      ctx.schedule("expiry", { method: "expire", afterMs: CART_LIFETIME_MS });
      return line;
    },
    async place(ctx) {
      const { lines, confirmedLines, status } = ctx.state;
      if (status !== "open" || lines === 0 || confirmedLines < lines)
        throw new OrderNotReady(
          { status },
          `order "${ctx.id}" is not ready: status is ${status}, and ${confirmedLines} of ${lines} lines are confirmed`,
        );
      const totals = Array.from({ length: lines }, (_, index) =>
        ctx.call(orderLine, { orderId: ctx.id, line: index + 1 }).total(),
      );
      const cents = (await Promise.all(totals)).reduce((sum, total) => sum + total, 0);
      ctx.state.status = "placed";
      ctx.cancel("expiry");
      ctx.emit({ type: "OrderPlaced", cents });
      return cents;
    },
  },
  internalCommands: {
    /** The order may have expired since the send, and any command that completes would recreate it. */
    lineConfirmed(ctx) {
      if (ctx.exists) ctx.state.confirmedLines++;
      else ctx.delete();
    },
    expire(ctx) {
      for (let line = 1; line <= ctx.state.lines; line++)
        ctx.send(orderLine, { orderId: ctx.id, line }).remove();
      ctx.delete();
    },
  },
  queries: {
    summary: (ctx) => (ctx.exists ? ctx.state : undefined),
  },
});

/** Each line is a separate entity, on the same node as its order. */
export const orderLine = defineEntity({
  name: "orderLine",
  id: ["orderId", "line"],
  shardKey: ["orderId"],
  root: order,
  initial: (): Item => ({ product: "", cents: 0, quantity: 0 }),
  internalCommands: {
    set(ctx, item: Item) {
      ctx.state = item;
    },
    remove: (ctx) => ctx.delete(),
  },
  queries: {
    total: (ctx) => ctx.state.cents * ctx.state.quantity,
  },
});

/** A node calls this for every event. Without this export, a NATS store publishes events to a JetStream stream. */
export function onEvent({ id, entity, event }: DomainEvent): void {
  console.log(JSON.stringify({ id, entity, event }));
}
