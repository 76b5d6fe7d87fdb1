/** The system queries by which an operator reads an entity on its node. They wait for no command, and change nothing. */
import { encodeValue } from "../../core/codec/value-codec.ts";
import { describeValue } from "../../core/describe-value.ts";
import { quote } from "../../core/text.ts";
import type { Range } from "../../entity/collections.ts";
import type { Method } from "../../entity/definition.ts";
import {
  type CollectionPage,
  type CollectionPageRequest,
  READ_COLLECTION_PAGE,
  READ_RECORD,
} from "../../rpc/system-methods.ts";
import { encodeCollection } from "../../store/records/collection-record.ts";
import { encodeEntityRecord, encodePageFields } from "../../store/records/entity-record.ts";
import { HandlerContext } from "../handlers/context.ts";
import { EncodedReply } from "../handlers/execute-handler.ts";
import type { Execution } from "../handlers/execution.ts";
import { FrameworkError } from "../handlers/handler-errors.ts";

/** In UTF-16 code units of encoded values. A page ends with the entry that exceeds it. */
const MAX_PAGE_LENGTH = 512 * 1024;
/** This many entries of the maximum size are within the limit of `getRange`. */
const ENTRIES_PER_READ = 26;

type Key = string | number;

interface CollectionHandle {
  getRange(range: Range<Key>): Promise<[Key, unknown][]>;
}

/** Replies in the stored format, without the dedup table and the entries of collections. */
const readRecord: Method = {
  name: READ_RECORD,
  kind: "query",
  schema: undefined,
  run(ctx: HandlerContext) {
    const { entity, handlerCall } = HandlerContext.getExecution(ctx);
    const { state, pendingWork, collections } = handlerCall.activation!.committer!.record;
    const summaries = collections?.collections.map((collection) => encodeCollection(collection, ""));
    const otherFields =
      (pendingWork?.toJson() ?? "") + encodePageFields(undefined, [], summaries && `[${summaries.join()}]`);
    const fields = { writeId: "", stateVersion: entity.definition.version, state, spilledUntil: 0 };
    return new EncodedReply(encodeEntityRecord(entity.idText, fields, "[]", otherFields));
  },
};

function getCollectionHandle(execution: Execution, { name, start }: CollectionPageRequest): CollectionHandle {
  const { name: type, collections } = execution.entity.definition;
  const kind = collections?.get(name)?.kind;
  if (!kind) {
    const names = [...(collections?.keys() ?? [])].join(", ") || "none";
    const message = `${type} has no collection ${quote(name)}; it has ${names}`;
    throw new FrameworkError({ code: "invalid_input", message });
  }
  if (start !== undefined && !(kind === "list" ? Number.isSafeInteger(start) : typeof start === "string")) {
    const expectedType = kind === "list" ? "an integer" : "a string";
    const message = `start must be ${expectedType} for the ${kind} ${name}; got ${describeValue(start)}`;
    throw new FrameworkError({ code: "invalid_input", message });
  }
  return (execution.collectionSession!.handles as Record<string, CollectionHandle>)[name]!;
}

const getSuccessor = (key: Key) =>
  typeof key === "number" ? Math.min(key + 1, Number.MAX_SAFE_INTEGER) : `${key}\0`;

/** `start` is inclusive in both directions. */
async function* iterateEntries(handle: CollectionHandle, { start, reverse }: CollectionPageRequest) {
  let bounds: Range<Key> = start === undefined ? {} : reverse ? { end: getSuccessor(start) } : { start };
  for (;;) {
    const entries = await handle.getRange({ ...bounds, reverse, limit: ENTRIES_PER_READ });
    yield* entries;
    if (entries.length < ENTRIES_PER_READ) return;
    const [lastKey] = entries.at(-1)!;
    bounds = reverse ? { end: lastKey } : { start: getSuccessor(lastKey) };
  }
}

const readCollectionPage: Method = {
  name: READ_COLLECTION_PAGE,
  kind: "query",
  schema: undefined,
  async run(ctx: HandlerContext, request: CollectionPageRequest) {
    const handle = getCollectionHandle(HandlerContext.getExecution(ctx), request);
    const page: CollectionPage = { entries: [], nextStart: null };
    let pageLength = 0;
    for await (const [key, value] of iterateEntries(handle, request)) {
      if (page.entries.length === request.limit || pageLength > MAX_PAGE_LENGTH) {
        page.nextStart = key;
        break;
      }
      const encodedValue = encodeValue(value, "entry");
      pageLength += encodedValue.length;
      page.entries.push([key, encodedValue]);
    }
    return new EncodedReply(JSON.stringify(page));
  },
};

export const inspectionMethods = [readRecord, readCollectionPage];
