/**
 * An incarnation has up to 2 crash records, each with 1 writer:
 *
 *   report     the watchdog thread names the handler that is about to end the process
 *   attempts   the main thread lists the suspects that it is running
 */
import { encodeJson } from "../core/codec/json-text.ts";
import { readText } from "../store/access/read-record.ts";
import { ABSENT, type Revision, type Store } from "../store/store.ts";
import { assertNotUnknown } from "../store/write-result.ts";
import { type Attempt, type CrashRecord, crashRecordCodec } from "./codecs/crash-record.ts";

export { type Attempt, type CrashRecord, crashRecordCodec };

/** `crash/INCARNATION/KIND`, in the cluster's store. */
export const CRASH_RECORD_PREFIX = "crash/";

export function getCrashRecordKey(incarnation: string, kind: "report" | "attempts"): string {
  return `${CRASH_RECORD_PREFIX}${incarnation}/${kind}`;
}

export const parseIncarnation = (crashRecordKey: string) => crashRecordKey.split("/")[1]!;

/**
 * Replaces the record, or removes it if `record` is undefined, and returns the new revision. It reads the current one
 * unless `knownRevision` is given. Throws unless the write was accepted.
 */
export async function writeCrashRecord(
  store: Store,
  key: string,
  record: CrashRecord | undefined,
  knownRevision?: Revision,
): Promise<Revision> {
  const revision = knownRevision ?? (await readText(store, "get", key)).revision;
  if (!record && revision === ABSENT) return ABSENT;
  const result = await (record
    ? store.put(key, encodeJson(crashRecordCodec, record), revision)
    : store.remove(key, revision));
  assertNotUnknown(result);
  if (result.outcome !== "accepted") throw new Error(`${key} was not at revision ${revision}`);
  return result.revision;
}
