import { hash } from "node:crypto";
import { checkName } from "../validation.ts";
import { INITIAL_CURSOR, parseUpdate } from "./cursor.ts";
import { createLiveQuery, type Feed, type FeedItem, type FeedRequest, type UpdateOutcome } from "./feed.ts";
import type { LiveQuery, PollMultiplexer } from "./poll-multiplexer.ts";

/** A longer value is remembered by its digest. */
const MAX_REMEMBERED_LENGTH = 1024;

export interface WatchRequest extends FeedRequest {
  method: string;
  input: unknown;
}

export const getFingerprint = (value: string) =>
  value.length > MAX_REMEMBERED_LENGTH ? hash("sha256", value) : value;

/** The latest result of a query, each time it differs from the last one. */
export class ValueFeed implements Feed {
  private readonly multiplexer: PollMultiplexer;
  private readonly query: LiveQuery;
  private cursor = INITIAL_CURSOR;
  private lastFingerprint: string | undefined;

  constructor(multiplexer: PollMultiplexer, request: WatchRequest) {
    checkName(request.method, "method");
    this.multiplexer = multiplexer;
    this.query = createLiveQuery(request, request.method, request.input);
  }

  fetchUpdate(): Promise<string> {
    return this.multiplexer.waitForUpdate(this.query, this.cursor);
  }

  applyUpdate(update: string, tryWrite: (item: FeedItem) => boolean): UpdateOutcome {
    const { cursor, value } = parseUpdate(update);
    if (value !== undefined) {
      const fingerprint = getFingerprint(value);
      if (fingerprint !== this.lastFingerprint && !tryWrite({ value })) return "refused";
      this.lastFingerprint = fingerprint;
    }
    const isReread = cursor === this.cursor && value !== undefined;
    this.cursor = cursor;
    return isReread ? "unchanged" : "advanced";
  }
}
