/** Runs inside workerd. It accepts POST /KEY/AMOUNT, or a WebSocket to /KEY with an amount in each message. */
/// <reference types="@cloudflare/workers-types" />
import { DurableObject } from "cloudflare:workers";

export class Volatile extends DurableObject {
  protected count = 0;

  add(amount: number): number {
    return (this.count += amount);
  }

  override fetch(): Response {
    const { 0: client, 1: server } = new WebSocketPair();
    server.accept();
    server.addEventListener("message", ({ data }) => server.send(`${this.add(Number(data))}`));
    return new Response(null, { status: 101, webSocket: client });
  }
}

export class Durable extends Volatile {
  protected override count = this.ctx.storage.kv.get<number>("count") ?? 0;

  /** The output gate holds the reply until the write is on disk. */
  override add(amount: number): number {
    this.ctx.storage.kv.put("count", super.add(amount));
    return this.count;
  }
}

export default {
  async fetch(request, { COUNTERS }) {
    const [, , , key, amount] = request.url.split("/");
    const counter = COUNTERS.getByName(key!);
    if (amount === undefined) return counter.fetch(request);
    return new Response(`${await counter.add(Number(amount))}`);
  },
} satisfies ExportedHandler<{ COUNTERS: DurableObjectNamespace<Volatile> }>;
