/** Operations on dead letters: sends, tasks and timers that failed permanently, and items that an operator skipped. */
import { getStateStore } from "../cluster/store-pairing.ts";
import { parseJson } from "../core/codec/json.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { decodeId, formatEntityLabel } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import { createCallTarget } from "../rpc/client/entity-proxy.ts";
import { type DeadLetterResolution, RESOLVE_DEAD_LETTERS } from "../rpc/system-methods.ts";
import { PENDING_WORK_INDEX_PREFIX } from "../store/records/keys.ts";
import { decodeIndexEntry, type IndexEntry } from "../store/records/pending-work-index.ts";
import { type AdminContext, readCurrentTable } from "./context.ts";
import { describeDeadLetter } from "./describe-pending-work.ts";
import {
  type EntityInput,
  parseChoice,
  parseEntityType,
  parsePositiveInteger,
  parseString,
} from "./parse-input.ts";
import { callSystemMethod, readPendingRecord } from "./pending-records.ts";

const INDEX_PAGE_SIZE = 5000;
/** In characters of JSON. */
const MAX_PAGE_LENGTH = 4 * 1024 * 1024;

function parseCursor(cursor: string): [indexCursor: string | null, skipCount: number] {
  const parts = parseJson(parseString(cursor, "cursor"), "cursor");
  if (Array.isArray(parts) && Number.isInteger(parts[1])) return parts as [string | null, number];
  return throwInvalidInput(`cursor must be the cursor of the previous page; got ${quote(cursor)}`);
}

async function readDeadLetters(context: AdminContext, entry: IndexEntry) {
  const pendingRecord = await readPendingRecord(context, entry);
  if (!pendingRecord) return [];
  const { target, record } = pendingRecord;
  const entity = { type: target.type, id: decodeId(target) };
  return record.deadLetters.map((deadLetter) => ({ ...entity, ...describeDeadLetter(deadLetter) }));
}

/** Returns 1 page, which may be empty and still have a cursor. `skipCount` resumes within a page of the index. */
export async function listDeadLetters(
  context: AdminContext,
  { type, cursor }: { type?: string | undefined; cursor?: string | undefined },
) {
  if (type !== undefined) parseEntityType(await readCurrentTable(context), type);
  const [indexCursor, skipCount] = cursor ? parseCursor(cursor) : [null, 0];
  const page = await getStateStore(context).list(
    PENDING_WORK_INDEX_PREFIX,
    INDEX_PAGE_SIZE,
    indexCursor ?? undefined,
  );
  const deadLetters: Awaited<ReturnType<typeof readDeadLetters>> = [];
  let pageLength = 0;
  for (const [index, { value }] of page.entries.entries()) {
    const entry = index < skipCount ? undefined : decodeIndexEntry(value);
    if (!entry?.hasDeadLetters || (type ?? entry.type) !== entry.type) continue;
    if (pageLength > MAX_PAGE_LENGTH) return { deadLetters, cursor: JSON.stringify([indexCursor, index]) };
    const entityDeadLetters = await readDeadLetters(context, entry);
    deadLetters.push(...entityDeadLetters);
    pageLength += JSON.stringify(entityDeadLetters).length;
  }
  return { deadLetters, cursor: page.cursor === undefined ? undefined : JSON.stringify([page.cursor, 0]) };
}

export async function resolveDeadLetters(
  context: AdminContext,
  { type, id, action, sequence }: DeadLetterResolution & EntityInput,
) {
  parseChoice(action, "action", ["replay", "drop"]);
  // JSON encodes NaN as null, which would otherwise select every dead letter.
  if (sequence !== undefined) parsePositiveInteger(sequence, "sequence", Number.MAX_SAFE_INTEGER);
  const target = createCallTarget(type, id);
  const count = await callSystemMethod<number>(context, target, RESOLVE_DEAD_LETTERS, { action, sequence });
  if (count > 0) return { count };
  const selection = sequence === undefined ? "dead letters" : `dead letter ${sequence}`;
  return throwInvalidInput(`${formatEntityLabel(type, target)} has no ${selection}`);
}
