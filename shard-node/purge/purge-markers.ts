/**
 * A purge removes the entity's record, whose key contains the id. Compare-and-set then no longer fences off a former
 * owner's delayed write that expects no record. The purge marker does: such a write is flagged as unconfirmed, as
 * is any that follows it without a valid lease. It has a lower `purgeCount` than the marker, so the next load discards it and purges again.
 *
 * A type that has never had a purge needs no marker reads. A node learns that with 1 read per shard table version:
 * an earlier owner flags the type before it confirms its ownership and writes a marker.
 */
import { isUnreadableError } from "../../core/errors.ts";
import { decodeEntityRecord, encodeEntityRecord, isUnconfirmed } from "../../store/records/entity-record.ts";
import {
  decodePurgeMarker,
  encodePurgeMarker,
  getPurgedTypeKey,
  getPurgeMarkerKey,
  type PurgeMarker,
} from "../../store/records/purge-marker.ts";
import { ABSENT, type Store, type StoredValue } from "../../store/store.ts";
import { assertNotUnknown } from "../../store/write-result.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { assertAccepted, type OwnershipCheck } from "./owner-writes.ts";

export class PurgeMarkers {
  private readonly store: Store;
  private readonly getTableVersion: () => number;
  private readonly purgedTypes = new Set<string>();
  /** The latest read of each type's flag. `pending` is undefined once it has completed. */
  private readonly flagReads = new Map<
    string,
    { tableVersion: number; pending?: Promise<void> | undefined }
  >();

  constructor(store: Store, getTableVersion: () => number) {
    this.store = store;
    this.getTableVersion = getTableVersion;
  }

  /** Returns the record to load, given that the record's key has just been read as `stored`. */
  applyMarker(
    entity: EntityIdentity,
    stored: StoredValue | undefined,
  ): Promise<StoredValue | undefined> | StoredValue | undefined {
    if (stored && !isUnconfirmed(stored.value)) return stored;
    const type = entity.definition.name;
    if (this.purgedTypes.has(type)) return this.readAndApplyMarker(entity, stored);
    const flagRead = this.readTypeFlag(type);
    return flagRead?.then(() => this.applyMarker(entity, stored)) ?? stored;
  }

  /** Call it after a record with this `purgeCount` has been committed, and before that record is removed. */
  async writeMarker(
    { definition: { name: type }, idText }: EntityIdentity,
    marker: PurgeMarker,
    checkOwnership: OwnershipCheck,
  ): Promise<void> {
    if (!this.purgedTypes.has(type))
      assertNotUnknown(await this.store.put(getPurgedTypeKey(type), "{}", ABSENT));
    this.purgedTypes.add(type);
    const key = getPurgeMarkerKey(type, idText);
    const stored = await this.store.get(key);
    await checkOwnership();
    if (stored && decodePurgeMarker(stored.value).purgeCount >= marker.purgeCount) return;
    assertAccepted(await this.store.put(key, encodePurgeMarker(marker), stored?.revision ?? ABSENT), key);
  }

  /**
   * For a former owner, whose write was in flight when it lost the entity. If a purge has overtaken it, nobody
   * else would remove it before the entity's next activation. The node may be stopping, so a failure is ignored.
   */
  async removeLateWrite(
    entity: EntityIdentity,
    purgeCount: number,
    { key, value }: { key: string; value: string },
  ): Promise<void> {
    const removeWrite = async () => {
      if (((await this.readMarker(entity))?.purgeCount ?? 0) <= purgeCount) return;
      const stored = await this.store.get(key);
      if (stored?.value === value) await this.store.remove(key, stored.revision);
    };
    await removeWrite().catch(() => {});
  }

  /** Returns undefined if the flag has been read since the table last changed. */
  private readTypeFlag(type: string): Promise<void> | undefined {
    const tableVersion = this.getTableVersion();
    let read = this.flagReads.get(type);
    if (read?.tableVersion === tableVersion) return read.pending;
    this.flagReads.set(type, (read = { tableVersion }));
    return (read.pending = this.store.get(getPurgedTypeKey(type)).then(
      (flag) => {
        if (flag) this.purgedTypes.add(type);
        read.pending = undefined;
      },
      (error: unknown) => {
        // A damaged flag exists.
        if (isUnreadableError(error)) return void this.purgedTypes.add(type);
        this.flagReads.delete(type);
        throw error;
      },
    ));
  }

  private async readMarker({ definition, idText }: EntityIdentity): Promise<PurgeMarker | undefined> {
    const stored = await this.store.get(getPurgeMarkerKey(definition.name, idText));
    return stored && decodePurgeMarker(stored.value);
  }

  private async readAndApplyMarker(
    entity: EntityIdentity,
    stored: StoredValue | undefined,
  ): Promise<StoredValue | undefined> {
    const marker = await this.readMarker(entity);
    if (!marker) return stored;
    const record = stored && decodeEntityRecord(stored.value, `the record of ${entity.label}`);
    if (record && (record.purgeCount ?? 0) >= marker.purgeCount) return stored;
    const fields = {
      ...marker,
      writeId: "",
      stateVersion: entity.definition.version,
      state: undefined,
      purgePhase: stored ? ("erasing" as const) : ("done" as const),
    };
    return { value: encodeEntityRecord(entity.idText, fields, "[]"), revision: stored?.revision ?? ABSENT };
  }
}
