import { statSync } from "node:fs";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { encodeJournalState, UPDATE_JOURNAL_STATE } from "../../../store/sqlite/journal/journal-state.ts";
import { RING_BYTES } from "../../../store/sqlite/journal/ring-file.ts";
import { ABSENT, type ListedEntry, type StoredValue } from "../../../store/store.ts";
import { createJournalFixture } from "./journal-fixture.ts";

/** The last 2 are in one order in UTF-8, and in the other in UTF-16. */
const KEYS = ["a", "b", "b/c", "é", "\0", '"', "\uFFFF", "😀"].map((name) => `k/${name}`);

test("gets, listings and snapshots match a map, wherever the writes of several processes are", async () => {
  const { openWriter, openReader } = createJournalFixture();
  const writers = [openWriter(), openWriter()];
  const readers = [openReader(), openReader()];
  const model = new Map<string, StoredValue>();
  const stepArbitrary = fc.record({
    writerIndex: fc.nat(1),
    readerIndex: fc.nat(1),
    limit: fc.integer({ min: 1, max: 4 }),
    maintenance: fc.constantFrom("none", "none", "none", "copy", "drain"),
    valuesByKey: fc.dictionary(
      fc.constantFrom(...KEYS),
      fc.option(fc.string({ unit: "grapheme" }), { nil: undefined, freq: 3 }),
      { maxKeys: 3 },
    ),
  });
  for (const step of await fc.sample(stepArbitrary, { numRuns: 200, seed: 1 })) {
    const [writer, reader] = [writers[step.writerIndex]!, readers[step.readerIndex]!];
    const previousSequence = writer.copier.readLastSequence();
    const revisions = writer.write(step.valuesByKey);
    for (const [index, [key, value]] of Object.entries(step.valuesByKey).entries()) {
      if (value === undefined) model.delete(key);
      else model.set(key, { value, revision: revisions[index]! });
    }
    if (step.maintenance === "copy") writer.copier.copySliceUpTo(previousSequence);
    if (step.maintenance === "drain") writer.copier.drain();

    expect(reader.getMany(KEYS)).toEqual(KEYS.map((key) => model.get(key)));
    expect(KEYS.map(writers[step.readerIndex]!.getRevision)).toEqual(
      KEYS.map((key) => model.get(key)?.revision ?? ABSENT),
    );
    const listed: ListedEntry[] = [];
    let cursor: string | undefined;
    do {
      const page = reader.list("k/", step.limit, cursor);
      listed.push(...page.entries);
      cursor = page.cursor;
    } while (cursor !== undefined);
    for (const entries of [listed, [...openReader().readSnapshot("k/")].flatMap((page) => page.entries)]) {
      expect(entries).toHaveLength(model.size);
      expect(new Map(entries.map(({ key, ...stored }) => [key, stored]))).toEqual(model);
    }
  }
});

test("a listing has only the journal's keys under its prefix, including those added since the last listing", () => {
  const { openWriter, openReader } = createJournalFixture();
  const [writer, reader] = [openWriter(), openReader()];
  const listKeys = (prefix: string) => reader.list(prefix, 10).entries.map(({ key }) => key);
  writer.write({ "a/b/2": "", "a/b": "", "a/bc/1": "", a: "" });
  expect(["a/b/", "a/c/"].map(listKeys)).toEqual([["a/b/2"], []]);
  writer.write({ "a/b/1/x": "", "a/c/1": "" });
  expect(["a/b/", "a/c/"].map(listKeys)).toEqual([["a/b/1/x", "a/b/2"], ["a/c/1"]]);
  expect(listKeys("")).toEqual(["a", "a/b", "a/b/1/x", "a/b/2", "a/bc/1", "a/c/1"]);
});

test.for([10, 30, 45])(
  "an entry that starts %i bytes before the end of the ring wraps around",
  (remainingBytes) => {
    const { openWriter, openReader } = createJournalFixture();
    const writer = openWriter();
    const start = { sequence: 0, position: RING_BYTES - remainingBytes, checksum: 1 };
    writer.connection.database
      .prepare(UPDATE_JOURNAL_STATE)
      .run(encodeJournalState({ start, requiredSequence: 0 }));
    writer.write({ a: "wraps around" });
    writer.write({ b: "follows" });
    expect(openReader().readAllValues()).toEqual({ a: "wraps around", b: "follows" });
    expect(writer.copier.drain()).toBe(true);
    expect(openReader().readAllValues()).toEqual({ a: "wraps around", b: "follows" });
  },
);

test("a pass bounds the journal, and copies only the keys that were not written again", () => {
  const { openWriter, openReader, journalPath } = createJournalFixture();
  const writer = openWriter();
  writer.write({ cold: "written once" });
  for (let round = 0; round < 110; round++) {
    writer.write(Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`k/${index}`, `${round}`])));
    if (writer.copier.planSliceIfDue()) writer.copier.copySlice();
  }
  const { start, end } = writer.journal.index;
  expect(end.sequence - start.sequence).toBeLessThan(50_000);
  expect(writer.connection.database.prepare("SELECT key FROM records").all()).toEqual([["cold"]]);
  writer.copier.drain();
  expect(statSync(journalPath).size).toBe(0);
  expect(openReader().getValue("k/999")).toBe("109");
});

test("a damaged value does not affect the other writes of its entry, and is copied as it is", () => {
  const { openWriter, openReader, damageText } = createJournalFixture();
  const writer = openWriter();
  writer.write({ a: "damaged", b: "intact" });
  damageText("damaged");
  // The value's own envelope, which this test omits, is what makes it unreadable.
  expect(openReader().readAllValues()).toEqual({ a: "eamaged", b: "intact" });
  openWriter().copier.drain();
  expect(openReader().readAllValues()).toEqual({ a: "eamaged", b: "intact" });
});

test("a corrupt start of the journal is reported", () => {
  const { openWriter, openReader } = createJournalFixture();
  openWriter().connection.database.exec("UPDATE journal_state SET state = replace(state, '[0,', '[1,')");
  expect(() => openReader().getValue("a")).toThrow("journal_state is corrupt");
});
