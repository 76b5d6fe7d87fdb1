import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { decodeBackup } from "../../../admin/backup/file-format.ts";
import { createBackup, readRecords, SAMPLE_BACKUP } from "../../support/backups.ts";

const PROPERTY_OPTIONS = { seed: 7, numRuns: 150 };
const SAMPLE_BYTES = Buffer.from(SAMPLE_BACKUP.trimEnd());

test("any text round-trips with any chunk size, and is encoded without control characters", async () => {
  const arbitraryText = fc.string({ unit: "binary" });
  await fc.assert(
    fc.property(
      fc.array(fc.tuple(arbitraryText, arbitraryText)),
      fc.integer({ min: 7, max: 99 }),
      async (records, chunkBytes) => {
        const backup = await createBackup(records);
        expect(backup.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Cf}\p{Zl}]/u);
        const bytes = Buffer.from(backup);
        const chunks = Array.from({ length: bytes.length / chunkBytes + 1 }, (_, index) =>
          bytes.subarray(index * chunkBytes, (index + 1) * chunkBytes),
        );
        const decodedRecords = [];
        for await (const block of decodeBackup(Readable.from(chunks))) decodedRecords.push(...block.records);
        expect(decodedRecords).toEqual(records);
      },
    ),
    { ...PROPERTY_OPTIONS, numRuns: 40 },
  );
});

test("a backup that is truncated at any offset is rejected", async () => {
  const lineEnds = [...SAMPLE_BACKUP.trimEnd().matchAll(/\n/g)].map(({ index }) =>
    Buffer.byteLength(SAMPLE_BACKUP.slice(0, index + 1)),
  );
  for (const end of [...lineEnds, ...(await fc.sample(fc.nat(SAMPLE_BYTES.length - 1), PROPERTY_OPTIONS))])
    await expect(readRecords(SAMPLE_BYTES.subarray(0, end))).rejects.toMatchObject({ code: "unreadable" });
});

test("a backup with any bit flipped is rejected, or decodes to the same records", async () => {
  const originalRecords = await readRecords(SAMPLE_BACKUP);
  await fc.assert(
    fc.property(fc.nat(SAMPLE_BYTES.length - 1), fc.nat(7), async (index, bit) => {
      const bytes = Buffer.from(SAMPLE_BYTES);
      bytes[index] ^= 1 << bit;
      expect(["unreadable", originalRecords]).toContainEqual(
        await readRecords(bytes).catch(({ code }) => code),
      );
    }),
    PROPERTY_OPTIONS,
  );
});

test.each([
  ["CRLF", SAMPLE_BACKUP.replaceAll("\n", "\r\n")],
  ["other spacing and escapes", SAMPLE_BACKUP.replaceAll(/^\{|^\[/gm, "$& ").replaceAll("\\u2028", "\u2028")],
  ["a byte order mark", `\uFEFF${SAMPLE_BACKUP}`],
  ["blank lines and no final newline", `\n${SAMPLE_BACKUP.replaceAll("\n", " \n\n").trimEnd()}`],
])("a backup saved with %s decodes to the same records", async (_, backup) => {
  expect(await readRecords(backup)).toEqual(await readRecords(SAMPLE_BACKUP));
});

test.each([
  ["an empty file", "", "is empty"],
  ["gzip", gzipSync(SAMPLE_BACKUP), "decompress"],
  ["UTF-16", Buffer.from(`\uFEFF${SAMPLE_BACKUP}`, "utf16le"), "UTF-8"],
  [
    "a later format",
    SAMPLE_BACKUP.replace('"shardlingBackup":1', '"shardlingBackup":3'),
    "upgrade Shardling",
  ],
  ["a concatenation of 2 backups", SAMPLE_BACKUP + SAMPLE_BACKUP, "after its end"],
  ["a missing line", SAMPLE_BACKUP.split("\n").toSpliced(5, 1).join("\n"), "checksum"],
])("%s is rejected with the reason", async (_, backup, reason) => {
  await expect(readRecords(backup)).rejects.toThrow(reason);
});

test("a line of unbounded length is rejected", async () => {
  const filler = Buffer.alloc(2 ** 20, "x");
  async function* generateEndlessLine() {
    yield Buffer.from('{"shardlingBackup":1');
    for (;;) yield filler;
  }
  await expect(decodeBackup(generateEndlessLine()).next()).rejects.toThrow("damaged");
});
