/** The cursors of paged results. They are base64url, so that they need no quoting in a URL or a shell. */
import { hash } from "node:crypto";

const CHECKSUM_LENGTH = 8;
/** It preserves a lone surrogate, which UTF-8 would replace. */
const ENCODING = "utf16le";

/** `scope` identifies the query. The checksum detects a cursor that is truncated, edited or from another query. */
export function encodePageCursor(scope: string, position: string): string {
  const encodedPosition = Buffer.from(position, ENCODING).toString("base64url");
  return encodedPosition + hash("sha256", scope + encodedPosition, "base64url").slice(0, CHECKSUM_LENGTH);
}

/** Returns the position, or undefined unless `encodePageCursor` returned `cursor` for `scope`. */
export function decodePageCursor(scope: string, cursor: unknown): string | undefined {
  if (typeof cursor !== "string") return undefined;
  const position = Buffer.from(cursor.slice(0, -CHECKSUM_LENGTH), "base64url").toString(ENCODING);
  return encodePageCursor(scope, position) === cursor ? position : undefined;
}
