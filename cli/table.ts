import { createRequire } from "node:module";
import { escapeUnprintable } from "../core/text.ts";

const MAX_JSON_LENGTH = 40;

/** Matches a numeric cell, such as `1,204`, `12.5%`, `1.07x` or `3 ms`. */
const NUMERIC_PATTERN = /^[~<>≥≤±+-]?\d[\d,]*(\.\d+)?(%|x|×| ?[mµ]?s)?$/;

/** Characters that are 1 column wide: ASCII, and the CLI's arrow and bars. */
const SINGLE_WIDTH_PATTERN = /^[ -~→█-▏]*$/;
const require = createRequire(import.meta.url);

/** Loading string-width takes about 33% of a command's start-up time, so it is loaded only for other characters. */
function getDisplayWidth(text: string): number {
  if (SINGLE_WIDTH_PATTERN.test(text)) return text.length;
  return (require("string-width") as typeof import("string-width")).default(text);
}

/** Formats a value for a cell. `--json` prints all of it. */
export function formatTruncatedJson(value: unknown): string {
  const json = JSON.stringify(value);
  return json.length > MAX_JSON_LENGTH ? `${json.slice(0, MAX_JSON_LENGTH)}…` : json;
}

/** Returns an aligned table with no trailing newline. A column of only numbers, blanks and dashes is right-aligned. */
export function formatTable(header: string[], rows: (string | number)[][]): string {
  const isNumeric = (cell: string | number = "") =>
    typeof cell === "number" || cell === "" || cell === "-" || NUMERIC_PATTERN.test(cell);
  const lines = [header, ...rows].map((row) =>
    header.map((_, index) => escapeUnprintable(String(row[index] ?? ""))),
  );
  const columns = header.map((_, index) => ({
    width: lines.reduce((maxWidth, line) => Math.max(maxWidth, getDisplayWidth(line[index]!)), 0),
    isRightAligned: rows.every((row) => isNumeric(row[index])),
  }));
  const padCell = (cell: string, index: number) => {
    const padding = " ".repeat(columns[index]!.width - getDisplayWidth(cell));
    return columns[index]!.isRightAligned ? padding + cell : cell + padding;
  };
  return lines.map((line) => line.map(padCell).join("  ").trimEnd()).join("\n");
}
