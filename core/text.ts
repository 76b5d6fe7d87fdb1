const MAX_QUOTED_LENGTH = 120;

/** Control, format and line-separator characters: they can control a terminal or reorder a line. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

/** Returns a `\uXXXX` escape for each UTF-16 code unit. */
export function escapeCodeUnits(text: string): string {
  return text
    .split("")
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("");
}

/** Makes user text safe to print. Inside a JSON string, the result still parses to the original. */
export function escapeUnprintable(text: string): string {
  // Testing for printable ASCII is several times faster.
  if (!/[^ -~]/.test(text)) return text;
  return text.replace(UNPRINTABLE, escapeCodeUnits);
}

/** Formats user text for a message: truncated, quoted and escaped. */
export function quote(text: string): string {
  const truncated = text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}…` : text;
  return escapeUnprintable(JSON.stringify(truncated));
}

/** A UTF-16 unit takes at most 3 bytes of UTF-8, so short text needs no counting. */
export function exceedsBytes(text: string, maxBytes: number): boolean {
  return text.length * 3 > maxBytes && Buffer.byteLength(text) > maxBytes;
}
