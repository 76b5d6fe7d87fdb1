import { encodedToJson } from "../core/codec/json.ts";

/** Converts a stored value to JSON. A circular value becomes a placeholder, so that the rest of its record is shown. */
export function toDisplayValue(encoded: string): unknown {
  try {
    return JSON.parse(encodedToJson(encoded));
  } catch {
    return "(a value with no JSON form)";
  }
}
