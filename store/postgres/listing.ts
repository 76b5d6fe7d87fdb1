/** Keyset pagination. A cursor is the next key in hex, which is exact even for a damaged key that is not UTF-8. */
import { ALL_KEYS, type Page } from "../store.ts";
import type { Row, Statement } from "./pipeline.ts";

/** No UTF-8 text contains the byte 0xff, and this also sorts after a key whose first byte was damaged to 0xff. */
const END_OF_ALL_KEYS = Buffer.from([0xff, 0xff]);

export function encodeListing(schemaName: string, prefix: string, limit: number, cursor?: string): Statement {
  const startKey = cursor === undefined ? Buffer.from(prefix) : Buffer.from(cursor, "hex");
  // "0" is the character after "/".
  const endKey = prefix === ALL_KEYS ? END_OF_ALL_KEYS : Buffer.from(`${prefix.slice(0, -1)}0`);
  return {
    text: `SELECT * FROM "${schemaName}".list_v2($1, $2, $3)`,
    values: [startKey, endKey, `${limit}`],
  };
}

export function decodeListing(rows: Row[]): Page {
  const page: Page = { entries: [] };
  for (const [kind, key, detail, value] of rows) {
    if (kind === "entry") page.entries.push({ key: key!, value: value!, revision: Number(detail) });
    else if (kind === "cursor") page.cursor = detail!;
    else (page.damaged ??= []).push({ key: key!, revision: undefined, reason: `PostgreSQL: ${detail}` });
  }
  return page;
}
