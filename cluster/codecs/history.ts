import * as codec from "../../core/codec/codec.ts";
import type { ChangeGroup } from "../coordinator/change-summary.ts";
import type { TableUpdateCause } from "../coordinator/table-update.ts";

/** Admin operations return it as JSON, so its property names are public. */
export interface HistoryEntry {
  /** ISO 8601, by the wall clock of the process that made the update. */
  at: string;
  tableVersion: number;
  causes: TableUpdateCause[];
  /** The number of move steps. */
  moves: number;
  /** The groups with the largest `ringShare`. */
  changes: ChangeGroup[];
}

const nodeCauseFields: codec.Fields<{ node: string }> = { node: ["node", codec.string] };

const causeCodec = codec.union<TableUpdateCause, "kind">("kind", "kind", {
  join: nodeCauseFields,
  "warm-up": nodeCauseFields,
  leave: nodeCauseFields,
  eviction: nodeCauseFields,
  drain: nodeCauseFields,
  recall: nodeCauseFields,
  load: {},
  operator: { command: ["command", codec.string] },
});

const changeGroupCodec = codec.object<ChangeGroup>({
  kind: ["kind", codec.literal("move", "split", "merge", "pin", "unpin")],
  from: ["from", codec.nullable(codec.string)],
  to: ["to", codec.nullable(codec.string)],
  reason: ["reason", codec.string],
  count: ["count", codec.number],
  ringShare: ["ringShare", codec.number],
  shards: ["shards", codec.array(codec.string)],
});

export const historyEntryCodec = codec.object<HistoryEntry>({
  at: ["at", codec.string],
  tableVersion: ["tableVersion", codec.number],
  causes: ["causes", codec.array(causeCodec)],
  moves: ["moves", codec.number],
  changes: ["changes", codec.array(changeGroupCodec)],
});
