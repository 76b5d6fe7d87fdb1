import { expect, test } from "vitest";
import type { ShardTable } from "../../placement/shard-table.ts";
import { createStreamHandler } from "../../router/stream-handler.ts";

test("the shard table has the field names of release 0.1 on the wire", () => {
  const node = { incarnation: "n1", name: "a", address: "a:1", weight: 1, state: "active" } as const;
  const handoff = { to: null, startedAtVersion: 1, offeredAtVersion: 2, fencedAtVersion: 3 };
  const table: ShardTable = {
    cluster: "c",
    version: 3,
    types: {},
    nodes: [{ ...node, warmUpRound: 1 }],
    shards: [{ start: 0, owner: "n1", handoff, isManualSplit: true }],
  };
  const handler = createStreamHandler({ tableSource: { table } } as never);
  expect(JSON.parse(handler.getTableJson!()!)).toEqual({
    cluster: "c",
    version: 3,
    types: {},
    nodes: [{ ...node, warmed: 1 }],
    arcs: [
      { start: 0, owner: "n1", leaving: { to: null, orderedAt: 1, offeredAt: 2, markedAt: 3 }, kept: true },
    ],
  });
});
