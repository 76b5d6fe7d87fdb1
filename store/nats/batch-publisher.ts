/**
 * Publishes independent puts as atomic batches, which the server replicates and syncs as a whole and acknowledges once.
 * One stale condition fails a batch without naming its key, and then each of its puts is published separately.
 */
import { sumBy } from "../../core/collections/sum.ts";
import { Batcher } from "../batcher.ts";
import { createUnknownGroupResult, putIndividually } from "../put-group.ts";
import type { GroupResult, PutGroup, Store } from "../store.ts";
import type { Writer } from "./writer.ts";

/** A batch is closed at this size, and takes groups of at most this size, so it stays below the server's 1,000 messages. */
const MAX_PUT_COUNT = 480;
const MAX_BATCH_BYTES = 1024 * 1024;
/** Fewer puts are as fast or faster as separate messages. */
const MIN_PUT_COUNT = 8;
/** The leader receives a second batch while it replicates the first. More and smaller batches are slower. */
const MIN_OVERLAP_PUT_COUNT = 32;

function sliceGroup({ keys, values, expected }: PutGroup, start: number, end: number): PutGroup {
  return {
    keys: keys.slice(start, end),
    values: values.slice(start, end),
    expected: expected.slice(start, end),
  };
}

function concatResults(results: GroupResult[]): GroupResult {
  return {
    revisions: results.flatMap(({ revisions }) => revisions),
    cause: results.find(({ cause }) => cause !== undefined)?.cause,
  };
}

export class BatchPublisher {
  private readonly store: Pick<Store, "put">;
  private readonly writer: Pick<Writer, "tryPutAll">;
  private readonly handleFailure: (error: unknown) => Promise<unknown>;
  /** A result is undefined if the group's puts have to be published separately. */
  private readonly batcher = new Batcher(
    {
      storeName: "NATS",
      maxCount: MAX_PUT_COUNT,
      maxBytes: MAX_BATCH_BYTES,
      minOverlapCount: MIN_OVERLAP_PUT_COUNT,
    },
    (groups: PutGroup[]) => this.publishGroups(groups),
  );
  private pendingPutCount = 0;

  /** `handleFailure` returns the cause to report for an error. */
  constructor(
    store: Pick<Store, "put">,
    writer: Pick<Writer, "tryPutAll">,
    handleFailure: (error: unknown) => Promise<unknown>,
  ) {
    this.store = store;
    this.writer = writer;
    this.handleFailure = handleFailure;
  }

  async putGroup(group: PutGroup): Promise<GroupResult> {
    const { keys, values } = group;
    if (keys.length > MAX_PUT_COUNT) {
      const parts = [sliceGroup(group, 0, MAX_PUT_COUNT), sliceGroup(group, MAX_PUT_COUNT, keys.length)];
      return concatResults(await Promise.all(parts.map((part) => this.putGroup(part))));
    }
    this.pendingPutCount += keys.length;
    try {
      // Under light load, a put does not wait for the batch in flight.
      if (this.pendingPutCount < MIN_PUT_COUNT) return await putIndividually(this.store, group);
      const sizeBytes = sumBy(values, (value) => value.length);
      return (
        (await this.batcher.enqueue(group, sizeBytes, keys.length)) ??
        (await putIndividually(this.store, group))
      );
    } catch (error) {
      return createUnknownGroupResult(group, await this.handleFailure(error));
    } finally {
      this.pendingPutCount -= keys.length;
    }
  }

  private async publishGroups(groups: PutGroup[]): Promise<(GroupResult | undefined)[]> {
    const putCount = sumBy(groups, ({ keys }) => keys.length);
    if (putCount < MIN_PUT_COUNT)
      return Promise.all(groups.map((group) => putIndividually(this.store, group)));
    const revisions = await this.writer.tryPutAll(groups);
    let start = 0;
    return groups.map(
      ({ keys }) => revisions && { revisions: revisions.slice(start, (start += keys.length)) },
    );
  }
}
