/** What remains of a purged entity. Its keys contain only hashes, and its values no user data. */
import { hash } from "node:crypto";
import * as codec from "../../core/codec/codec.ts";
import { decodeJson, encodeJson } from "../../core/codec/json-text.ts";
import { decodeOrThrowUnreadable } from "../unreadable-error.ts";
import { PURGED_PREFIX, SPILL_PREFIX } from "./keys.ts";

export interface PurgeMarker {
  /** As in `EntityRecord`. A record that was created with a lower count predates a purge. */
  purgeCount: number;
  /** Until this wall time, the entity may have erased dedup entries. */
  spilledUntil: number;
}

const markerCodec = codec.object<PurgeMarker>({
  purgeCount: ["purges", codec.number],
  spilledUntil: ["spilledUntil", codec.number],
});

/** No encoded id starts with `%p`. */
const hashSegment = (...parts: string[]) => `%p${hash("sha256", JSON.stringify(parts), "base64url")}`;

/** Exists once any entity of `type` has a marker. */
export const getPurgedTypeKey = (type: string) => PURGED_PREFIX + type;

export const getPurgeMarkerKey = (type: string, idText: string) =>
  `${PURGED_PREFIX}${type}/${hashSegment(type, idText)}`;

export const getErasedEntryKey = (type: string, idText: string, entryName: string) =>
  `${SPILL_PREFIX}${type}/${hashSegment(type, idText)}/${hashSegment(type, idText, entryName)}`;

export const encodePurgeMarker = (marker: PurgeMarker) => encodeJson(markerCodec, marker);

export function decodePurgeMarker(text: string): PurgeMarker {
  return decodeOrThrowUnreadable("a purge marker", () => decodeJson(markerCodec, text));
}
