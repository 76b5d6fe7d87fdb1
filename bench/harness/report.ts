/** Formats results, and prints them as Markdown tables. */
import { cpus, totalmem } from "node:os";
import { computeMedian } from "./statistics.ts";

export interface Target {
  text: string;
  isMet: boolean;
}

export interface Measurement {
  name: string;
  value: string;
  target?: Target;
}

export const formatTarget = ({ text, isMet }: Target) => (isMet ? text : `${text}, MISSED`);

export const formatInteger = (value: number) => Math.round(value).toLocaleString("en");

/** Uses 3 significant digits below 100, and rounds larger values to an integer. */
export const formatValue = (value: number) =>
  Math.abs(value) >= 100 ? formatInteger(value) : value.toPrecision(3);

/** Rounds down, so that a missed target never looks met. */
export const formatRatio = (ratio: number) => `${(Math.floor(ratio * 100) / 100).toFixed(2)} ×`;

/** Omits the range if there is only 1 value. */
export function formatMedianAndRange(values: number[]): string {
  const range = ` (${formatValue(Math.min(...values))}–${formatValue(Math.max(...values))})`;
  return formatValue(computeMedian(values)) + (values.length > 1 ? range : "");
}

export function printHardware(conditions: string): void {
  const memory = `${formatInteger(totalmem() / 2 ** 30)} GiB`;
  console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}, ${memory}; ${conditions}`);
}

export const printRow = (...cells: string[]) => console.log(`| ${cells.join(" | ")} |`);

export function printHeader(...titles: string[]): void {
  console.log();
  printRow(...titles);
  console.log(`|---|${"--:|".repeat(titles.length - 1)}`);
}

/** Calls `measure`, which returns 1 value per column, `runCount` times. Prints each column's median and range. */
export async function measureAndPrintRow(
  title: string,
  runCount: number,
  measure: () => Promise<number[]>,
): Promise<void> {
  const results: number[][] = [];
  while (results.length < runCount) results.push(await measure());
  printRow(
    title,
    ...results[0]!.map((_, index) => formatMedianAndRange(results.map((result) => result[index]!))),
  );
}
