import type { DamagedRecord } from "../store.ts";
import type { StreamApi } from "./jetstream-api.ts";
import type { Reader } from "./reader.ts";
import type { Subjects } from "./subjects.ts";

/** Bounds memory, since each response can have 1 MiB. */
const READ_CONCURRENCY = 32;

export interface RecordSource {
  stream: StreamApi;
  subjects: Subjects;
  reader: Reader;
  /** Repeats a read after a transient failure, so that 1 lost request does not fail a scan of millions of keys. */
  retryRead: <Result>(read: () => Promise<Result>) => Promise<Result>;
}

/** A scan skips a message whose checksum fails, so only the subject index names its key. */
export async function findUnloadableRecords(source: RecordSource, filter: string): Promise<DamagedRecord[]> {
  const { stream, subjects, reader, retryRead } = source;
  const damaged: DamagedRecord[] = [];
  const checkSubject = async (subject: string) => {
    if (await stream.readLastMessage(subject)) return;
    const record = await reader.readRecord(subject, true);
    if (record && "reason" in record) damaged.push({ key: subjects.parseKey(subject), ...record });
  };
  for (let offset = 0; ;) {
    const indexedSubjects = await retryRead(() => stream.listSubjects(filter, offset));
    if (indexedSubjects.length === 0) return damaged;
    offset += indexedSubjects.length;
    for (let start = 0; start < indexedSubjects.length; start += READ_CONCURRENCY)
      await Promise.all(
        indexedSubjects
          .slice(start, start + READ_CONCURRENCY)
          .map((subject) => retryRead(() => checkSubject(subject))),
      );
  }
}
