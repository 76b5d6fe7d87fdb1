/**
 * A backup is JSON Lines: a header, a `[key, value]` for each record, and an end marker.
 *
 * Each block of lines is followed by a checksum line, the SHA-256 of all content lines so far. The decoder yields only
 * verified blocks, so damaged data never reaches a store, even from a pipe. The checksum covers each line in the form
 * that `JSON.stringify` gives it, so different spacing, escapes or line endings still verify.
 */
import { createHash } from "node:crypto";
import { StringDecoder } from "node:string_decoder";
import { typeCatalogCodec } from "../../placement/shard-table-codec.ts";
import * as codec from "../../core/codec/codec.ts";
import { ShardlingError } from "../../core/errors.ts";
import { escapeUnprintable } from "../../core/text.ts";
import type { TypeCatalog } from "../../placement/type-catalog.ts";
import { convertFormat1Value } from "../../store/format-1/convert-value.ts";
import { MAX_KEY_BYTES, MAX_STORED_BYTES } from "../../store/store.ts";

const FORMAT_VERSION = 2;
const HEADER_PATTERN = /^\{\s*"shardlingBackup":\s*(\d+)/;
const CHECKSUM_LINE_PREFIX = '{"sha256":';
const END_MARKER = '{"end":true}';
const MAX_BLOCK_LINES = 1000;
const MAX_BLOCK_LENGTH = 4 * 1024 * 1024;
/** A full block plus the largest record, with every character escaped. */
const MAX_UNVERIFIED_LENGTH = 6 * (MAX_BLOCK_LENGTH + MAX_KEY_BYTES + MAX_STORED_BYTES + 1);

export interface BackupHeader {
  takenAt: string;
  wasRunning: boolean;
  types: TypeCatalog;
}

const headerCodec = codec.object<BackupHeader>({
  takenAt: ["takenAt", codec.string],
  wasRunning: ["wasRunning", codec.boolean],
  types: ["types", typeCatalogCodec],
});

export type BackupRecord = [key: string, value: string];

export interface BackupBlock {
  header: BackupHeader;
  /** False only for a format 1 backup of a running cluster, whose entities were read at different times. */
  isSnapshot: boolean;
  /** In the current format. */
  records: BackupRecord[];
}

class RunningChecksum {
  private hash = createHash("sha256");

  /** Adds `lines` and returns the checksum line. If that differs from `expectedLine`, adds nothing and returns undefined. */
  addLines(lines: string[], expectedLine?: string): string | undefined {
    const hash = this.hash.copy();
    if (lines.length > 0) hash.update(`${lines.join("\n")}\n`);
    const checksumLine = `${CHECKSUM_LINE_PREFIX}"${hash.copy().digest("hex")}"}`;
    if (expectedLine !== undefined && checksumLine !== expectedLine) return undefined;
    this.hash = hash;
    return checksumLine;
  }
}

export async function* encodeBackup(header: BackupHeader, records: AsyncIterable<BackupRecord>) {
  const checksum = new RunningChecksum();
  const encodeBlock = (lines: string[]) =>
    `${lines.map(escapeUnprintable).join("\n")}\n${checksum.addLines(lines)!}\n`;
  yield encodeBlock([
    JSON.stringify({ shardlingBackup: FORMAT_VERSION, ...(headerCodec.encode(header) as object) }),
  ]);
  let lines: string[] = [];
  let blockLength = 0;
  for await (const record of records) {
    const line = JSON.stringify(record);
    blockLength += line.length;
    if (lines.push(line) < MAX_BLOCK_LINES && blockLength < MAX_BLOCK_LENGTH) continue;
    yield encodeBlock(lines);
    [lines, blockLength] = [[], 0];
  }
  yield encodeBlock([...lines, END_MARKER]);
}

const createUnreadableError = (message: string) => new ShardlingError("unreadable", message);

async function* splitLines(chunks: AsyncIterable<Uint8Array>) {
  const decoder = new StringDecoder("utf8");
  let partialLine = "";
  for await (const chunk of chunks) {
    const lines = decoder.write(chunk).replaceAll("\r", "\n").split("\n");
    lines[0] = partialLine + lines[0]!;
    // An oversized partial line is yielded, not buffered, so that `decodeBackup` rejects it.
    partialLine = lines.at(-1)!.length > MAX_UNVERIFIED_LENGTH ? "" : lines.pop()!;
    yield* lines;
  }
  yield partialLine + decoder.end();
}

function parseFormatVersion(firstLine: string): number {
  const formatVersion = Number(HEADER_PATTERN.exec(firstLine)?.[1]);
  if (Number.isNaN(formatVersion))
    throw createUnreadableError(
      "this is not a Shardling backup, which is UTF-8 text; decompress or convert it first",
    );
  if (formatVersion > FORMAT_VERSION)
    throw createUnreadableError(
      `the backup is in format ${formatVersion} and this release reads format ${FORMAT_VERSION}; upgrade Shardling`,
    );
  return formatVersion;
}

/**
 * Unless the backup is a snapshot, a receiver's dedup entry may be newer than its sender's record. The sender's sequence
 * numbers then skip 2³², or its new messages would be discarded as duplicates. A corrupt record is left unchanged.
 */
function convertFormat1Records(records: BackupRecord[], isSnapshot: boolean): BackupRecord[] {
  return records.map(([key, value]) => [
    key,
    convertFormat1Value(key, value, isSnapshot ? 0 : 2 ** 32) ?? value,
  ]);
}

/** The first block has no records. Throws, after the last valid block, if the backup is damaged or truncated. */
export async function* decodeBackup(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<BackupBlock> {
  const checksum = new RunningChecksum();
  let formatVersion: number | undefined;
  let header: BackupHeader | undefined;
  let lines: string[] = [];
  let parsedLines: unknown[] = [];
  let blockLength = 0;
  let recordCount = 0;
  let hasEnded = false;
  const createDamageError = (problem: string) =>
    createUnreadableError(`the backup is ${problem} after its first ${recordCount} records`);
  for await (const rawLine of splitLines(chunks)) {
    const line = rawLine.trim();
    if (line === "") continue;
    if (hasEnded)
      throw createUnreadableError("the backup is damaged: there is more text after its end marker");
    formatVersion ??= parseFormatVersion(line);
    blockLength += line.length;
    if (parsedLines.length > MAX_BLOCK_LINES + 1 || blockLength > MAX_UNVERIFIED_LENGTH)
      throw createDamageError("damaged");
    let parsedLine: unknown;
    try {
      parsedLine = JSON.parse(line);
    } catch {
      throw createDamageError("damaged or truncated");
    }
    const checksumLine = Array.isArray(parsedLine) ? "" : JSON.stringify(parsedLine);
    if (!checksumLine.startsWith(CHECKSUM_LINE_PREFIX)) {
      lines.push(line);
      parsedLines.push(parsedLine);
      continue;
    }
    // Most blocks are already in canonical form, and need not be serialized again.
    const getCanonicalLines = () => parsedLines.map((value) => JSON.stringify(value));
    if (!checksum.addLines(lines, checksumLine) && !checksum.addLines(getCanonicalLines(), checksumLine))
      throw createDamageError("damaged, and fails its checksum");
    header ??= headerCodec.decode(parsedLines.shift());
    hasEnded = JSON.stringify(parsedLines.at(-1)) === END_MARKER;
    const records = (hasEnded ? parsedLines.slice(0, -1) : parsedLines) as BackupRecord[];
    recordCount += records.length;
    [lines, parsedLines, blockLength] = [[], [], 0];
    const isSnapshot = formatVersion > 1 || !header.wasRunning;
    yield {
      header,
      isSnapshot,
      records: formatVersion > 1 ? records : convertFormat1Records(records, isSnapshot),
    };
  }
  if (formatVersion === undefined) throw createUnreadableError("the backup is empty");
  if (!hasEnded) throw createDamageError("truncated");
}
