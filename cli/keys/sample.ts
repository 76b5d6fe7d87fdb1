/** Streams a sample file as rows of values. A single parser splits every format into records and bounds their size. */
import { createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { CsvError, parse } from "csv-parse";
import { getErrorMessage } from "../../core/errors.ts";
import { createCsvLayout, LITERAL_QUOTES_ADVICE, type QuoteMode } from "./csv.ts";
import { createJsonLinesLayout, keyLinesLayout } from "./lines.ts";
import type { RecordLayout } from "./record-layout.ts";

/** The number of characters read to detect the format and the header. */
const HEAD_LENGTH = 65_536;
const MAX_RECORD_BYTES = 1024 * 1024;
const QUOTE_PROBLEMS: Partial<Record<CsvError["code"], string>> = {
  CSV_QUOTE_NOT_CLOSED: "a quote is opened and never closed",
  CSV_NON_TRIMABLE_CHAR_AFTER_CLOSING_QUOTE: "text follows a closing quote",
};

export type Format = "csv" | "jsonl" | "lines";

export interface SampleOptions {
  columns: readonly string[];
  format?: Format;
  encoding: string;
  quotes?: QuoteMode;
}

async function* readText(file: string, encoding: string): AsyncGenerator<string, void> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decodeChunk = (bytes?: Buffer) => {
    try {
      return decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {
      throw new Error(
        `the file is not ${encoding} text; decompress it if it is compressed (gzip -dc FILE | shardling keys -), ` +
          "or pass --encoding (utf-16le, windows-1252, …)",
      );
    }
  };
  for await (const bytes of file === "-" ? process.stdin : createReadStream(file)) yield decodeChunk(bytes);
  yield decodeChunk();
}

function detectFormat(file: string, head: string, hasColumns: boolean): Format {
  if (/\.(nd)?jsonl?$/i.test(file) || /^[\s[]*\{/.test(head)) return "jsonl";
  return hasColumns || /\.[ct]sv$/i.test(file) ? "csv" : "lines";
}

function createLayout(format: Format, head: string, { columns, quotes }: SampleOptions): RecordLayout {
  if (format === "lines") {
    if (columns.length > 0) throw new Error("--by requires columns, and a file of 1 key per line has none");
    return keyLinesLayout;
  }
  if (columns.length === 0) {
    throw new Error(
      "specify the columns to compare with --by, or pass --format lines to read each line as a key",
    );
  }
  return format === "csv" ? createCsvLayout(head, columns, quotes) : createJsonLinesLayout(columns);
}

export async function readSample(
  file: string,
  options: SampleOptions,
  onRow: (values: string[]) => void,
): Promise<Format> {
  const text = readText(file, options.encoding);
  try {
    let head = "";
    while (head.length < HEAD_LENGTH) {
      const { done, value } = await text.next();
      if (done) break;
      head += value;
    }
    if (head.trim() === "") throw new Error("the file has no rows");
    const format = options.format ?? detectFormat(file, head, options.columns.length > 0);
    const layout = createLayout(format, head, options);
    const parser = parse({
      ...layout.parserOptions,
      max_record_size: MAX_RECORD_BYTES,
      on_record(record, { lines }) {
        try {
          const values = layout.getValues(record, lines);
          if (values) onRow(values);
          return null;
        } catch (error) {
          throw new Error(`line ${lines}: ${getErrorMessage(error)}`, { cause: error });
        }
      },
    });
    parser.write(head);
    await pipeline(text, parser.resume()).catch((error: unknown) => {
      const problem = error instanceof CsvError && QUOTE_PROBLEMS[error.code];
      if (!problem) throw error;
      throw new Error(`line ${parser.info.lines}: ${problem}; ${LITERAL_QUOTES_ADVICE}`, { cause: error });
    });
    layout.assertColumnsFound?.();
    return format;
  } finally {
    await text.return();
  }
}
