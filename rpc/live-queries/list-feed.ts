/**
 * Every entry of a list, once and in order. The position is held only here, so a move or a dead node loses nothing.
 *
 * A subscriber that is behind reads batches by plain queries. One that has caught up follows a live query on the list's
 * last entries, which all subscribers share. That result may be older than its last read, so only a read can fail it.
 */
import { describeValue } from "../../core/describe-value.ts";
import { ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { formatEntityLabel } from "../../core/ids.ts";
import { quote } from "../../core/text.ts";
import { INITIAL_CURSOR, parseUpdate } from "./cursor.ts";
import { createLiveQuery, type Feed, type FeedItem, type FeedRequest, type UpdateOutcome } from "./feed.ts";
import { type BatchRequest, type ListBatch, parseBatch, SUBSCRIBE_METHOD } from "./list-batch.ts";
import type { LiveQuery, PollMultiplexer } from "./poll-multiplexer.ts";

/** An entry's cursor is "EPOCH:INDEX". */
const ENTRY_CURSOR_PATTERN = /^([\w-]{1,64}):(\d{1,15})$/;

export interface SubscribeRequest extends FeedRequest {
  list: string;
  start: unknown;
  after: unknown;
}

function parsePosition({ start, after }: SubscribeRequest): { epoch: string; nextIndex: number | null } {
  if (start !== undefined && !(Number.isSafeInteger(start) && (start as number) >= 0))
    throwInvalidInput(`start must be an integer of at least 0; got ${describeValue(start)}`);
  if (after === undefined) return { epoch: "", nextIndex: (start as number | undefined) ?? null };
  const match = typeof after === "string" && ENTRY_CURSOR_PATTERN.exec(after);
  if (!match) throwInvalidInput(`${describeValue(after)} is not the cursor of a list's entry`);
  return { epoch: match[1]!, nextIndex: Number(match[2]) + 1 };
}

export class ListFeed implements Feed {
  private readonly multiplexer: PollMultiplexer;
  private readonly listName: string;
  private readonly tailQuery: LiveQuery;
  private tailCursor = INITIAL_CURSOR;
  private isBehind = true;
  /** Empty until it has seen the list with an entry. */
  private epoch: string;
  /** Null until the first read, if it starts at the list's `firstIndex`. */
  private nextIndex: number | null;

  constructor(multiplexer: PollMultiplexer, request: SubscribeRequest) {
    const { list } = request;
    if (typeof list !== "string") throwInvalidInput(`listName must be a string; got ${describeValue(list)}`);
    this.multiplexer = multiplexer;
    this.listName = list;
    this.tailQuery = createLiveQuery(request, SUBSCRIBE_METHOD, { list } satisfies BatchRequest);
    ({ epoch: this.epoch, nextIndex: this.nextIndex } = parsePosition(request));
  }

  fetchUpdate(): Promise<string> {
    if (!this.isBehind) return this.multiplexer.waitForUpdate(this.tailQuery, this.tailCursor);
    const input = JSON.stringify({ list: this.listName, start: this.nextIndex } satisfies BatchRequest);
    return this.multiplexer.runQuery({ ...this.tailQuery, input });
  }

  applyUpdate(update: string, tryWrite: (item: FeedItem) => boolean): UpdateOutcome {
    if (this.isBehind) {
      const batch = parseBatch(update);
      this.nextIndex ??= batch.firstIndex;
      const reason = this.findDiscontinuity(batch);
      if (reason) throw this.createRangeError(reason);
      return this.writeEntries(batch, tryWrite) ? "advanced" : "refused";
    }
    const { cursor, value } = parseUpdate(update);
    const isReread = cursor === this.tailCursor && value !== undefined;
    this.tailCursor = cursor;
    if (value !== undefined) {
      const tail = parseBatch(value);
      this.epoch ||= tail.epoch;
      if (tail.start > this.nextIndex! || this.findDiscontinuity(tail)) this.isBehind = true;
      else if (!this.writeEntries(tail, tryWrite)) return "refused";
    }
    return isReread ? "unchanged" : "advanced";
  }

  private findDiscontinuity({ epoch, firstIndex, length }: ListBatch): string | undefined {
    if (this.epoch !== "" && epoch !== this.epoch)
      return "the list has been deleted, so its indexes restart at 0";
    if (this.nextIndex! < firstIndex) return `the entries below ${firstIndex} have been trimmed`;
    return this.nextIndex! > length ? `the list's length is ${length}` : undefined;
  }

  /** Returns false if `tryWrite` refuses one. */
  private writeEntries(batch: ListBatch, tryWrite: (item: FeedItem) => boolean): boolean {
    const { epoch, start, length, values } = batch;
    let index = this.nextIndex!;
    for (; index < start + values.length; index++)
      if (!tryWrite({ value: values[index - start]!, position: { index, cursor: `${epoch}:${index}` } }))
        break;
    this.epoch = epoch;
    this.nextIndex = index;
    this.isBehind = index < length;
    return index >= start + values.length;
  }

  private createRangeError(reason: string): ShardlingError {
    const label = formatEntityLabel(this.tailQuery.type, this.tailQuery);
    return new ShardlingError(
      "out_of_range",
      `cannot read list ${quote(this.listName)} of ${label} from index ${this.nextIndex}: ${reason}`,
    );
  }
}
