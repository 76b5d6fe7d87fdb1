/** An entity's rows in its type's declared indexes, and the store keys of unique indexes. */
import * as codec from "../../core/codec/codec.ts";
import { createObjectEncoder } from "../../core/codec/json-text.ts";
import { UNIQUE_PREFIX } from "./keys.ts";

/** The entity's record holds its rows, so that any version of the code can remove them. */
export interface IndexRow {
  index: string;
  /** The hash of the key. In an ordinary index, the encoded sort value and the id follow it. */
  rowKey: string;
  /** The encoded result of `select`. */
  value: string;
  isUnique?: true | undefined;
}

const ROW_FIELDS: codec.Fields<IndexRow> = {
  index: ["index", codec.string],
  rowKey: ["row", codec.string],
  value: ["value", codec.string],
  isUnique: ["unique", codec.optional(codec.literal(true))],
};
export const indexRowCodec = codec.object(ROW_FIELDS);
export const encodeIndexRow = createObjectEncoder(ROW_FIELDS);

/** The latest visit of a backfill. On NATS its write moves the record to the end of the listing, where it is skipped. */
export interface BackfillVisit {
  /** Identifies the backfill, also among those of a backup's cluster. */
  token: string;
  /** The wall time of the index updates that it sent. */
  at: number;
  /** The unique indexes in which another entity had its key. */
  duplicateIndexes?: readonly string[] | undefined;
}

export const backfillVisitCodec = codec.object<BackfillVisit>({
  token: ["token", codec.string],
  at: ["at", codec.number],
  duplicateIndexes: ["duplicates", codec.optional(codec.array(codec.string))],
});

export type RowIdentity = Omit<IndexRow, "value">;

export const isSameRow = (left: RowIdentity, right: RowIdentity) =>
  left.rowKey === right.rowKey && left.index === right.index && left.isUnique === right.isUnique;

/** The value of a claim key names the entity that last took that key of the unique index. */
export const claimCodec = codec.object<{ idText: string }>({ idText: ["id", codec.string] });

export const getClaimKey = (type: string, { index, rowKey }: RowIdentity) =>
  `${UNIQUE_PREFIX}${type}/${index}/${rowKey}`;
