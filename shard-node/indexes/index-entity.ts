/** The system entity that holds 1 partition of an ordinary index as a sorted map, and serves the queries of all indexes. */
import { defineSortedMap } from "../../entity/collections.ts";
import { defineEntity } from "../../entity/define-entity.ts";
import type { CommandContext } from "../../entity/context.ts";
import type { EntityDefinition, Method } from "../../entity/definition.ts";
import { INDEX_ENTITY_TYPE, LIST_ENTITIES, QUERY_INDEX } from "../../rpc/index-protocol.ts";
import { APPLY_INDEX_UPDATES, READ_INDEX_ROWS } from "../../rpc/system-methods.ts";
import type { Activation } from "../activation/activation.ts";
import { CollectionFlusher } from "../collections/flusher.ts";
import { HandlerContext } from "../handlers/context.ts";
import { listEntities, queryIndex } from "./index-queries.ts";
import type { UpdateBatch } from "./update-batcher.ts";

/** A removed row stays in its page until the buffered changes are flushed. This bounds that time, as a purge requires. */
const FLUSH_DELAY_MS = 5000;
/** Updates fall on random pages and arrive in large batches, so a large buffer saves most page writes. */
const FLUSH_THRESHOLD_BYTES = 2 * 1024 * 1024;
const FLUSH_METHOD_NAME = "flush";

/** The latest batches that were applied. See update-batcher.ts. */
interface Fence {
  cluster: string;
  tableVersion: number;
  /** By sender, at `tableVersion`. */
  batchNumbers: Record<string, number>;
}

type PartitionContext = CommandContext<Fence, string, string>;

const getExecution = (ctx: unknown) => HandlerContext.getExecution(ctx as HandlerContext);

function scheduleFlush(ctx: Pick<PartitionContext, "schedule">): void {
  ctx.schedule(FLUSH_METHOD_NAME, { method: FLUSH_METHOD_NAME, afterMs: FLUSH_DELAY_MS });
}

/** Returns false, and changes nothing, for a batch that may precede one that was applied. */
function applyUpdates(
  ctx: PartitionContext,
  { cluster, tableVersion, sender, batchNumber, updates }: UpdateBatch,
): boolean {
  // The table versions of a backup's cluster are not comparable.
  if (cluster !== ctx.state.cluster || tableVersion > ctx.state.tableVersion)
    ctx.state = { cluster, tableVersion, batchNumbers: {} };
  const fence = ctx.state;
  if (tableVersion < fence.tableVersion || batchNumber < (fence.batchNumbers[sender] ?? 0)) return false;
  fence.batchNumbers[sender] = batchNumber;
  const { collectionSession, pendingWork } = getExecution(ctx);
  collectionSession!.stageEntries("rows", updates);
  if (!pendingWork?.commands.get(FLUSH_METHOD_NAME)) scheduleFlush(ctx);
  return true;
}

/** Repeats until no change is buffered and every replaced page is removed. */
function flushRows(ctx: unknown): void {
  const { source, services, handlerCall } = getExecution(ctx);
  if (!source.collections?.bufferedBytes && !source.pageSet?.hasRetiredPages) return;
  CollectionFlusher.attach(services, handlerCall.activation as Activation).requestFlush();
  scheduleFlush(ctx as PartitionContext);
}

export const indexEntity: EntityDefinition = {
  ...defineEntity({
    name: INDEX_ENTITY_TYPE,
    initial: (): Fence => ({ cluster: "", tableVersion: 0, batchNumbers: {} }),
    collections: { rows: defineSortedMap() },
    internalCommands: { [FLUSH_METHOD_NAME]: flushRows },
    queries: { [QUERY_INDEX]: queryIndex, [LIST_ENTITIES]: listEntities },
  }),
  flushThresholdBytes: FLUSH_THRESHOLD_BYTES,
  // If a purged entity is created again before the flush, its row is overwritten instead of removed.
  erasesOnFlush: true,
};

/** The methods of the index entity that only nodes call. */
export const indexPeerMethods: Method[] = [
  { name: APPLY_INDEX_UPDATES, kind: "command", schema: undefined, run: applyUpdates },
  { name: READ_INDEX_ROWS, kind: "query", schema: undefined, run: queryIndex },
];
