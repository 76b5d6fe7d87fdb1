import type { Options } from "csv-parse";
import { quote } from "../../core/text.ts";
import { createUnknownColumnError, findColumnIndex } from "./column-names.ts";
import type { RecordLayout } from "./record-layout.ts";

/** Text contains no NUL, so with NUL as the delimiter each record is 1 whole line. */
export const LINE_PARSER_OPTIONS: Options = {
  record_delimiter: ["\r\n", "\n", "\r"],
  delimiter: "\0",
  quote: false,
  relax_column_count: true,
  skip_empty_lines: true,
};

function getLine(record: string[]): string {
  if (record.length > 1)
    throw new Error("the line contains a NUL character; if the file is UTF-16, pass --encoding utf-16le");
  return record[0]!.trim();
}

export const keyLinesLayout: RecordLayout = {
  parserOptions: LINE_PARSER_OPTIONS,
  getValues(record) {
    const key = getLine(record);
    return key === "" ? undefined : [key];
  },
};

type JsonObject = Record<string, unknown>;

const isObject = (value: unknown): value is JsonObject => typeof value === "object" && value !== null;

/** Distinct numbers that are not safe integers, such as 64-bit ids, can parse to the same double. */
const isInexactNumber = (value: unknown) => typeof value === "number" && !Number.isSafeInteger(value);

function reviveInexactNumber(_key: string, value: unknown, context?: { source: string }): unknown {
  return isInexactNumber(value) ? context!.source.replace(/\.0+$/, "") : value;
}

function parseObject(line: string, reviver?: typeof reviveInexactNumber): JsonObject {
  try {
    if (line.startsWith("{")) return JSON.parse(line, reviver);
  } catch {
    // The error below quotes the line instead of the parser's offset.
  }
  throw new Error(`${quote(line)} is not a JSON object; JSON Lines has 1 whole object on each line`);
}

/** `path` has dots between nested names. A name may contain dots too, and the longest match takes precedence. */
function findField(object: JsonObject, path: string): unknown {
  if (Object.hasOwn(object, path)) return object[path];
  const names = Object.keys(object);
  for (let endIndex = path.length; endIndex > 0; endIndex = path.lastIndexOf(".", endIndex - 1)) {
    const name = names[findColumnIndex(names, path.slice(0, endIndex))];
    if (name === undefined) continue;
    const value = object[name];
    if (endIndex === path.length) return value;
    if (isObject(value)) return findField(value, path.slice(endIndex + 1));
  }
  return undefined;
}

function listFieldPaths(object: JsonObject): string[] {
  return Object.entries(object).flatMap(([name, value]) =>
    isObject(value) && !Array.isArray(value) ? listFieldPaths(value).map((path) => `${name}.${path}`) : name,
  );
}

function toKeyText(value: unknown, column: string): string {
  if (value === undefined || value === null) return "";
  if (typeof value === "string") return value;
  if (!isObject(value)) return JSON.stringify(value);
  throw new Error(
    `${quote(column)} contains an object or array, which cannot be a key; ` +
      `name a field in it, such as ${quote(`${column}.${Object.keys(value)[0] ?? "id"}`)}`,
  );
}

export function createJsonLinesLayout(columns: readonly string[]): RecordLayout {
  const missingColumns = new Set(columns);
  let firstRow: JsonObject | undefined;
  return {
    parserOptions: LINE_PARSER_OPTIONS,
    getValues(record) {
      const line = getLine(record);
      if (line === "") return undefined;
      const row = parseObject(line);
      firstRow ??= row;
      return columns.map((column) => {
        const value = findField(row, column);
        if (value !== undefined) missingColumns.delete(column);
        // A reviver is slow, so only these rows use one.
        const exactValue = isInexactNumber(value)
          ? findField(parseObject(line, reviveInexactNumber), column)
          : value;
        return toKeyText(exactValue, column);
      });
    },
    assertColumnsFound() {
      const [column] = missingColumns;
      if (column !== undefined) throw createUnknownColumnError(column, listFieldPaths(firstRow ?? {}));
    },
  };
}
