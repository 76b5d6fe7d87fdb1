import { findPageFaults, type PageFaults } from "../../../admin/backup/verify-pages.ts";
import { decodeTable, TABLE_KEY } from "../../../cluster/shard-table-record.ts";
import { decodeValue } from "../../../core/codec/value-codec.ts";
import type { ShardTable } from "../../../placement/shard-table.ts";
import {
  decodeEntityRecord,
  type EntityRecord,
  isUnconfirmed,
} from "../../../store/records/entity-record.ts";
import {
  CHILD_PREFIX,
  getEntityPath,
  PENDING_WORK_INDEX_PREFIX,
  RECORD_PREFIX,
} from "../../../store/records/keys.ts";
import { getPageOwnerPath } from "../../../store/records/page.ts";
import { decodePurgeMarker, getPurgeMarkerKey } from "../../../store/records/purge-marker.ts";
import { decodeKeySegment, type StoredValue } from "../../../store/store.ts";
import type { MemoryDatabase } from "../../../testing/memory-store.ts";

export type DecodedEntity<State> = Omit<EntityRecord, "state"> & { state: State | undefined };

/** Reads the database directly. Unlike a query, that takes no virtual time and activates no entity. */
export class StoredRecords {
  private readonly database: MemoryDatabase;

  constructor(database: MemoryDatabase) {
    this.database = database;
  }

  readTable(): ShardTable {
    return decodeTable(this.database.read(TABLE_KEY)!.value);
  }

  readRawEntity(type: string, id: string): StoredValue | undefined {
    return this.database.read(RECORD_PREFIX + getEntityPath(type, id));
  }

  /** The record must exist. Its state remains encoded. */
  readEntity(type: string, id: string): EntityRecord {
    return decodeEntityRecord(this.readRawEntity(type, id)!.value, id);
  }

  /** Returns every record of `type` with its state decoded, by the id segment of its key. */
  readEntities<State>(type: string): Map<string, DecodedEntity<State>> {
    const prefix = `${RECORD_PREFIX}${type}/`;
    return new Map(
      this.database.list(prefix, Infinity).entries.map(({ key, value }) => {
        const record = decodeEntityRecord(value, key);
        return [key.slice(prefix.length), { ...record, state: decodeValue(record.state ?? "") as State }];
      }),
    );
  }

  /** Whether the record is a delayed write that committed after a purge. It is never loaded, so its work never runs. */
  isOverriddenByPurge(recordKey: string): boolean {
    const { value } = this.database.read(recordKey)!;
    if (!isUnconfirmed(value)) return false;
    const { idText, purgeCount = 0 } = decodeEntityRecord(value, recordKey);
    const [, type, idSegment] = recordKey.split("/") as [string, string, string];
    const marker = this.database.read(getPurgeMarkerKey(type, idText ?? decodeKeySegment(idSegment)!));
    return marker !== undefined && decodePurgeMarker(marker.value).purgeCount > purgeCount;
  }

  listKeys(prefix: string): string[] {
    return this.database.list(prefix, Infinity).entries.map(({ key }) => key);
  }

  /** Runs the page check of `shardling verify`. */
  async auditPages(): Promise<PageFaults> {
    const store = { get: async (key: string) => this.database.read(key) };
    const pageKeysByPath = Map.groupBy(this.listKeys(CHILD_PREFIX), getPageOwnerPath);
    const paths = new Set([
      ...pageKeysByPath.keys(),
      ...this.listKeys(RECORD_PREFIX).map((key) => key.slice(RECORD_PREFIX.length)),
    ]);
    const faults = await Promise.all(
      [...paths].map((path) => findPageFaults(store, path, pageKeysByPath.get(path) ?? [])),
    );
    return {
      missingKeys: faults.flatMap(({ missingKeys }) => missingKeys),
      leakedKeys: faults.flatMap(({ leakedKeys }) => leakedKeys),
    };
  }

  listPendingWorkIndex(): string[] {
    return this.listKeys(PENDING_WORK_INDEX_PREFIX);
  }
}
