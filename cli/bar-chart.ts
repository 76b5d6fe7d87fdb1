const BAR_WIDTH = 16;
/** Indexed by the number of eighths of a cell. */
const PARTIAL_BLOCKS = " ▏▎▍▌▋▊▉";

/** The returned function draws a row's value relative to the largest in `rows`, or "" unless stdout is a terminal. */
export function createBarRenderer<Row>(
  rows: readonly Row[],
  getValue: (row: Row) => number,
): (row: Row) => string {
  const maxValue = rows.reduce((max, row) => Math.max(max, getValue(row)), 0);
  return (row) => {
    if (!process.stdout.isTTY || maxValue === 0) return "";
    const eighths = Math.round((8 * BAR_WIDTH * getValue(row)) / maxValue);
    return "█".repeat(eighths >> 3) + PARTIAL_BLOCKS[eighths & 7]!.trim();
  };
}
