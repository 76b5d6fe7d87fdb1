/** Reads the records that the pending-work index names, and calls their entities' system methods. */
import { getStateStore } from "../cluster/store-pairing.ts";
import { decodeValue, encodeValue } from "../core/codec/value-codec.ts";
import { Semaphore } from "../core/semaphore.ts";
import { getTypePlacement } from "../placement/type-catalog.ts";
import type { CallTarget } from "../rpc/calls.ts";
import { readText } from "../store/access/read-record.ts";
import { decodeEntityRecord, type EntityRecord } from "../store/records/entity-record.ts";
import { getEntityPath, PENDING_WORK_INDEX_PREFIX, RECORD_PREFIX } from "../store/records/keys.ts";
import { decodeIndexEntry, type IndexEntry } from "../store/records/pending-work-index.ts";
import type { AdminContext } from "./context.ts";
import { parseString } from "./parse-input.ts";

const ENTITIES_PER_PAGE = 500;
const MAX_CONCURRENT_READS = 8;
/** Less than the CLI's timeout, so that the CLI shows this call's error. */
const SYSTEM_CALL_TIMEOUT_MS = 7000;

export interface PendingRecord {
  target: CallTarget;
  record: EntityRecord;
}

/** Returns undefined for an unreadable record, so that the other entities are still listed. Its node logs the error. */
export async function readPendingRecord(
  context: AdminContext,
  { type, idText }: IndexEntry,
): Promise<PendingRecord | undefined> {
  const key = RECORD_PREFIX + getEntityPath(type, idText);
  const { value } = await readText(getStateStore(context), "get", key);
  const composite = Boolean(getTypePlacement(context.tableCache.table?.types ?? {}, type)?.id);
  if (value === undefined) return undefined;
  try {
    return { target: { type, id: idText, composite }, record: decodeEntityRecord(value, key) };
  } catch {
    return undefined;
  }
}

/** Visits 1 page of the index, and holds only a few records at a time. Returns the cursor of the next page, if any. */
export async function visitPendingRecords(
  context: AdminContext,
  cursor: string | undefined,
  visit: (pendingRecord: PendingRecord) => void,
): Promise<string | undefined> {
  if (cursor !== undefined) parseString(cursor, "cursor");
  const page = await getStateStore(context).list(PENDING_WORK_INDEX_PREFIX, ENTITIES_PER_PAGE, cursor);
  const semaphore = new Semaphore(MAX_CONCURRENT_READS);
  const visitEntry = async (text: string) => {
    const entry = decodeIndexEntry(text);
    const pendingRecord = entry && (await readPendingRecord(context, entry));
    if (pendingRecord) visit(pendingRecord);
  };
  await Promise.all(page.entries.map(({ value }) => semaphore.run(() => visitEntry(value))));
  return page.cursor;
}

/** Returns the reply without decoding it. */
export async function callSystemMethodForText(
  { rpcClient }: AdminContext,
  target: CallTarget,
  method: string,
  input: unknown,
  timeoutMs = SYSTEM_CALL_TIMEOUT_MS,
): Promise<string> {
  const encodedInput = encodeValue(input, "argument");
  return (await rpcClient.call(target, method, encodedInput, { timeoutMs }, (text) => text)) as string;
}

export async function callSystemMethod<Result>(
  ...parameters: Parameters<typeof callSystemMethodForText>
): Promise<Result> {
  return decodeValue(await callSystemMethodForText(...parameters)) as Result;
}
