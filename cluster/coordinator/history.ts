/**
 * The history of shard table updates. The process that updates the table then writes an entry to the slot
 * `version % SLOT_COUNT`. This ring buffer needs no pruning, and adds nothing to the table that every process polls.
 * An entry is lost if the process crashes between the 2 writes.
 */
import { encodeJson } from "../../core/codec/json-text.ts";
import { getErrorMessage } from "../../core/errors.ts";
import type { ShardTable } from "../../placement/shard-table.ts";
import { listRecords, readText } from "../../store/access/read-record.ts";
import type { Store } from "../../store/store.ts";
import { type HistoryEntry, historyEntryCodec } from "../codecs/history.ts";
import type { ClusterEnvironment } from "../environment.ts";
import { getShardChanges, groupChanges } from "./change-summary.ts";
import type { AttemptedTableUpdate } from "./table-update.ts";

export type { HistoryEntry };

const HISTORY_PREFIX = "history/";
const SLOT_COUNT = 1024;
/** The limit on an entry's `causes`, and on its `changes`. */
const MAX_LIST_LENGTH = 24;

/** Never rejects. An update that only advances handoffs gets no entry. */
export async function recordHistory(
  { runtime, store, log }: ClusterEnvironment,
  update: AttemptedTableUpdate,
): Promise<void> {
  const { table, steps, causes } = update;
  if (steps.length === 0 && causes.length === 0) return;
  const entry: HistoryEntry = {
    at: new Date(runtime.wallNow()).toISOString(),
    tableVersion: table.version,
    causes: causes.slice(0, MAX_LIST_LENGTH),
    moves: steps.filter((step) => step.kind === "move").length,
    changes: groupChanges(getShardChanges(update)).slice(0, MAX_LIST_LENGTH),
  };
  log.info(
    { tableVersion: table.version, causes: entry.causes, moves: entry.moves },
    "changed the shard table",
  );
  const key = HISTORY_PREFIX + (table.version % SLOT_COUNT);
  try {
    const { revision } = await readText(store, "get", key);
    await store.put(key, encodeJson(historyEntryCodec, entry), revision);
  } catch (error) {
    log.debug({ key, error: getErrorMessage(error) }, "could not write a history entry");
  }
}

/** Oldest first. Omits damaged entries, and entries more than `SLOT_COUNT` versions old, which would leave gaps. */
export async function readHistory(store: Store, table: ShardTable): Promise<HistoryEntry[]> {
  return (await listRecords(store, HISTORY_PREFIX, historyEntryCodec))
    .flatMap(({ value }) => value ?? [])
    .filter((entry) => entry.tableVersion > table.version - SLOT_COUNT)
    .sort((a, b) => a.tableVersion - b.tableVersion);
}
