/** The embedded store's writer and reader, called synchronously, so that a test decides how their steps interleave. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { createDatabase, createJournal } from "../../../store/sqlite/database.ts";
import { JournalCopier } from "../../../store/sqlite/journal/journal-copier.ts";
import { JournalReader } from "../../../store/sqlite/journal/journal-reader.ts";
import { JournalWriter } from "../../../store/sqlite/journal/journal-writer.ts";
import { getJournalPath } from "../../../store/sqlite/layout.ts";
import { WriteConnection } from "../../../store/sqlite/write-connection.ts";
import { ALL_KEYS, type Page, type StoredValue } from "../../../store/store.ts";
import { createStoreDirectory } from "../test-store.ts";

export const toValuesByKey = (pages: Iterable<Page>) =>
  Object.fromEntries([...pages].flatMap(({ entries }) => entries.map(({ key, value }) => [key, value])));

/** Each call of `openWriter` or `openReader` stands for another process. */
export function createJournalFixture() {
  const path = join(createStoreDirectory(), "records.sqlite");
  const journalPath = getJournalPath(path);
  createDatabase(path);
  createJournal(path);

  function openWriter() {
    const connection = new WriteConnection(path);
    const journal = new JournalWriter(connection);
    onTestFinished(() => (journal[Symbol.dispose](), connection.close()));
    const copier = new JournalCopier(connection, journal, () => {});
    return {
      connection,
      journal,
      copier,
      /** Writes 1 entry. Undefined removes a key. */
      write: (valuesByKey: Record<string, string | undefined>) =>
        copier.runWithSpace(() =>
          Object.entries(valuesByKey).map(([key, value]) => journal.write(key, value)),
        ),
      getRevision: (key: string) => copier.runWithSpace(() => journal.getRevision(key)),
    };
  }

  function openReader() {
    const reader = new JournalReader(path);
    onTestFinished(() => reader[Symbol.dispose]());
    return Object.assign(reader, {
      getValue: (key: string) => (reader.getMany([key])[0] as StoredValue | undefined)?.value,
      readAllValues: () => toValuesByKey(reader.readSnapshot(ALL_KEYS)),
    });
  }

  /** Flips a bit in the first byte of `text` in the journal. */
  function damageText(text: string): void {
    const bytes = readFileSync(journalPath);
    const offset = bytes.indexOf(text);
    if (offset === -1) throw new Error(`the journal does not contain "${text}"`);
    bytes[offset]! ^= 1;
    writeFileSync(journalPath, bytes);
  }

  return { path, journalPath, openWriter, openReader, damageText };
}
