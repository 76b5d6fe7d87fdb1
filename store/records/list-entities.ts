/** Lists a type's stored entities from the store, so it activates none and shows only committed data. */
import { decodePageCursor, encodePageCursor } from "../../core/codec/page-cursor.ts";
import { describeValue } from "../../core/describe-value.ts";
import { throwInvalidInput } from "../../core/errors.ts";
import { decodeKeySegment, type ListedEntry, type Store } from "../store.ts";
import { decodeEntityRecord } from "./entity-record.ts";
import type { BackfillVisit } from "./index-row.ts";
import { RECORD_PREFIX } from "./keys.ts";
import { hasIndexUpdateFrom } from "./pending-work.ts";

/** If most records are tombstones, a page ends early, with a cursor, after this many store reads. */
const MAX_READS_PER_PAGE = 20;

type ListedRecord = Pick<ListedEntry, "key" | "value">;

export interface ListedEntity {
  /** Undefined if the record is unreadable and its key has only a hash of the id. */
  idText: string | undefined;
  /** Null if the record is unreadable. */
  stateVersion: number | null;
  recordBytes: number;
  /** Absent until the indexes have the rows that the visit sent. */
  backfillVisit?: BackfillVisit | undefined;
}

/** Returns undefined for a tombstone. An unreadable record is flagged, so that it does not fail the listing. */
function summarizeRecord({ key, value }: ListedRecord, idText: string | undefined): ListedEntity | undefined {
  const recordBytes = Buffer.byteLength(value);
  try {
    const record = decodeEntityRecord(value, key);
    if (record.state === undefined) return undefined;
    const { stateVersion, backfillVisit } = record;
    const isDelivered = backfillVisit && !hasIndexUpdateFrom(record.outbox, backfillVisit.at);
    return {
      idText: record.idText ?? idText,
      stateVersion,
      recordBytes,
      ...(isDelivered && { backfillVisit }),
    };
  } catch {
    return { idText, stateVersion: null, recordBytes };
  }
}

/** A record with a state is listed whether or not it is readable, so it is decoded only if its key lacks the id. */
function identifyRecord(
  record: ListedRecord,
  idText: string | undefined,
): Pick<ListedEntity, "idText"> | undefined {
  return idText !== undefined && record.value.includes("\n") ? { idText } : summarizeRecord(record, idText);
}

function decodeCursor(cursor: unknown, prefix: string): string {
  return (
    decodePageCursor(prefix, cursor) ??
    throwInvalidInput(`cursor ${describeValue(cursor)} is not from a listing of this type`)
  );
}

/** Returns a function that lists at most `limit` entities. The last page has no cursor. */
function defineListing<Entity>(
  toEntity: (record: ListedRecord, idText: string | undefined) => Entity | undefined,
) {
  return async (
    store: Pick<Store, "list">,
    type: string,
    limit: number,
    cursor: unknown,
  ): Promise<{ entities: Entity[]; cursor?: string }> => {
    const prefix = `${RECORD_PREFIX}${type}/`;
    const entities: Entity[] = [];
    let storeCursor = cursor === undefined ? undefined : decodeCursor(cursor, prefix);
    for (let readCount = 0; readCount < MAX_READS_PER_PAGE && entities.length < limit; readCount++) {
      const page = await store.list(prefix, limit - entities.length, storeCursor);
      const damaged = page.damaged?.map(({ key }) => ({ key, value: "" })) ?? [];
      for (const record of [...page.entries, ...damaged]) {
        // A client can compute a cursor that precedes `prefix`, and must not see another type's ids with it.
        if (!record.key.startsWith(prefix)) continue;
        const entity = toEntity(record, decodeKeySegment(record.key.slice(prefix.length)));
        if (entity) entities.push(entity);
      }
      if ((storeCursor = page.cursor) === undefined) return { entities };
    }
    return { entities, cursor: encodePageCursor(prefix, storeCursor!) };
  };
}

export const listStoredEntities = defineListing(summarizeRecord);
/** Lists the same entities as `listStoredEntities`. */
export const listStoredIds = defineListing(identifyRecord);
