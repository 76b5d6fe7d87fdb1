/**
 * Converts a frame's rows to the wire's columnar tables, and back. Fields that rows tend to share are
 * dictionary-encoded as "kinds". A field added to the schema is a type error here until every function handles it.
 */
import { shardling } from "#wire";
import type { Call, CallKind, Frame, MessageFields, Reply, ReplyKind } from "./frames.ts";

const { v1 } = shardling;

/** A row is compared with only the last 8 kinds, so that encoding is linear even if all rows differ. */
const MAX_KINDS_SEARCHED = 8;

type Columns<Table> = Record<keyof MessageFields<Table>, unknown[]>;
/** A comparison narrows a field of this type from `unknown`, so the compiler can tell which fields were compared. */
type Uncompared<Kind> = Record<keyof Kind, unknown>;
/** `true` only if every field is listed and narrowed. A row would otherwise take another row's value for that field. */
type AllCompared<Kind, Fields> = Fields extends Kind ? true : never;

export function encodeFrame(frame: Partial<Frame>): Uint8Array {
  const { calls, replies, ping, goodbye, wantTable, tableJson, zone } = frame;
  return v1.Frame.encode({
    calls: calls?.length ? toCallTable(calls) : null,
    replies: replies?.length ? toReplyTable(replies) : null,
    ping,
    goodbye,
    wantTable,
    tableJson,
    zone,
  } satisfies Record<keyof Frame, unknown> as shardling.v1.Frame).finish(true);
}

/** Throws if `bytes` is not a valid frame. */
export function decodeFrame(bytes: Uint8Array): Frame {
  const { calls, replies, ping, goodbye, wantTable, tableJson, zone } = v1.Frame.decode(bytes);
  return {
    calls: calls ? toCallRows(calls as shardling.v1.Calls) : [],
    replies: replies ? toReplyRows(replies as shardling.v1.Replies) : [],
    ping,
    goodbye,
    wantTable,
    tableJson,
    zone,
  };
}

/** Returns the index of the kind of `row`. A row serves as its own kind, since the encoder ignores the other fields. */
function findOrAddKind<Row>(row: Row, kinds: Row[], hasSameKind: (a: Row, b: Row) => boolean): number {
  const firstIndex = Math.max(0, kinds.length - MAX_KINDS_SEARCHED);
  for (let index = kinds.length - 1; index >= firstIndex; index--)
    if (hasSameKind(row, kinds[index]!)) return index;
  return kinds.push(row) - 1;
}

// prettier-ignore
function hasSameCallKind(a: Uncompared<CallKind>, b: CallKind): boolean {
  return (
    a.method === b.method && a.caller === b.caller && a.type === b.type && a.composite === b.composite &&
    a.resent === b.resent && a.after === b.after && a.depth === b.depth && a.since === b.since &&
    a.user === b.user && a.traceparent === b.traceparent && a.direct === b.direct &&
    a.metadata === b.metadata && a.origin === b.origin &&
    (true satisfies AllCompared<CallKind, {
      method: typeof a.method; caller: typeof a.caller; type: typeof a.type; composite: typeof a.composite;
      resent: typeof a.resent; after: typeof a.after; depth: typeof a.depth; since: typeof a.since;
      user: typeof a.user; traceparent: typeof a.traceparent; direct: typeof a.direct;
      metadata: typeof a.metadata; origin: typeof a.origin;
    }>)
  );
}

// prettier-ignore
function hasSameReplyKind(a: Uncompared<ReplyKind>, b: ReplyKind): boolean {
  return (
    a.status === b.status && a.tableVersion === b.tableVersion && a.isQuery === b.isQuery &&
    a.ttlMs === b.ttlMs && a.staleMs === b.staleMs && a.ageMs === b.ageMs &&
    (true satisfies AllCompared<ReplyKind, {
      status: typeof a.status; tableVersion: typeof a.tableVersion; isQuery: typeof a.isQuery;
      ttlMs: typeof a.ttlMs; staleMs: typeof a.staleMs; ageMs: typeof a.ageMs;
    }>)
  );
}

/** The columns have no declared type. The compiler infers each from its `push`, and rejects one that has none. */
// prettier-ignore
function toCallTable(calls: Call[]) {
  const kinds: Call[] = [];
  const kind = [], tag = [], id = [], input = [], timeoutMs = [], sequence = [], mark = [], writeAgeMs = [];
  const idempotencyKey = [];
  const hasIdempotencyKeys = calls.some((call) => call.idempotencyKey !== "");
  for (const call of calls) {
    kind.push(findOrAddKind(call, kinds, hasSameCallKind));
    tag.push(call.tag);
    id.push(call.id);
    input.push(call.input);
    timeoutMs.push(call.timeoutMs);
    sequence.push(call.sequence);
    mark.push(call.mark);
    writeAgeMs.push(call.writeAgeMs);
    if (hasIdempotencyKeys) idempotencyKey.push(call.idempotencyKey);
  }
  return {
    kinds, kind, tag, id, input, timeoutMs, sequence, mark, writeAgeMs, idempotencyKey,
  } satisfies Columns<shardling.v1.Calls>;
}

function toReplyTable(replies: Reply[]) {
  const kinds: Reply[] = [];
  const kind = [];
  const tag = [];
  const payload = [];
  for (const reply of replies) {
    kind.push(findOrAddKind(reply, kinds, hasSameReplyKind));
    tag.push(reply.tag);
    payload.push(reply.payload);
  }
  return { kinds, kind, tag, payload } satisfies Columns<shardling.v1.Replies>;
}

function checkTable({ kind, kinds }: { kind: number[]; kinds: unknown[] }, columns: unknown[][]): void {
  const invalidColumn = columns.find(({ length }) => length !== kind.length);
  if (invalidColumn) throw new Error(`a column has ${invalidColumn.length} rows; expected ${kind.length}`);
  const invalidIndex = kind.find((index) => index >= kinds.length);
  if (invalidIndex !== undefined)
    throw new Error(`the kind index ${invalidIndex} is out of range; the table has ${kinds.length} kinds`);
}

function toCallRows(table: shardling.v1.Calls): Call[] {
  const { tag, id, input, timeoutMs, sequence, mark, writeAgeMs, idempotencyKey: keys } = table;
  const hasKeys = keys.length > 0;
  checkTable(table, [tag, id, input, timeoutMs, sequence, mark, writeAgeMs, ...(hasKeys ? [keys] : [])]);
  return table.kind.map((kindIndex, row) => {
    const kind = table.kinds[kindIndex] as shardling.v1.CallKind;
    // The same property order as `createCall`, so that all calls have the same hidden class.
    // prettier-ignore
    return {
      tag: tag[row]!, type: kind.type, id: id[row]!, composite: kind.composite, method: kind.method,
      input: input[row]!, timeoutMs: timeoutMs[row]!, caller: kind.caller, sequence: sequence[row]!, mark: mark[row]!,
      resent: kind.resent, idempotencyKey: hasKeys ? keys[row]! : "", after: kind.after, depth: kind.depth,
      since: kind.since, writeAgeMs: writeAgeMs[row]!, user: kind.user, traceparent: kind.traceparent,
      direct: kind.direct, metadata: kind.metadata, origin: kind.origin,
    };
  });
}

function toReplyRows(table: shardling.v1.Replies): Reply[] {
  const { tag, payload } = table;
  checkTable(table, [tag, payload]);
  return table.kind.map((kindIndex, row) => {
    const kind = table.kinds[kindIndex] as shardling.v1.ReplyKind;
    const { status, tableVersion, isQuery, ttlMs, staleMs, ageMs } = kind;
    return { tag: tag[row]!, status, payload: payload[row]!, tableVersion, isQuery, ttlMs, staleMs, ageMs };
  });
}
