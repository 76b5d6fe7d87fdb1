import { type Options, parse } from "csv-parse/sync";
import { createUnknownColumnError, findColumnIndex, normalizeColumnName } from "./column-names.ts";
import { LINE_PARSER_OPTIONS } from "./lines.ts";
import type { RecordLayout } from "./record-layout.ts";

const DELIMITERS = [",", ";", "\t", "|"];
const MAX_HEADER_LINE = 50;
const LINE_BREAK = /\r\n|\n|\r/;
export const LITERAL_QUOTES_ADVICE = "pass --quotes literal if quotes are ordinary text in this file";

export type QuoteMode = "enclose" | "literal";

const createParserOptions = (delimiter: string, quotes: QuoteMode | undefined): Options => ({
  ...LINE_PARSER_OPTIONS,
  delimiter,
  quote: quotes !== "literal" && '"',
  relax_quotes: true,
  trim: true,
});

/** Returns the line and delimiter that match the most of `columns`. */
function findHeader(head: string, columns: readonly string[], quotes: QuoteMode | undefined) {
  const lines = head.split(LINE_BREAK, MAX_HEADER_LINE);
  const candidates = lines.flatMap((line, index) =>
    DELIMITERS.map((delimiter) => {
      const [record = []] = parse(line, {
        ...createParserOptions(delimiter, quotes),
        skip_records_with_error: true,
      });
      const cells = record.map((cell) => cell.trim());
      const normalizedCells = cells.map(normalizeColumnName);
      const matchCount = columns.filter((column) =>
        normalizedCells.includes(normalizeColumnName(column)),
      ).length;
      return { line: index + 1, delimiter, cells, matchCount, nonEmptyCount: cells.filter(Boolean).length };
    }),
  );
  // A title line may equal a column name, but has only 1 cell. The sort is stable, so the first line wins a tie.
  const getCappedCellCount = ({ nonEmptyCount }: { nonEmptyCount: number }) => Math.min(nonEmptyCount, 2);
  return candidates.sort(
    (a, b) => b.matchCount - a.matchCount || getCappedCellCount(b) - getCappedCellCount(a),
  )[0]!;
}

function findColumnIndexes(header: string[], columns: readonly string[]): number[] {
  return columns.map((column) => {
    const index = findColumnIndex(header, column);
    if (index < 0) throw createUnknownColumnError(column, header.filter(Boolean));
    return index;
  });
}

/** In a file that is written without quoting, a value that starts with a quote absorbs the rows up to the next quote. */
function checkMultilineRecord(record: string[], delimiter: string, columnCount: number): void {
  if (!record.some((cell) => LINE_BREAK.test(cell))) return;
  const lines = record.join(delimiter).split(LINE_BREAK).filter(Boolean);
  if (lines.length > 1 && lines.every((line) => line.split(delimiter).length === columnCount)) {
    throw new Error(
      `a quoted value spans ${lines.length} lines that could each be a row; ${LITERAL_QUOTES_ADVICE}, ` +
        "or --quotes enclose if it is 1 value",
    );
  }
}

export function createCsvLayout(head: string, columns: readonly string[], quotes?: QuoteMode): RecordLayout {
  const { line, delimiter, cells: firstHeader } = findHeader(head, columns, quotes);
  const lowerCaseNames = new Set(firstHeader.filter(Boolean).map((name) => name.toLowerCase()));
  const minHeaderNameCount = Math.min(lowerCaseNames.size, 2);
  const isHeader = (cells: string[]) => {
    const names = cells.map((cell) => cell.toLowerCase()).filter((name) => lowerCaseNames.has(name));
    return names.length > 0 && new Set(names).size >= minHeaderNameCount;
  };
  let header = firstHeader;
  let headerLine = line;
  let indexes = findColumnIndexes(header, columns);
  return {
    parserOptions: { ...createParserOptions(delimiter, quotes), from_line: line },
    getValues(record, lineNumber) {
      const cells = record.map((cell) => cell.trim());
      const filledCount = cells.findLastIndex(Boolean) + 1;
      if (filledCount === 0) return undefined;
      // Concatenated files each have a header, whose columns may be in another order.
      if (isHeader(cells)) {
        header = cells;
        headerLine = lineNumber;
        indexes = findColumnIndexes(header, columns);
        return undefined;
      }
      if (quotes === undefined) checkMultilineRecord(record, delimiter, header.length);
      if (cells.length <= header.findLastIndex(Boolean) || filledCount > header.length) {
        throw new Error(
          `the header on line ${headerLine} has ${header.length} columns and this line has ${cells.length}; ` +
            "remove the line if it is a note, or quote any value that contains the delimiter",
        );
      }
      return indexes.map((index) => cells[index]!);
    },
  };
}
