/**
 * JetStream keeps no replaced messages, so a snapshot is a scan that verifies that nothing changed while it ran.
 *
 * A put leaves a later message under the prefix. A removal is purged and leaves none, but it lowers the number of
 * subjects. So the scan is consistent if the last sequence and the subject count are the same before and after it.
 */
import { ShardlingError } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import type { Page } from "../store.ts";
import { decodeKeyMessage } from "./message-codec.ts";
import { PageBuilder } from "./page-builder.ts";
import type { ScanMessages } from "./scan.ts";
import { findUnloadableRecords, type RecordSource } from "./unloadable-records.ts";

const MESSAGES_PER_SCAN = 1000;

export interface SnapshotSource extends RecordSource {
  scanMessages: ScanMessages;
}

export async function* readSnapshot(source: SnapshotSource, prefix: string): AsyncGenerator<Page> {
  const { stream, subjects, reader, scanMessages, retryRead } = source;
  const filter = subjects.getPrefixFilter(prefix);
  const readLastSequence = async () =>
    (await retryRead(() => reader.readConfirmedMessage(filter)))?.sequence ?? 0;
  const countSubjects = () =>
    retryRead(async () => stream.countSubjects(filter, await reader.writeBarrier()));
  const createChangeError = () =>
    new ShardlingError(
      "unavailable",
      `keys under prefix ${quote(prefix)} were written during the snapshot; NATS has no snapshot of live data, so stop every writer`,
    );

  const lastSequence = await readLastSequence();
  const subjectCount = await countSubjects();
  let readCount = 0;
  for (let nextSequence = 1; nextSequence <= lastSequence;) {
    const { messages, isComplete } = await retryRead(() =>
      scanMessages(stream, filter, nextSequence, MESSAGES_PER_SCAN),
    );
    // A lagging replica, or a crash between a write and its rollup, shows messages that have been replaced.
    const currentMessages = await Promise.all(
      messages.map(({ subject, data }) => retryRead(() => stream.readLastMessage(subject, data.length))),
    );
    let page = new PageBuilder();
    for (const [index, { subject, sequence }] of messages.entries()) {
      const current = currentMessages[index];
      if (current && current.sequence > lastSequence) throw createChangeError();
      if (current?.sequence !== sequence) continue;
      readCount++;
      page.addRecord(
        subjects.parseKey(subject),
        await retryRead(() => reader.resolveRecord(subject, decodeKeyMessage(current))),
      );
      if (!page.isFull) continue;
      yield page.buildPage();
      page = new PageBuilder();
    }
    if (page.recordCount > 0) yield page.buildPage();
    if (isComplete) break;
    nextSequence = messages.at(-1)!.sequence + 1;
  }
  const unloadable = readCount < subjectCount ? await findUnloadableRecords(source, filter) : [];
  if (unloadable.length > 0) yield { entries: [], damaged: unloadable };
  if ((await countSubjects()) !== subjectCount || (await readLastSequence()) !== lastSequence)
    throw createChangeError();
  if (readCount + unloadable.length !== subjectCount) {
    throw new ShardlingError(
      "unreadable",
      `the snapshot is incomplete: stream ${stream.name} has ${subjectCount} keys under prefix ${quote(prefix)}, and ${readCount} could be read`,
    );
  }
}
