/** The queries of the index entity. Their arguments come from any client. */
import { decodePageCursor, encodePageCursor } from "../../core/codec/page-cursor.ts";
import { encodeValue } from "../../core/codec/value-codec.ts";
import { describeValue } from "../../core/describe-value.ts";
import { getErrorMessage, isShardlingError, ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { checkKnownOptions } from "../../core/validate-options.ts";
import type { EntityDefinition } from "../../entity/definition.ts";
import { checkValue } from "../../entity/validate-spec.ts";
import { BUILT_IN_PREFIX } from "../../placement/type-catalog.ts";
import { getPartitionId, hashIndexKey, INDEX_ENTITY_TYPE } from "../../rpc/index-protocol.ts";
import { READ_INDEX_ROWS } from "../../rpc/system-methods.ts";
import { listStoredIds } from "../../store/records/list-entities.ts";
import { HandlerContext } from "../handlers/context.ts";
import { EncodedReply } from "../handlers/execute-handler.ts";
import type { Execution } from "../handlers/execution.ts";
import { FrameworkError } from "../handlers/handler-errors.ts";
import { readHolder } from "./claims.ts";
import { decodeEntityId, encodeIndexPage, encodePageItem } from "./page-items.ts";

const DEFAULT_LIMIT = 100;
const MAX_LIMIT = 1000;
/** In a row key, the hash of the key is followed by an ASCII character. */
const AFTER_ROW_KEYS = "\x80";
/** A page ends early at this size, so that its reply stays below the limit of a value. */
export const MAX_PAGE_BYTES = 192 * 1024;

interface PageOptions {
  limit?: number | undefined;
  cursor?: unknown;
}

interface IndexQuery extends PageOptions {
  key: unknown;
  reverse?: boolean;
}

function getHostedType({ services }: Execution, type: string): EntityDefinition {
  const definition = type.startsWith(BUILT_IN_PREFIX)
    ? undefined
    : services.entityRegistry.findType(type)?.definition;
  if (definition) return definition;
  throw new ShardlingError("unknown_type", `there is no entity type ${quote(type)}`);
}

export function parseLimit(options: PageOptions, optionNames: string[]): number {
  checkValue(typeof options === "object" && options !== null, "the options must be an object", options);
  checkKnownOptions(options, optionNames, "option");
  const { limit = DEFAULT_LIMIT } = options;
  checkValue(
    Number.isInteger(limit) && limit >= 1 && limit <= MAX_LIMIT,
    `limit must be an integer from 1 to ${MAX_LIMIT}`,
    limit,
  );
  return limit;
}

/** Returns the last row key of the previous page. */
function decodeCursor(cursor: unknown, keyHash: string): string {
  const rowKey = decodePageCursor(keyHash, cursor);
  // Anyone can compute the checksum, and middleware may have authorized only this key.
  if (rowKey?.startsWith(keyHash)) return rowKey;
  throwInvalidInput(`cursor ${describeValue(cursor)} is not from a query of this index and key`);
}

/** Every error is a refusal: none is the fault of a handler, and a store's error is transient. */
export function defineQuery<Input>(run: (execution: Execution, input: Input) => Promise<unknown>) {
  return (ctx: unknown, input: Input) => {
    const execution = HandlerContext.getExecution(ctx as HandlerContext);
    return execution.services.interceptor
      .runAsNode(() => run(execution, input))
      .catch((error: unknown) => {
        if (!isShardlingError(error))
          throw new FrameworkError({ code: "unavailable", message: getErrorMessage(error) });
        const { code, message, retryAfterMs } = error;
        throw new FrameworkError({ code, message, retryAfterMs });
      });
  };
}

export const listEntities = defineQuery(async (execution, options: PageOptions | undefined = {}) => {
  const definition = getHostedType(execution, execution.entity.idText);
  if (!definition.durable)
    throwInvalidInput(`${definition.name} is not durable, so it has no stored entities`);
  const limit = parseLimit(options, ["limit", "cursor"]);
  const { entities, cursor } = await listStoredIds(
    execution.services.store,
    definition.name,
    limit,
    options.cursor,
  );
  const items = entities.flatMap(({ idText }) =>
    idText === undefined ? [] : { id: decodeEntityId(definition, idText) },
  );
  return { items, ...(cursor !== undefined && { cursor }) };
});

export const queryIndex = defineQuery(async (execution, query: IndexQuery) => {
  const { services, entity, handlerCall } = execution;
  const [type = "", index = ""] = entity.idText.split("/");
  const definition = getHostedType(execution, type);
  const { isUnique } = definition.indexes?.get(index) ?? {};
  if (isUnique === undefined) {
    services.indexStatus.assertNodesAgree(type, index);
    const names = [...(definition.indexes?.keys() ?? [])].join(", ") || "none";
    throwInvalidInput(`${type} has no index ${quote(index)}; it has ${names}`);
  }
  const limit = parseLimit(query, ["key", "reverse", "limit", "cursor"]);
  const { key, reverse = false, cursor } = query;
  checkValue(typeof reverse === "boolean", "reverse must be true or false", reverse);
  const keyHash = hashIndexKey(type, index, key);
  const lastRowKey = cursor === undefined ? undefined : decodeCursor(cursor, keyHash);
  // This query's snapshot predates the wait, and so may lack rows of the backfill.
  const isSnapshotComplete = services.indexStatus.hasReached(definition, index, "ready");
  if (!isSnapshotComplete) await services.indexStatus.waitUntilReady(definition, index);

  if (isUnique) {
    const holder = await readHolder(services.store, type, { index, rowKey: keyHash, isUnique });
    return encodeIndexPage(holder ? [encodePageItem(definition, holder.idText, holder.row.value)] : []);
  }
  const partitionId = getPartitionId(type, index, keyHash);
  if (partitionId !== entity.idText || !isSnapshotComplete) {
    const target = { type: INDEX_ENTITY_TYPE, id: partitionId, composite: false };
    const timeoutMs = Math.max(1, handlerCall.deadline - services.runtime.now());
    return services.peerClient
      .getRpcClient(handlerCall.depth + 1)
      .call(
        target,
        READ_INDEX_ROWS,
        encodeValue(query, "argument"),
        { timeoutMs },
        (text) => new EncodedReply(text),
      );
  }

  const keyRange = {
    start: lastRowKey === undefined || reverse ? keyHash : `${lastRowKey}\0`,
    end: lastRowKey !== undefined && reverse ? lastRowKey : keyHash + AFTER_ROW_KEYS,
    isReverse: reverse,
  };
  const itemTexts: string[] = [];
  let sizeBytes = 0;
  let lastItemKey = "";
  const isComplete = await execution.collectionSession!.scanEntries("rows", keyRange, (rowKey, text) => {
    if (itemTexts.length === limit || sizeBytes > MAX_PAGE_BYTES) return false;
    itemTexts.push(text);
    sizeBytes += Buffer.byteLength(text);
    lastItemKey = rowKey;
    return true;
  });
  return encodeIndexPage(itemTexts, isComplete ? undefined : encodePageCursor(keyHash, lastItemKey));
});
