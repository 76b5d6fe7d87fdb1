import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { burstLogCodec } from "../../cluster/codecs/bursts.ts";
import { historyEntryCodec } from "../../cluster/codecs/history.ts";
import { memberCodec } from "../../cluster/codecs/member.ts";
import { quarantineCodec } from "../../cluster/codecs/quarantine.ts";
import { demandsCodec, liveLimitsCodec } from "../../cluster/codecs/rate-limits.ts";
import { reportCodec } from "../../cluster/codecs/report.ts";
import { tableCodec } from "../../placement/shard-table-codec.ts";
import type { Codec } from "../../core/codec/codec.ts";
import { decodeJson, encodeJson } from "../../core/codec/json-text.ts";

const CODEC_BY_KEY_PREFIX: Record<string, Codec<any>> = {
  "cluster/bursts": burstLogCodec,
  "cluster/limits": liveLimitsCodec,
  "cluster/quarantine": quarantineCodec,
  "cluster/table": tableCodec,
  demand: demandsCodec,
  history: historyEntryCodec,
  member: memberCodec,
  report: reportCodec,
};

/** Captured from the store of a cluster that ran release 0.1. */
const FORMAT_1_RECORDS = readFileSync(
  new URL("../fixtures/data/v1/cluster-records.jsonl", import.meta.url),
  "utf8",
)
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line) as { key: string; value: string });

test.each(Object.entries(CODEC_BY_KEY_PREFIX))(
  "%s records of release 0.1 decode without loss",
  (prefix, codec) => {
    const records = FORMAT_1_RECORDS.filter(({ key }) => key.startsWith(prefix));
    expect(records).not.toHaveLength(0);
    for (const { value } of records) {
      const { format: _, ...fields } = JSON.parse(value);
      expect(codec.encode(decodeJson(codec, value))).toStrictEqual(fields);
    }
  },
);

const LOAD_METRICS = {
  callsPerSecond: 1,
  shedPerSecond: 2,
  waitP50Ms: 3,
  waitP99Ms: 4,
  busy: 0.5,
  storeWaitMs: 6,
  mailbox: 7,
};
const LOAD_METRICS_TEXT =
  '"callsPerSecond":1,"shedPerSecond":2,"waitP50Ms":3,"waitP99Ms":4,"busy":0.5,"storeWaitMs":6,"mailbox":7';
const METHOD_FIELDS = { type: "t", method: "m", isTimer: true };

test.each<[string, unknown, string]>([
  [
    "cluster/table",
    {
      cluster: "c",
      version: 9,
      types: { t: { id: ["a", "b"], shardKey: ["a"], root: "t", cached: ["q"] } },
      nodes: [
        {
          incarnation: "i",
          name: "n",
          address: "h:1",
          weight: 2,
          state: "active",
          joinedAt: 3,
          warmUpRound: 4,
          outdated: true,
        },
      ],
      shards: [
        {
          start: 0,
          owner: "i",
          handoff: { startedAtVersion: 6, to: null, offeredAtVersion: 7, fencedAtVersion: 8 },
          pin: "n",
          isManualSplit: true,
        },
      ],
      drained: ["d"],
      paused: false,
    },
    '{"cluster":"c","version":9,"types":{"t":{"id":["a","b"],"shardKey":["a"],"root":"t","cached":["q"]}},' +
      '"nodes":[{"incarnation":"i","name":"n","address":"h:1","weight":2,"state":"active","joinedAt":3,"warmed":4,"outdated":true}],' +
      '"arcs":[{"start":0,"owner":"i","leaving":{"orderedAt":6,"to":null,"offeredAt":7,"markedAt":8},"pin":"n","kept":true}],' +
      '"drained":["d"],"paused":false}',
  ],
  ["member", { role: "joining", leaseMs: 1 }, '{"role":"joining","leaseMs":1}'],
  [
    "member",
    { role: "router", name: "n", address: "h:1", limits: { user: 2 }, leaseMs: 1 },
    '{"role":"router","name":"n","address":"h:1","limits":{"user":2},"leaseMs":1}',
  ],
  [
    "member",
    {
      role: "node",
      name: "n",
      address: "h:1",
      weight: 2,
      state: "draining",
      stateVersions: { t: 3 },
      volatileTypes: ["t"],
      ackedTableVersion: 4,
      leaseMs: 1,
    },
    '{"role":"node","name":"n","address":"h:1","weight":2,"state":"draining","versions":{"t":3},"volatile":["t"],"released":4,"leaseMs":1}',
  ],
  [
    "cluster/quarantine",
    {
      bans: [
        {
          type: "t",
          id: "x",
          composite: false,
          method: "m",
          node: "n",
          incident: "i",
          at: 1,
          scope: "method",
          until: "released",
        },
      ],
      isIncomplete: true,
    },
    '{"bans":[{"type":"t","id":"x","composite":false,"method":"m","node":"n","incident":"i","at":1,"scope":"method","until":"released"}],"incomplete":true}',
  ],
  [
    "cluster/limits",
    { user: 1, ip: null, entity: 2, cluster: 3 },
    '{"user":1,"ip":null,"entity":2,"cluster":3}',
  ],
  ["demand", { ip: [[1, 2.5]] }, '{"ip":[[1,2.5]]}'],
  [
    "cluster/bursts",
    {
      log: [
        {
          ...METHOD_FIELDS,
          bursts: [
            {
              startSecond: 1,
              durationSeconds: 2,
              excessCallCount: 3,
              peakPerSecond: 4,
              baselinePerSecond: 5,
              hasEnded: false,
            },
          ],
        },
      ],
    },
    '{"log":[{"type":"t","method":"m","isTimer":true,"bursts":[{"at":1,"seconds":2,"calls":3,"peakPerSecond":4,"usualPerSecond":5,"isOver":false}]}]}',
  ],
  [
    "history",
    {
      at: "2030-01-01T00:00:00.000Z",
      tableVersion: 1,
      causes: [{ kind: "warm-up", node: "n" }, { kind: "load" }, { kind: "operator", command: "c" }],
      moves: 2,
      changes: [{ kind: "move", from: null, to: "n", reason: "r", count: 3, ringShare: 0.5, shards: ["s"] }],
    },
    '{"at":"2030-01-01T00:00:00.000Z","tableVersion":1,' +
      '"causes":[{"kind":"warm-up","node":"n"},{"kind":"load"},{"kind":"operator","command":"c"}],"moves":2,' +
      '"changes":[{"kind":"move","from":null,"to":"n","reason":"r","count":3,"ringShare":0.5,"shards":["s"]}]}',
  ],
  [
    "report",
    {
      ...LOAD_METRICS,
      seconds: 8,
      sustainedPerSecond: 9,
      errorPerSecond: 10,
      activeEntities: 11,
      entities: [
        {
          type: "t",
          id: { a: "x", b: 1 },
          point: 2,
          ...LOAD_METRICS,
          reads: 3,
          overlap: 4,
          runMs: 5,
          queued: 6,
        },
      ],
      keys: [{ point: 1, shardKey: "k", entities: 2, callsPerSecond: 3 }],
      shards: [{ start: 1, end: 2, ...LOAD_METRICS }],
      arrivals: [{ ...METHOD_FIELDS, counts: [[1, 2]] }],
      rangeLoads: [[1, 2, 3]],
    },
    `{${LOAD_METRICS_TEXT},"seconds":8,"sustainedPerSecond":9,"errorPerSecond":10,"activeEntities":11,` +
      `"entities":[{"type":"t","id":{"a":"x","b":1},"point":2,${LOAD_METRICS_TEXT},"reads":3,"overlap":4,"runMs":5,"queued":6}],` +
      `"keys":[{"point":1,"shardKey":"k","entities":2,"callsPerSecond":3}],"shards":[{"start":1,"end":2,${LOAD_METRICS_TEXT}}],` +
      '"arrivals":[{"type":"t","method":"m","isTimer":true,"counts":[[1,2]]}],"spans":[[1,2,3]]}',
  ],
])("the encoding of %s is fixed (case %#)", (prefix, value, expectedText) => {
  expect(encodeJson(CODEC_BY_KEY_PREFIX[prefix], value)).toBe(expectedText);
  expect(decodeJson(CODEC_BY_KEY_PREFIX[prefix], expectedText)).toStrictEqual(value);
});
