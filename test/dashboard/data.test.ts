import { expect, test } from "vitest";
import { computeLoadHistogram, updateRecentMoves } from "../../dashboard/data/ring-layout.ts";
import { createTimeline, updateTimeline } from "../../dashboard/data/timeline.ts";
import { TIMELINE_MS } from "../../hotspots/load-sample.ts";

const createShard = (shard, ringShare, node, costMsPerSecond = 0) => ({
  shard,
  ringShare,
  node,
  costMsPerSecond,
});

test("a move is the range that changed owner, across a split and a merge, and it expires", () => {
  const oldShards = [
    createShard("00000000", 0.5, "a"),
    createShard("80000000", 0.25, "b"),
    createShard("c0000000", 0.25, "b"),
  ];
  const shards = [createShard("00000000", 0.25, "a"), createShard("40000000", 0.75, "b")];
  const recentMoves = updateRecentMoves({ shards: oldShards, recentMoves: [] }, { shards, atMs: 0 });
  expect(recentMoves).toEqual([{ start: 0.25, end: 0.5, previousOwner: "a", detectedAtMs: 0 }]);
  expect(updateRecentMoves({ shards, recentMoves }, { shards, atMs: 1000 })).toEqual(recentMoves);
  expect(updateRecentMoves({ shards, recentMoves }, { shards, atMs: 60_000 })).toEqual([]);
});

test("the histogram counts an entity's cost at its key hash, and spreads the rest of the shard's cost uniformly", () => {
  const shards = [createShard("00000000", 0.75, "a", 130), createShard("c0000000", 0.25, "b", 7)];
  const entities = [{ point: 0x50000000, shard: "00000000", costMsPerSecond: 100 }];
  expect(computeLoadHistogram({ shards, hotspots: { entities } }, 4)).toEqual([10, 110, 10, 7]);
});

const applyPolls = (polls, initialTimeline = []) =>
  polls.reduce((timeline, { atMs, history = [], findings = [] }) => {
    const hotspots = { callsPerSecond: 1, nodes: [], routers: [], findings };
    return updateTimeline(timeline, { atMs, status: { tableVersion: history.length }, history, hotspots });
  }, initialTimeline);

const history = ["join", "join", "load", "eviction"].map((kind, index) => ({
  tableVersion: index + 1,
  moves: 1,
  causes: [{ kind }],
}));

test("each join, move, herd and timer storm burst is annotated once, on the first sample after it", () => {
  const herd = { kind: "herd", at: 900 };
  const timeline = applyPolls([
    { atMs: 0, history: history.slice(0, 1) },
    { atMs: 1000, history: history.slice(0, 3) },
    { atMs: 2000, history, findings: [herd] },
    { atMs: 3000, history, findings: [herd, { kind: "hot-entity" }] },
    { atMs: 4000, history, findings: [{ kind: "timer-storm", at: 3500 }] },
    { atMs: 5000, history, findings: [{ kind: "timer-storm", at: 4500 }] },
  ]);
  expect(timeline.map(({ annotations }) => annotations.join())).toEqual([
    "",
    "join,move,herd",
    "leave",
    "",
    "herd",
    "herd",
  ]);
});

test("the router's load history precedes the page's samples, and is annotated too", () => {
  const loadHistory = [
    { ageMs: 9000, tableVersion: 2, calls: 5 },
    { ageMs: 4000, tableVersion: 3, calls: 6 },
  ];
  expect(applyPolls([{ atMs: 10_000, history }], createTimeline(loadHistory, 10_000))).toMatchObject([
    { atMs: 1000, calls: 5, annotations: [] },
    { atMs: 6000, calls: 6, annotations: ["move"] },
    { atMs: 10_000, calls: 1, annotations: ["leave"] },
  ]);
});

test("the timeline is limited to TIMELINE_MS, and has a gap where the router was unreachable", () => {
  const polls = Array.from({ length: 1000 }, (_, index) => ({ atMs: index * 1000 }));
  expect(applyPolls(polls)).toHaveLength(TIMELINE_MS / 1000);
  expect(applyPolls([{ atMs: 0 }, { atMs: 60_000 }]).map(({ calls }) => calls)).toEqual([1, undefined, 1]);
});
