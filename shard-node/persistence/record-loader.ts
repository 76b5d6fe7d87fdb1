import { decodeEntityRecord } from "../../store/records/entity-record.ts";
import { ABSENT, type StoredValue } from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import type { CommitListener, Committer } from "./committer.ts";
import { DurableCommitter, type DurableServices } from "./durable-committer.ts";
import { LoadedRecord } from "./loaded-record.ts";
import { admitMigration, migrateState } from "./migration.ts";
import { VolatileCommitter } from "./volatile-committer.ts";

/** So that taking over many shards at once does not overload the store. */
const MAX_CONCURRENT_READS = 256;
const INITIAL_READ_ESTIMATE_BYTES = 256 * 1024;
const READ_ESTIMATE_DECAY = 0.9;

/** Loads the records of one incarnation, and gives each its durable or volatile `Committer`. */
export class RecordLoader {
  private readonly services: DurableServices & HandlerServices;
  /** A record's size is unknown until it has been read, so this follows the largest of the recent ones. */
  private readEstimateBytes = INITIAL_READ_ESTIMATE_BYTES;
  private loadCount = 0;

  constructor(services: DurableServices & HandlerServices) {
    this.services = services;
  }

  /** Returns no promise for a volatile entity. The read is skipped if `isCancelled` returns true before it starts. */
  readRecord(
    entity: EntityIdentity,
    isCancelled: () => boolean,
  ): Promise<StoredValue | undefined> | undefined {
    if (!entity.definition.durable) return undefined;
    const read = this.readWithinLimits(entity, isCancelled);
    return entity.definition.migrate ? read.finally(() => admitMigration(this.services, entity)) : read;
  }

  /** Decodes and migrates `stored`. Throws `unreadable` if either fails. */
  openRecord(entity: EntityIdentity, stored: StoredValue | undefined, listener: CommitListener): Committer {
    const { services } = this;
    const decoded = stored && decodeEntityRecord(stored.value, `the record of ${entity.label}`);
    const record = new LoadedRecord(
      ++this.loadCount,
      decoded,
      decoded && migrateState(services, entity, decoded),
      entity.definition.flushThresholdBytes,
    );
    return entity.definition.durable
      ? new DurableCommitter(services, entity, record, stored?.revision ?? ABSENT, listener)
      : new VolatileCommitter(services.runtime, record, listener);
  }

  private async readWithinLimits(
    entity: EntityIdentity,
    isCancelled: () => boolean,
  ): Promise<StoredValue | undefined> {
    const { reads } = this.services.memoryBudget;
    const getSizeBytes = () =>
      Math.ceil(Math.max(this.readEstimateBytes, reads.limit / MAX_CONCURRENT_READS));
    let sizeBytes = getSizeBytes();
    if (!reads.tryAcquire(sizeBytes)) sizeBytes = await reads.acquire(getSizeBytes);
    try {
      if (isCancelled()) return undefined;
      const { store, purgeMarkers, transactionFence } = this.services;
      const fencing = transactionFence.fenceEarlierCommits();
      if (fencing) await fencing;
      const stored = await store.get(entity.recordKey);
      this.readEstimateBytes = Math.max(
        READ_ESTIMATE_DECAY * this.readEstimateBytes,
        2 * (stored?.value.length ?? 0),
      );
      return purgeMarkers.applyMarker(entity, stored);
    } finally {
      reads.release(sizeBytes);
    }
  }
}
