import { MAX_CACHE_AGE_MS } from "../../entity/reference.ts";
import { TRANSACTION_TYPE } from "../transaction-target.ts";

const SLOT_COUNT = 2 ** 17;

/**
 * The time of a client's last write to each entity, for read-your-writes on cached queries. Its size is fixed: a hash
 * collision only makes a read bypass the cache.
 */
export class LastWriteTable {
  /** Each slot holds the write time + 1, so that 0 means no write. */
  private slots: Float64Array | undefined;
  /** As a slot. A client does not know a transaction's participants, so it counts as a write to every entity. */
  private transactionSlot = 0;

  recordWrite(type: string, entityHash: number, now: number): void {
    if (type === TRANSACTION_TYPE) this.transactionSlot = now + 1;
    (this.slots ??= new Float64Array(SLOT_COUNT))[entityHash & (SLOT_COUNT - 1)] = now + 1;
  }

  /** Returns the value for `Call.writeAgeMs`: 1 + the milliseconds since the last write, or 0 if there is none. */
  getWriteAgeMs(entityHash: number, now: number): number {
    const slotValue = Math.max(this.transactionSlot, this.slots?.[entityHash & (SLOT_COUNT - 1)] ?? 0);
    return slotValue && now - slotValue < MAX_CACHE_AGE_MS ? 1 + Math.floor(now - (slotValue - 1)) : 0;
  }
}
