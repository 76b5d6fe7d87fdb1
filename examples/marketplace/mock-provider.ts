/** A slow and flaky payment and e-mail provider. Like a real one, it recognizes a repeated request only by its key. */
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { ProviderRequests } from "./provider.ts";

/** So that no backoff grows long. */
const MAX_FAILURES_PER_KEY = 3;

export interface MockProviderOptions {
  /** The upper bound of each request's latency, and of each webhook's delay. */
  maxDelayMs: number;
  /** The share of requests that fail. Half of them have had their effect. */
  failureRate: number;
  /** It is called until it resolves. The card "declined" is declined, and the card "abandoned" gets no webhook. */
  sendWebhook: (orderId: string, outcome: "succeeded" | "declined") => Promise<unknown>;
}

export class MockProvider {
  readonly emails: ProviderRequests["sendEmail"][] = [];
  requestCount = 0;
  /** Of requests whose key had already had its effect. */
  duplicateCount = 0;
  private readonly options: MockProviderOptions;
  private readonly idempotencyKeys = new Set<string>();
  private readonly requestCountsByKey = new Map<string, number>();
  private readonly centsByOrder = new Map<string, number>();
  private readonly cancelledOrders = new Set<string>();

  constructor(options: MockProviderOptions) {
    this.options = options;
  }

  /** Returns what the order's card has paid, after refunds. */
  getNetCents(orderId: string): number {
    return this.cancelledOrders.has(orderId) ? 0 : (this.centsByOrder.get(orderId) ?? 0);
  }

  /** Resolves to an HTTP status. */
  async handleRequest(operation: string, body: any, idempotencyKey: string): Promise<number> {
    const keyRequestCount = (this.requestCountsByKey.get(idempotencyKey) ?? 0) + 1;
    this.requestCountsByKey.set(idempotencyKey, keyRequestCount);
    const failureRate = keyRequestCount > MAX_FAILURES_PER_KEY ? 0 : this.options.failureRate;
    const draw = Math.random();
    this.requestCount++;
    if (draw >= failureRate / 2) {
      if (this.idempotencyKeys.has(idempotencyKey)) this.duplicateCount++;
      else this.applyRequest(operation, body);
      this.idempotencyKeys.add(idempotencyKey);
    }
    await this.sleepRandomly();
    return draw < failureRate ? 503 : 204;
  }

  /** Listens on a free loopback port. */
  async listen(): Promise<Server> {
    const server = createServer((request, response) => {
      json(request)
        .then((body) =>
          this.handleRequest(request.url!.slice(1), body, String(request.headers["idempotency-key"])),
        )
        .then(
          (status) => response.writeHead(status).end(),
          () => response.writeHead(400).end(),
        );
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    return server;
  }

  private applyRequest(operation: string, body: any): void {
    const addCents = (cents: number) =>
      this.centsByOrder.set(body.orderId, (this.centsByOrder.get(body.orderId) ?? 0) + cents);
    if (operation === "sendEmail") this.emails.push(body);
    if (operation === "cancel") this.cancelledOrders.add(body.orderId);
    if (operation === "refund") addCents(-body.cents);
    if (operation !== "charge") return;
    if (body.card !== "declined") addCents(body.cents);
    if (body.card !== "abandoned") void this.deliverWebhook(body);
  }

  private async deliverWebhook({ orderId, card }: ProviderRequests["charge"]): Promise<void> {
    await this.sleepRandomly();
    const outcome = card === "declined" ? "declined" : "succeeded";
    const trySend = () =>
      this.options.sendWebhook(orderId, outcome).then(
        () => true,
        () => false,
      );
    while (!(await trySend())) await sleep(1000, undefined, { ref: false });
  }

  private async sleepRandomly(): Promise<void> {
    if (this.options.maxDelayMs > 0) await sleep(Math.random() * this.options.maxDelayMs);
  }
}
