import { sumBy } from "../../core/collections/sum.ts";
import type { Runtime } from "../../core/runtime.ts";
import {
  encodeBackfillVisitField,
  encodeEntityRecord,
  encodeIndexRowsField,
  encodePageFields,
} from "../../store/records/entity-record.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { LoadedRecord } from "./loaded-record.ts";

export interface EncoderServices {
  readonly runtime: Runtime;
  /** Returns an id that no node ever returns again. */
  readonly createId: () => string;
  readonly invocationObserver: { recordWrite(entity: EntityIdentity, sizeBytes: number): void };
}

/** Each result has a new write id. It counts towards the entity's cost, with the pages that commit with it. */
export function encodeRecord(
  { runtime, createId, invocationObserver }: EncoderServices,
  entity: EntityIdentity,
  record: LoadedRecord,
  isUnconfirmed: boolean,
): string {
  const { state, dedupTable, pendingWork, pageSet, collections, indexRows, backfillVisit } = record;
  const dedupJson = dedupTable.toJson(runtime.wallNow());
  const fields = {
    writeId: createId(),
    stateVersion: entity.definition.version,
    state,
    spilledUntil: dedupTable.spilledUntil,
    isUnconfirmed,
    purgeCount: record.purgeCount,
    purgePhase: record.purgePhase,
  };
  const otherFields =
    (pendingWork?.toJson() ?? "") +
    encodePageFields(pageSet?.toStored(), dedupTable.generations, collections?.toJson()) +
    (indexRows ? encodeIndexRowsField(indexRows) : "") +
    (backfillVisit ? encodeBackfillVisitField(backfillVisit) : "");
  const value = encodeEntityRecord(entity.idText, fields, dedupJson, otherFields);
  const pageBytes = pageSet ? sumBy(pageSet.unwrittenPages.values(), (page) => page.text.length) : 0;
  invocationObserver.recordWrite(entity, value.length + pageBytes);
  return value;
}

/** Returns a tombstone that stands for an absent record. It is unconfirmed, so a purge marker overrides it. */
export function encodeEmptyRecord({ createId }: EncoderServices, entity: EntityIdentity): string {
  const fields = {
    writeId: createId(),
    stateVersion: entity.definition.version,
    state: undefined,
    spilledUntil: 0,
    isUnconfirmed: true,
  };
  return encodeEntityRecord(entity.idText, fields, "[]");
}
