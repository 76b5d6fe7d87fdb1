import { encodeJson } from "../../core/codec/json-text.ts";
import { listRecords } from "../../store/access/read-record.ts";
import { SingleWriterKey } from "../../store/access/single-writer-key.ts";
import type { Revision, Store } from "../../store/store.ts";
import { type DemandRecord, demandsCodec } from "../codecs/rate-limits.ts";

const DEMAND_PREFIX = "demand/";
/** A server with demand rewrites its record in every round. Expiry counts reads, so a store outage expires nothing. */
const MAX_UNCHANGED_READS = 6;

/** Shares demand between the servers that enforce rate limits, through the store. An idle server writes nothing. */
export class DemandExchange {
  private readonly store: Store;
  private readonly ownKey: SingleWriterKey;
  private observations = new Map<string, { revision: Revision; unchangedReadCount: number }>();

  constructor(store: Store, serverId: string) {
    this.store = store;
    this.ownKey = new SingleWriterKey(store, DEMAND_PREFIX + serverId);
  }

  async publishDemand(record: DemandRecord): Promise<void> {
    const isIdle = Object.values(record).every((demand) => demand.length === 0);
    await this.ownKey.write(isIdle ? undefined : encodeJson(demandsCodec, record));
  }

  /** Returns the other servers' records, and removes expired ones. A server that was only slow publishes again. */
  async readRemoteDemand(): Promise<DemandRecord[]> {
    const results = await listRecords(this.store, DEMAND_PREFIX, demandsCodec);
    const previousObservations = this.observations;
    const records: DemandRecord[] = [];
    this.observations = new Map();
    for (const { key, value, revision } of results) {
      if (key === this.ownKey.key) continue;
      const previous = previousObservations.get(key);
      const unchangedReadCount = previous?.revision === revision ? previous.unchangedReadCount + 1 : 0;
      this.observations.set(key, { revision, unchangedReadCount });
      if (unchangedReadCount >= MAX_UNCHANGED_READS) await this.store.remove(key, revision);
      else if (value) records.push(value);
    }
    return records;
  }
}
