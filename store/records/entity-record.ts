/**
 * An entity as it is stored: one line of JSON, then a newline and the encoded state. A tombstone has only the line.
 * docs/stored-format.md describes the fields.
 */
import * as codec from "../../core/codec/codec.ts";
import { encodeJson } from "../../core/codec/json-text.ts";
import { decodeValue } from "../../core/codec/value-codec.ts";
import { quote } from "../../core/text.ts";
import {
  collectionCodec,
  needsPageCollection,
  pageSetCodec,
  type StoredCollection,
  type StoredPageSet,
} from "./collection-record.ts";
import { requireImmediateWakeup, type WakeupRequirement } from "./pending-work-index.ts";
import { getWakeupRequirement, type StoredPendingWork } from "./pending-work.ts";
import { decodeDedupEntry, type DedupEntry } from "./dedup-entry.ts";
import { type DedupGeneration, generationsCodec, requireExpiryWakeup } from "./dedup-pages.ts";
import { decodePendingItems } from "./pending-work-codec.ts";
import { encodeKeySegment, decodeKeySegment } from "../store.ts";
import { decodeOrThrowUnreadable } from "../unreadable-error.ts";
import {
  type BackfillVisit,
  backfillVisitCodec,
  encodeIndexRow,
  type IndexRow,
  indexRowCodec,
} from "./index-row.ts";

/** See shard-node/purge/extension.ts. No record in the store has the phase "done". */
export type PurgePhase = "erasing" | "draining" | "done";

interface PurgeFields {
  /** The write expected no record, or its node had no valid lease. So it may have committed after a purge. */
  isUnconfirmed?: boolean | undefined;
  /** How many purges of the entity have erased their data. */
  purgeCount?: number | undefined;
  purgePhase?: PurgePhase | undefined;
}

const UNCONFIRMED_PREFIX = '{"unconfirmed":true,';

export const isUnconfirmed = (text: string) => text.startsWith(UNCONFIRMED_PREFIX);

export interface EntityRecord extends StoredPendingWork, PurgeFields {
  /** Tells a writer whose answer was lost whether this is its write. */
  writeId: string;
  stateVersion: number;
  /** Undefined when the entity does not exist. */
  state: string | undefined;
  dedupEntries: DedupEntry[];
  /** Until this wall time, ledger entries may also be found beside the record. */
  spilledUntil: number;
  /** Only where the key does not tell it. */
  idText?: string | undefined;
  pageSet?: StoredPageSet | undefined;
  /** Newest first. */
  dedupGenerations?: readonly DedupGeneration[] | undefined;
  collections?: readonly StoredCollection[] | undefined;
  indexRows?: readonly IndexRow[] | undefined;
  backfillVisit?: BackfillVisit | undefined;
}

interface Header
  extends
    PurgeFields,
    Pick<EntityRecord, "pageSet" | "dedupGenerations" | "collections" | "indexRows" | "backfillVisit"> {
  writeId: string;
  stateVersion: number;
  dedupEntries: unknown[];
  epoch?: string | undefined;
  lastSequence?: number | undefined;
  replyKey?: string | undefined;
  purgedSequence?: number | undefined;
  pendingItems?: unknown[] | undefined;
  spilledUntil?: number | undefined;
  idText?: string | undefined;
}

/** Each has its own decoder. */
const undecodedItems = codec.array<unknown>({
  encode: (item) => item,
  decode: (json) => json,
}) as codec.Codec<unknown[]>;

const indexRowsCodec: codec.Codec<readonly IndexRow[]> = codec.array(indexRowCodec);

const HEADER_FIELDS: codec.Fields<Header> = {
  writeId: ["write", codec.string],
  stateVersion: ["version", codec.number],
  dedupEntries: ["dedup", undecodedItems],
  epoch: ["epoch", codec.optional(codec.string)],
  lastSequence: ["lastSequence", codec.optional(codec.number)],
  replyKey: ["replyKey", codec.optional(codec.string)],
  purgedSequence: ["purgedSequence", codec.optional(codec.number)],
  pendingItems: ["pending", codec.optional(undecodedItems)],
  spilledUntil: ["spilledUntil", codec.optional(codec.number)],
  idText: ["id", codec.optional(codec.string)],
  pageSet: ["pages", codec.optional(pageSetCodec)],
  dedupGenerations: ["dedupPages", codec.optional(generationsCodec)],
  collections: ["collections", codec.optional(codec.array(collectionCodec))],
  indexRows: ["rows", codec.optional(indexRowsCodec)],
  backfillVisit: ["backfill", codec.optional(backfillVisitCodec)],
  isUnconfirmed: ["unconfirmed", codec.optional(codec.boolean)],
  purgeCount: ["purges", codec.optional(codec.number)],
  purgePhase: ["purging", codec.optional(codec.literal("erasing", "draining", "done"))],
};
const headerCodec = codec.object(HEADER_FIELDS);
const STORED_NAMES = new Set(Object.values(HEADER_FIELDS).map(([storedName]) => storedName));

/** Returns the header fields for pending work. `itemsJson` is its encoded items, joined by commas. */
export function encodePendingFields(
  {
    recordEpoch,
    lastSequence,
    replyKey,
    purgedSequence,
  }: Omit<StoredPendingWork, "timers" | "outbox" | "deadLetters">,
  itemsJson: string,
): string {
  const keyField = replyKey === undefined ? "" : `,"replyKey":"${replyKey}"`;
  const purgeField = purgedSequence === undefined ? "" : `,"purgedSequence":${purgedSequence}`;
  return `,"epoch":"${recordEpoch}","lastSequence":${lastSequence}${keyField}${purgeField},"pending":[${itemsJson}]`;
}

/** Returns the header fields for pages and collections. */
export function encodePageFields(
  pageSet: StoredPageSet | undefined,
  dedupGenerations: readonly DedupGeneration[],
  collectionsJson: string | undefined,
): string {
  return (
    (pageSet ? `,"pages":${encodeJson(pageSetCodec, pageSet)}` : "") +
    (dedupGenerations.length > 0
      ? `,"dedupPages":${encodeJson(generationsCodec, [...dedupGenerations])}`
      : "") +
    (collectionsJson ? `,"collections":${collectionsJson}` : "")
  );
}

export const encodeIndexRowsField = (rows: readonly IndexRow[]) =>
  `,"rows":[${rows.map(encodeIndexRow).join()}]`;

export const encodeBackfillVisitField = (visit: BackfillVisit) =>
  `,"backfill":${encodeJson(backfillVisitCodec, visit)}`;

/** Concatenates text, so that unchanged dedup entries, pending items and collection changes need not be encoded for every write. */
export function encodeEntityRecord(
  idText: string,
  fields: Omit<
    EntityRecord,
    | "dedupEntries"
    | "dedupGenerations"
    | "pageSet"
    | "collections"
    | "indexRows"
    | "backfillVisit"
    | keyof StoredPendingWork
  >,
  dedupJson: string,
  otherFields = "",
): string {
  const { writeId, stateVersion, state, spilledUntil, purgeCount, purgePhase } = fields;
  let header = `${fields.isUnconfirmed ? UNCONFIRMED_PREFIX : "{"}"write":"${writeId}","version":${stateVersion},"dedup":${dedupJson}${otherFields}`;
  if (spilledUntil > 0) header += `,"spilledUntil":${spilledUntil}`;
  if (purgeCount) header += `,"purges":${purgeCount}`;
  if (purgePhase) header += `,"purging":"${purgePhase}"`;
  // The key of a very long id is a hash.
  if (idText.length > 60 && decodeKeySegment(encodeKeySegment(idText)) === undefined) {
    header += `,"id":${JSON.stringify(idText)}`;
  }
  return state === undefined ? `${header}}` : `${header}}\n${state}`;
}

function decodeHeader(text: string): Header {
  const json = JSON.parse(text) as object;
  const header = headerCodec.decode(json);
  const unknownName = Object.keys(json).find((name) => !STORED_NAMES.has(name));
  // The next write would drop it.
  if (unknownName !== undefined) throw new Error(`its header has the unknown field ${quote(unknownName)}`);
  return header;
}

/** `subject` names the record in errors. */
export function decodeEntityRecord(text: string, subject: string): EntityRecord {
  return decodeOrThrowUnreadable(subject, () => {
    const newlineIndex = text.indexOf("\n");
    const header = decodeHeader(newlineIndex < 0 ? text : text.slice(0, newlineIndex));
    const { writeId, stateVersion, idText, epoch = "", lastSequence = 0, spilledUntil = 0 } = header;
    const { timers, outbox, deadLetters } = decodePendingItems(header.pendingItems ?? []);
    for (const { sequence } of [...timers, ...outbox, ...deadLetters]) {
      if (epoch === "") throw new Error(`it has pending item ${sequence}, but no epoch`);
      if (sequence > lastSequence)
        throw new Error(
          `the sequence of a pending item (${sequence}) exceeds lastSequence (${lastSequence})`,
        );
    }
    const state = newlineIndex < 0 ? undefined : text.slice(newlineIndex + 1);
    decodeValue(state ?? "");
    const dedupEntries = header.dedupEntries.map(decodeDedupEntry);
    return {
      writeId,
      stateVersion,
      state,
      dedupEntries,
      spilledUntil,
      idText,
      recordEpoch: epoch,
      replyKey: header.replyKey,
      purgedSequence: header.purgedSequence,
      lastSequence,
      timers,
      outbox,
      deadLetters,
      pageSet: header.pageSet,
      dedupGenerations: header.dedupGenerations,
      collections: header.collections,
      indexRows: header.indexRows,
      backfillVisit: header.backfillVisit,
      purgeCount: header.purgeCount,
      purgePhase: header.purgePhase,
    };
  });
}

/** What the record's entry in the pending-work index must satisfy. */
export function getRecordWakeupRequirement({
  timers,
  outbox,
  deadLetters,
  pageSet,
  dedupGenerations,
  state,
  purgePhase,
}: EntityRecord): WakeupRequirement {
  const requirement = getWakeupRequirement(timers, outbox.length, deadLetters.length);
  const isDue =
    purgePhase !== undefined ||
    (pageSet && needsPageCollection(pageSet.retiredPages.length > 0, pageSet.retiredTrees.length > 0, state));
  return isDue ? requireImmediateWakeup(requirement) : requireExpiryWakeup(requirement, dedupGenerations);
}
