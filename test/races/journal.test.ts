/** Processes that share the embedded store's journal, and are killed or overtaken between 2 steps. */
import { readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { afterEach, expect, test, vi } from "vitest";
import { getHighWaterMarkPath } from "../../store/sqlite/high-water-mark.ts";
import { JournalIndex } from "../../store/sqlite/journal/journal-index.ts";
import { encodeJournalState, UPDATE_JOURNAL_STATE } from "../../store/sqlite/journal/journal-state.ts";
import { RING_BYTES, RingFile } from "../../store/sqlite/journal/ring-file.ts";
import { getJournalLockPath } from "../../store/sqlite/layout.ts";
import { ABSENT } from "../../store/store.ts";
import { createJournalFixture, toValuesByKey } from "../store/sqlite/journal-fixture.ts";

afterEach(() => void vi.restoreAllMocks());

function throwFailure(): never {
  throw new Error("injected failure");
}

/** Leaves a complete entry that is neither synced nor below the high-water mark, as a killed writer does. */
function failNextSync(write: () => unknown) {
  const sync = vi.spyOn(RingFile.prototype, "sync").mockImplementationOnce(throwFailure);
  expect(write).toThrow("injected");
  return sync.mockClear();
}

/** Runs `action` once, when a reader has read the new entries and not yet their values. */
function runAfterNextEntries(action: () => void): void {
  const spy = vi.spyOn(JournalIndex.prototype, "readNewEntries").mockImplementation(function (
    this: JournalIndex,
  ) {
    spy.mockRestore();
    this.readNewEntries();
    action();
  });
}

const createValues = (count: number, value: string) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`k/${index}`, value]));

test("a reader finds an entry whose writer was killed before its sync", () => {
  const { openWriter, openReader } = createJournalFixture();
  const [writer, reader] = [openWriter(), openReader()];
  writer.write({ a: "synced" });
  const sync = failNextSync(() => writer.write({ b: "unsynced" }));
  expect(reader.getValue("a")).toBe("synced");
  expect(sync).not.toHaveBeenCalled();
  expect(reader.getValue("b")).toBe("unsynced");
  expect(sync).toHaveBeenCalledOnce();
});

test("a reader's own sync fails, and the next one would succeed", () => {
  const { openWriter, openReader } = createJournalFixture();
  const [writer, reader] = [openWriter(), openReader()];
  failNextSync(() => writer.write({ a: "unsynced" }));
  failNextSync(() => reader.getValue("a"));
  expect(() => reader.getValue("a")).toThrow("injected");
  writer.getRevision("a");
  expect(reader.getValue("a")).toBe("unsynced");
});

test("a writer finds an entry whose writer was killed before its sync", () => {
  const { openWriter } = createJournalFixture();
  const [killed, survivor] = [openWriter(), openWriter()];
  const sync = failNextSync(() => killed.write({ a: "unsynced" }));
  const write = vi.spyOn(RingFile.prototype, "write");
  expect(survivor.getRevision("a")).not.toBe(ABSENT);
  expect(Buffer.from(write.mock.calls[0]![1]).includes("unsynced")).toBe(true);
  expect(sync).toHaveBeenCalledAfter(write);
});

test("a reader has indexed an unsynced entry that a failed sync then drops", () => {
  const { openWriter, openReader, journalPath } = createJournalFixture();
  const [writer, reader] = [openWriter(), openReader()];
  writer.write({ a: "a1", b: "b1", c: "c1" });
  const syncedBytes = readFileSync(journalPath);
  failNextSync(() => writer.write({ a: "a2" }));
  expect(reader.getValue("c")).toBe("c1");
  writeFileSync(journalPath, syncedBytes);
  writer.write({ b: "b2" });
  expect(["a", "b"].map(reader.getValue)).toEqual(["a1", "b2"]);
});

test("a writer is killed before it syncs the return to offset 0", () => {
  const { openWriter, journalPath } = createJournalFixture();
  const writer = openWriter();
  writer.write({ a: "value" });
  failNextSync(() => writer.copier.drain());
  openWriter().write({ b: "value" });
  expect(statSync(journalPath).size).toBeLessThan(1024 * 1024);
});

test("a power failure leaves the high-water mark before a return to offset 0 that the rows do not have", () => {
  const { openWriter, openReader, journalPath } = createJournalFixture();
  const writer = openWriter();
  const start = { sequence: 0, position: RING_BYTES - 200, checksum: 1 };
  writer.connection.database
    .prepare(UPDATE_JOURNAL_STATE)
    .run(encodeJournalState({ start, requiredSequence: 0 }));
  vi.spyOn(RingFile.prototype, "preallocateAfter").mockReturnValue();
  writer.write({ a: "before" });
  writer.journal.runTransaction(() => writer.journal.rewind());
  writer.write({ b: "after" });
  truncateSync(getHighWaterMarkPath(journalPath));
  expect(openReader().readAllValues()).toEqual({ a: "before", b: "after" });
  openWriter().copier.drain();
  expect(openReader().readAllValues()).toEqual({ a: "before", b: "after" });
});

test("a power failure tears the values of an unsynced entry, and not its keys", () => {
  const { openWriter, openReader, damageText } = createJournalFixture();
  const writer = openWriter();
  writer.write({ a: "old", b: "old" });
  failNextSync(() => writer.write({ a: "new", b: "torn" }));
  damageText("torn");
  expect(openReader().readAllValues()).toEqual({ a: "old", b: "old" });
  openWriter().write({ b: "later" });
  expect(openReader().readAllValues()).toEqual({ a: "old", b: "later" });
});

test("the disk is full when a writer appends an entry", () => {
  const { openWriter, openReader } = createJournalFixture();
  const writer = openWriter();
  const [revision] = writer.write({ a: "old" });
  vi.spyOn(RingFile.prototype, "write").mockImplementationOnce(throwFailure);
  expect(() => writer.write({ a: "lost" })).toThrow("injected");
  expect(writer.getRevision("a")).toBe(revision);
  writer.write({ b: "later" });
  expect(openReader().readAllValues()).toEqual({ a: "old", b: "later" });
});

test("a transaction fails after one of its commits was applied to the index", () => {
  const { journal, write, getRevision } = createJournalFixture().openWriter();
  const [revision] = write({ a: "old" });
  expect(() => journal.runTransaction(() => (journal.write("a", "lost"), throwFailure()))).toThrow(
    "injected",
  );
  expect(getRevision("a")).toBe(revision);
});

test("the journal's space is reused between a get's lookup and its read of the value", () => {
  const { openWriter, openReader } = createJournalFixture();
  const [writer, reader] = [openWriter(), openReader()];
  writer.write({ a: "a-value" });
  reader.getValue("a");
  runAfterNextEntries(() => (writer.copier.drain(), writer.write({ b: "b-value" })));
  expect(reader.getValue("a")).toBe("a-value");
});

test("the journal's space is reused while a listing reads its values", () => {
  const { openWriter, openReader, journalPath } = createJournalFixture();
  const [writer, reader] = [openWriter(), openReader()];
  writer.write({ "k/a": "a-value" });
  reader.getValue("k/a");
  const spy = vi.spyOn(JournalIndex.prototype, "getSortedKeys").mockImplementation(function (
    this: JournalIndex,
    prefix,
  ) {
    spy.mockRestore();
    writer.copier.copySliceUpTo(writer.copier.readLastSequence());
    this.file.truncate(0);
    return this.getSortedKeys(prefix);
  });
  expect(toValuesByKey([reader.list("k/", 10)])).toEqual({ "k/a": "a-value" });
  expect(statSync(journalPath).size).toBe(0);
});

test("a commit is copied to the rows between a snapshot's read of the journal and of the rows", () => {
  const { openWriter, openReader } = createJournalFixture();
  const [writer, reader] = [openWriter(), openReader()];
  writer.write({ a: "old", b: "old" });
  writer.copier.drain();
  writer.write({ a: "old" });
  runAfterNextEntries(() => (writer.write({ a: "new", b: "new" }), writer.copier.drain()));
  expect(reader.readAllValues()).toEqual({ a: "new", b: "new" });
});

test("a slice fails to commit, and the pass is finished by its writer and another in turn", () => {
  const { openWriter, openReader } = createJournalFixture();
  const writers = [openWriter(), openWriter()] as const;
  const values = createValues(4000, "v");
  writers[0].write(values);
  const sequence = writers[0].copier.readLastSequence();
  expect(writers[1].copier.copySliceUpTo(sequence)).toBe(false);
  vi.spyOn(writers[0].connection, "raiseLastRevision").mockImplementationOnce(throwFailure);
  expect(() => writers[0].copier.copySliceUpTo(sequence)).toThrow("injected");
  expect([0, 1, 0].map((index) => writers[index]!.copier.copySliceUpTo(sequence))).toEqual([
    false,
    false,
    true,
  ]);
  expect(openReader().readAllValues()).toEqual(values);
});

test("a drain's transaction fails, and takes effect at a recovery after later writes", () => {
  const { openWriter, openReader } = createJournalFixture();
  const writer = openWriter();
  writer.write({ a: "old" });
  let failedState = "";
  vi.spyOn(writer.connection, "raiseLastRevision").mockImplementationOnce(() => {
    const { end } = writer.journal.index;
    failedState = encodeJournalState({ start: { ...end, position: 0 }, requiredSequence: end.sequence });
    return throwFailure();
  });
  expect(() => writer.copier.drain()).toThrow("injected");
  writer.write({ a: "acknowledged" });
  writer.connection.database.prepare(UPDATE_JOURNAL_STATE).run(failedState);
  expect(openReader().getValue("a")).toBe("acknowledged");
});

test("writers fill the journal faster than it is copied", () => {
  const { openWriter, openReader } = createJournalFixture();
  const writer = openWriter();
  writer.write({ first: "kept" });
  const largeValue = "x".repeat(8 * 1024 * 1024);
  for (let round = 0; round < 18; round++) writer.write({ large: round + largeValue });
  const reader = openReader();
  expect(reader.getValue("first")).toBe("kept");
  expect(reader.getValue("large") === 17 + largeValue).toBe(true);
});

test("an acknowledged entry is damaged before another process has read it", () => {
  const { openWriter, openReader, damageText } = createJournalFixture();
  const [writer, otherWriter, reader] = [openWriter(), openWriter(), openReader()];
  writer.write({ a: "old" });
  writer.write({ a: "new", "damaged-key": "" });
  damageText("damaged-key");
  expect(() => reader.getValue("a")).toThrow("ends at write 1 but write 3 was committed");
  expect(() => otherWriter.write({ a: "overwritten" })).toThrow("ends at write 1");
});

test("an entry that superseded a skipped write is lost, together with the high-water mark", () => {
  const { openWriter, openReader, damageText, journalPath } = createJournalFixture();
  const writer = openWriter();
  writer.write({ a: "skipped", b: "copied" });
  const sequence = writer.copier.readLastSequence();
  writer.write({ a: "lost", "damaged-key": "" });
  writer.copier.copySliceUpTo(sequence);
  damageText("damaged-key");
  truncateSync(getHighWaterMarkPath(journalPath));
  expect(() => openReader().getValue("a")).toThrow(/restore a backup$/);
});

test("a lost entry is replaced by one of the same size, and its successor is still in the file", () => {
  const { openWriter, openReader, damageText, journalPath } = createJournalFixture();
  const writer = openWriter();
  writer.write({ "damaged-key": "old" });
  writer.write({ successor: "lost" });
  damageText("damaged-key");
  truncateSync(getHighWaterMarkPath(journalPath));
  openWriter().write({ "damaged-key": "new" });
  expect(openReader().readAllValues()).toEqual({ "damaged-key": "new" });
});

test("another process drains the journal and reuses its space between a slice's planning and its copy", () => {
  const { openWriter, openReader } = createJournalFixture();
  const [writer, otherWriter] = [openWriter(), openWriter()];
  writer.write({ a: "a-value" });
  const spy = vi.spyOn(writer.connection, "runTransaction").mockImplementation((copy) => {
    spy.mockRestore();
    otherWriter.copier.drain();
    otherWriter.write({ b: "b-value" });
    return writer.connection.runTransaction(copy);
  });
  writer.copier.copySlice(writer.copier.readLastSequence());
  expect(openReader().readAllValues()).toEqual({ a: "a-value", b: "b-value" });
});

test("a key is written again while a slice copies its earlier value", () => {
  const { openWriter, openReader } = createJournalFixture();
  const [writer, otherWriter] = [openWriter(), openWriter()];
  const [oldRevision] = writer.write({ a: "old" });
  let newRevision: number | undefined;
  const spy = vi.spyOn(writer.connection, "storeRow").mockImplementation((...parameters) => {
    spy.mockRestore();
    writer.connection.storeRow(...parameters);
    expect(otherWriter.getRevision("a")).toBe(oldRevision);
    [newRevision] = otherWriter.write({ a: "new" });
  });
  expect(writer.copier.copySliceUpTo(writer.copier.readLastSequence())).toBe(true);
  expect(openReader().getMany(["a"])).toEqual([{ value: "new", revision: newRevision }]);
  expect(writer.getRevision("a")).toBe(newRevision);
});

test("the journal's lock file is deleted, so that another process would lock a new one", () => {
  const { openWriter, openReader, path } = createJournalFixture();
  const writer = openWriter();
  rmSync(getJournalLockPath(path));
  expect(() => writer.write({ a: "unlocked" })).toThrow("journal.lock was deleted or replaced");
  openWriter().write({ b: "locked" });
  expect(openReader().readAllValues()).toEqual({ b: "locked" });
});
