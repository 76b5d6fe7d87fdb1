/** The shard table's key and text in the store. */
import { encodeJson } from "../core/codec/json-text.ts";
import type { ShardTable } from "../placement/shard-table.ts";
import { decodeResult, unwrapResult } from "../store/access/read-record.ts";
import { ABSENT } from "../store/store.ts";
import { tableCodec } from "../placement/shard-table-codec.ts";

export const TABLE_KEY = "cluster/table";

export function encodeTable(table: ShardTable): string {
  return encodeJson(tableCodec, table);
}

/** Throws `DamagedRecordError`. */
export function decodeTable(text: string): ShardTable {
  return unwrapResult(decodeResult(tableCodec, { key: TABLE_KEY, revision: ABSENT, value: text }))!;
}
