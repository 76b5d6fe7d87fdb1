/** The JSON form of the shard table, which is the same in the store and in `Frame.table_json`. */
import * as codec from "../core/codec/codec.ts";
import type { IndexCatalog, IndexDeclaration, IndexSignatures, TypeIndexes } from "./index-catalog.ts";
import type { Handoff, Shard, ShardTable, TableNode } from "./shard-table.ts";
import type { TypeCatalog, TypePlacement } from "./type-catalog.ts";

export const typeCatalogCodec: codec.Codec<TypeCatalog> = codec.dictionary(
  codec.object<TypePlacement>({
    id: ["id", codec.nullable(codec.array(codec.string))],
    shardKey: ["shardKey", codec.nullable(codec.array(codec.string))],
    root: ["root", codec.string],
    cached: ["cached", codec.optional(codec.array(codec.string))],
  }),
);

const nodeCodec = codec.object<TableNode>({
  incarnation: ["incarnation", codec.string],
  name: ["name", codec.string],
  address: ["address", codec.string],
  weight: ["weight", codec.number],
  state: ["state", codec.literal("active", "draining")],
  joinedAt: ["joinedAt", codec.optional(codec.number)],
  warmUpRound: ["warmed", codec.optional(codec.number)],
  outdated: ["outdated", codec.optional(codec.literal(true))],
});

const handoffCodec = codec.object<Handoff>({
  startedAtVersion: ["orderedAt", codec.number],
  to: ["to", codec.nullable(codec.string)],
  offeredAtVersion: ["offeredAt", codec.number],
  fencedAtVersion: ["markedAt", codec.optional(codec.number)],
});

const shardCodec = codec.object<Shard>({
  start: ["start", codec.number],
  owner: ["owner", codec.nullable(codec.string)],
  handoff: ["leaving", codec.optional(handoffCodec)],
  pin: ["pin", codec.optional(codec.string)],
  isManualSplit: ["kept", codec.optional(codec.literal(true))],
});

const signaturesCodec: codec.Codec<IndexSignatures> = codec.dictionary(codec.string);

const indexCatalogCodec: codec.Codec<IndexCatalog> = codec.dictionary(
  codec.object<TypeIndexes>({
    declaration: [
      "declared",
      codec.optional(
        codec.object<IndexDeclaration>({
          stateVersion: ["version", codec.number],
          signatures: ["signatures", signaturesCodec],
        }),
      ),
    ],
    backfillId: ["backfill", codec.optional(codec.number)],
    scanned: ["scanned", signaturesCodec],
    ready: ["ready", signaturesCodec],
  }),
);

export const tableCodec = codec.object<ShardTable>({
  cluster: ["cluster", codec.string],
  version: ["version", codec.number],
  types: ["types", typeCatalogCodec],
  nodes: ["nodes", codec.array(nodeCodec)],
  shards: ["arcs", codec.array(shardCodec)],
  drained: ["drained", codec.optional(codec.array(codec.string))],
  drainedHosts: ["drainedHosts", codec.optional(codec.array(codec.string))],
  drainedZones: ["drainedZones", codec.optional(codec.array(codec.string))],
  paused: ["paused", codec.optional(codec.boolean)],
  indexes: ["indexes", codec.optional(indexCatalogCodec)],
});
