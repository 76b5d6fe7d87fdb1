import type { ServerResponse } from "node:http";
import { encodedToJson } from "../../core/codec/json.ts";
import type { FeedItem } from "../../rpc/live-queries/feed.ts";
import type { FeedSink } from "../../rpc/live-queries/subscriptions.ts";
import type { MemoryBudget } from "../../transport/memory-budget.ts";
import type { ClientConnection } from "../client-connection.ts";

const RESPONSE_HEADERS = {
  "content-type": "text/event-stream",
  "cache-control": "no-store",
  // By default nginx holds a response until its buffer is full.
  "x-accel-buffering": "no",
};

/** Writes server-sent events. At most 1 value of a live query, or 1 batch of a list's entries, is unsent. */
export class EventStream implements FeedSink {
  private readonly response: ServerResponse;
  private readonly budget: MemoryBudget;
  private readonly connection: ClientConnection;
  private readonly onHeadersSent: () => void;
  private lastWrite = Promise.resolve();

  constructor(
    response: ServerResponse,
    budget: MemoryBudget,
    connection: ClientConnection,
    onHeadersSent: () => void,
  ) {
    this.response = response;
    this.budget = budget;
    this.connection = connection;
    this.onHeadersSent = onHeadersSent;
  }

  open(): void {
    if (this.response.headersSent) return;
    this.response.writeHead(200, RESPONSE_HEADERS).flushHeaders();
    this.onHeadersSent();
  }

  tryWrite({ value, position }: FeedItem): boolean {
    const { response } = this;
    if (!this.budget.canAdmit(value.length)) return false;
    const event = Buffer.from(
      `${position ? `id: ${position.cursor}\n` : ""}data: ${encodedToJson(value)}\n\n`,
    );
    this.open();
    const { promise, resolve } = Promise.withResolvers<void>();
    this.lastWrite = promise.then(this.connection.beginWrite(event.length));
    response.write(event, () => resolve());
    return true;
  }

  waitUntilWritable(): Promise<void> {
    return this.lastWrite;
  }

  writeKeepAlive(): void {
    if (this.response.headersSent && this.response.writableLength === 0) this.response.write(":\n\n");
  }
}
