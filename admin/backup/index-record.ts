import { getEntityKeyHash, type TypeCatalog } from "../../placement/type-catalog.ts";
import { decodeEntityRecord, getRecordWakeupRequirement } from "../../store/records/entity-record.ts";
import {
  encodeIndexEntry,
  getIndexKey,
  NO_WAKEUP_REQUIREMENT,
  satisfiesRequirement,
} from "../../store/records/pending-work-index.ts";
import { decodeKeySegment } from "../../store/store.ts";
import type { BackupRecord } from "./file-format.ts";

/** Returns the entity's pending-work index entry, if it needs one. Throws for an unreadable record or an unknown type. */
export function createIndexRecord([key, value]: BackupRecord, types: TypeCatalog): BackupRecord | undefined {
  const record = decodeEntityRecord(value, "its record");
  const requirement = getRecordWakeupRequirement(record);
  if (satisfiesRequirement(NO_WAKEUP_REQUIREMENT, requirement)) return undefined;
  const [, type, idSegment] = key.split("/") as [string, string, string];
  const idText = record.idText ?? decodeKeySegment(idSegment)!;
  const entry = { type, idText, keyHash: getEntityKeyHash(types, type, idText), ...requirement };
  return [getIndexKey(entry), encodeIndexEntry(entry)];
}
