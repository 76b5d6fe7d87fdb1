import { quote } from "./text.ts";

/** Formats an invalid argument for an error message. Objects appear by type only. Never pass it a secret. */
export function describeValue(value: unknown): string {
  if (typeof value === "string") return quote(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "number" || typeof value === "boolean") return String(value);
  if (value === null || value === undefined) return String(value);
  if (typeof value !== "object") return `a ${typeof value}`;
  return Array.isArray(value) ? `an array of length ${value.length}` : "an object";
}
