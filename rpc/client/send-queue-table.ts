import { hashFnv1a } from "../../core/fnv1a.ts";
import type { CallTarget } from "../calls.ts";
import { SendQueue, type SendQueueEntry } from "./send-queue.ts";

const INITIAL_BUCKET_COUNT = 16;

/**
 * A client's send queues by entity, in a chained hash table. Most queues exist for 1 call. A `Map` needs a key string
 * for each, and under this churn it keeps replacing its backing table, which retains settled calls until a major
 * garbage collection. On Node.js 26 a `Map` costs about 2 µs more CPU time per call.
 */
export class SendQueueTable<Entry extends SendQueueEntry<Entry>> {
  size = 0;
  private readonly hashSeed: number;
  private buckets = createBuckets<Entry>(INITIAL_BUCKET_COUNT);

  /** `hashSeed` must be random, because entity ids are untrusted input. */
  constructor(hashSeed: number) {
    this.hashSeed = hashSeed;
  }

  getOrCreate(target: CallTarget): SendQueue<Entry> {
    const { type, id, composite } = target;
    const fnvHash = hashFnv1a(id, hashFnv1a(type, this.hashSeed));
    const hash = fnvHash ^ (fnvHash >>> 15);
    for (let queue = this.buckets[this.getBucketIndex(hash)]; queue; queue = queue.nextInBucket) {
      const other = queue.target;
      if (queue.hash === hash && other.id === id && other.type === type && other.composite === composite)
        return queue;
    }
    if (++this.size > this.buckets.length) this.grow();
    return this.insert(new SendQueue(target, hash));
  }

  remove(queue: SendQueue<Entry>): void {
    const bucketIndex = this.getBucketIndex(queue.hash);
    let previous = this.buckets[bucketIndex]!;
    if (previous === queue) {
      this.buckets[bucketIndex] = queue.nextInBucket;
    } else {
      while (previous.nextInBucket !== queue) previous = previous.nextInBucket!;
      previous.nextInBucket = queue.nextInBucket;
    }
    queue.nextInBucket = undefined;
    this.size--;
  }

  toArray(): SendQueue<Entry>[] {
    const queues: SendQueue<Entry>[] = [];
    for (const head of this.buckets)
      for (let queue = head; queue; queue = queue.nextInBucket) queues.push(queue);
    return queues;
  }

  private getBucketIndex(hash: number): number {
    return hash & (this.buckets.length - 1);
  }

  private insert(queue: SendQueue<Entry>): SendQueue<Entry> {
    const bucketIndex = this.getBucketIndex(queue.hash);
    queue.nextInBucket = this.buckets[bucketIndex];
    return (this.buckets[bucketIndex] = queue);
  }

  private grow(): void {
    const queues = this.toArray();
    this.buckets = createBuckets(4 * this.buckets.length);
    for (const queue of queues) this.insert(queue);
  }
}

function createBuckets<Entry extends SendQueueEntry<Entry>>(length: number) {
  return Array.from<SendQueue<Entry> | undefined>({ length });
}
