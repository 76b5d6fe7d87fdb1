import { createMutation } from "./create-mutation.ts";

const COPIER = "store/sqlite/journal/journal-copier.ts";
const ENTRY = "store/sqlite/journal/entry.ts";
const INDEX = "store/sqlite/journal/journal-index.ts";
const READER = "store/sqlite/journal/journal-reader.ts";
const RING_FILE = "store/sqlite/journal/ring-file.ts";
const ROW_COPIER = "store/sqlite/journal/row-copier.ts";
const WRITER = "store/sqlite/journal/journal-writer.ts";

export const journalMutations = [
  createMutation(
    "a reader syncs a journal entry above the high-water mark before it returns a value from it",
    "a reader finds an entry whose writer was killed before its sync",
    [READER, "if (sequence > this.index.syncedSequence) this.syncJournal();", ""],
  ),
  createMutation(
    "a reader does not trust a sync of the journal after one has failed",
    "a reader's own sync fails, and the next one would succeed",
    [READER, "if (this.syncFailure) throw this.syncFailure;", ""],
  ),
  createMutation(
    "a writer rewrites and syncs the journal entries above the high-water mark",
    "a writer finds an entry whose writer was killed before its sync",
    [WRITER, "if (index.end.sequence > index.syncedSequence) this.adoptUnsyncedEntries();", ""],
  ),
  createMutation(
    "a reader checks that an unsynced journal entry is still there",
    "a reader has indexed an unsynced entry that a failed sync then drops",
    [INDEX, "this.forgetEntriesIfLastIsGone();", ";"],
  ),
  createMutation(
    "a writer rewrites a journal entry without the gap after it",
    "a writer is killed before it syncs the return to offset 0",
    [WRITER, "entryBytes!", "boundaries[startIndex + 1]!.position - position"],
  ),
  createMutation(
    "a read past the end of the journal's file continues at offset 0",
    "a power failure leaves the high-water mark before a return to offset 0 that the rows do not have",
    [RING_FILE, "bytes.fill(0, start, start + maxCount);", "return bytes.fill(0, start);"],
  ),
  createMutation(
    "a journal entry above the high-water mark needs the checksum of its values",
    "a power failure tears the values of an unsynced entry, and not its keys",
    [ENTRY, "start.sequence >= syncedSequence", "false"],
  ),
  createMutation(
    "a failed transaction discards the writer's index of the journal",
    "a transaction fails after one of its commits was applied to the index",
    [WRITER, "index.clear();", ";"],
  ),
  createMutation(
    "a get is repeated if the journal's start has advanced",
    "the journal's space is reused between a get's lookup and its read of the value",
    [
      READER,
      "if (index.readState()) continue;",
      "if (index.boundaries.length === 0 && index.readState()) continue;",
    ],
  ),
  createMutation(
    "a listing reads a value again if the journal's start has passed it",
    "the journal's space is reused while a listing reads its values",
    [READER, "journalKeys.size === 0 || !index.readState()", "true"],
  ),
  createMutation(
    "a snapshot is repeated if the rows have changed since it read the journal",
    "a commit is copied to the rows between a snapshot's read of the journal and of the rows",
    [READER, "selectValue(database, SELECT_LAST_REVISION) === lastRevision", "true"],
  ),
  createMutation(
    "only a committed cursor shortens a pass over the journal",
    "a slice fails to commit, and the pass is finished by its writer and another in turn",
    [COPIER, "remaining[planIndex]!", "remaining.pop()!"],
  ),
  createMutation(
    "the journal returns to offset 0 by an entry",
    "a drain's transaction fails, and takes effect at a recovery after later writes",
    [COPIER, "writer.rewind();", ";"],
    [COPIER, "this.createSlice(keys, index.end)", "this.createSlice(keys, { ...index.end, position: 0 })"],
  ),
  createMutation(
    "a slice is copied only if the journal's state is the one that it was planned from",
    "another process drains the journal and reuses its space between a slice's planning and its copy",
    [ROW_COPIER, "if (state !== expectedState) return;", ""],
  ),
  createMutation(
    "a writer checks that the journal's lock file is still there",
    "the journal's lock file is deleted, so that another process would lock a new one",
    ["store/sqlite/journal/journal-lock.ts", "this.assertLinked();", ""],
  ),
  createMutation(
    "a write waits until the journal has room",
    "writers fill the journal faster than it is copied",
    [COPIER, "this.exceeds(MAX_SIZE) ? undefined", "false ? undefined"],
  ),
  createMutation(
    "a journal that ends below its high-water mark is damaged",
    "an acknowledged entry is damaged before another process has read it",
    [INDEX, "if (end.sequence >= syncedSequence) return;", "return;"],
  ),
  createMutation(
    "the rows record which journal entries they depend on",
    "an entry that superseded a skipped write is lost, together with the high-water mark",
    [COPIER, "requiredSequence: index.end.sequence", "requiredSequence: 0"],
  ),
  createMutation(
    "a journal entry's checksum continues that of the previous entry",
    "a lost entry is replaced by one of the same size, and its successor is still in the file",
    [ENTRY, "HEADER_BYTES), start.checksum)", "HEADER_BYTES))"],
  ),
];
