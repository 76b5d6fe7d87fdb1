import type { Options } from "csv-parse";

/** How to read rows from 1 file format. */
export interface RecordLayout {
  parserOptions: Options;
  /** Returns the value of each requested column, "" if it has none. Returns undefined for a record that is not a row. */
  getValues(record: string[], lineNumber: number): string[] | undefined;
  /** Called at the end of the file. Throws if no row had a requested column. */
  assertColumnsFound?(): void;
}
