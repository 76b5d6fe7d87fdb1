import * as codec from "../../core/codec/codec.ts";
import type { EntityId } from "../../core/ids.ts";
import type { Arrivals, MethodName } from "../../hotspots/arrival-counter.ts";
import type {
  EntityReport,
  KeyMetrics,
  LoadMetrics,
  LoadReport,
  WorkReport,
} from "../../hotspots/load-report.ts";

const attributesCodec = codec.dictionary(codec.stringOr(codec.number));
const entityIdCodec: codec.Codec<EntityId> = codec.stringOr(attributesCodec);

const loadMetricsFields: codec.Fields<LoadMetrics> = {
  callsPerSecond: ["callsPerSecond", codec.number],
  shedPerSecond: ["shedPerSecond", codec.number],
  waitP50Ms: ["waitP50Ms", codec.number],
  waitP99Ms: ["waitP99Ms", codec.number],
  busy: ["busy", codec.number],
  storeWaitMs: ["storeWaitMs", codec.number],
  mailbox: ["mailbox", codec.number],
};

export const methodNameFields: codec.Fields<MethodName> = {
  type: ["type", codec.string],
  method: ["method", codec.string],
  isTimer: ["isTimer", codec.boolean],
};

const entityWorkCodec = codec.object<NonNullable<EntityReport["work"]>>({
  storedBytesPerSecond: ["storedBytesPerSecond", codec.number],
  methods: ["methods", codec.array(codec.tuple(codec.string, codec.number))],
});

const entityCodec = codec.object<EntityReport>({
  type: ["type", codec.string],
  id: ["id", entityIdCodec],
  point: ["point", codec.number],
  ...loadMetricsFields,
  reads: ["reads", codec.number],
  overlap: ["overlap", codec.number],
  runMs: ["runMs", codec.number],
  queued: ["queued", codec.number],
  lockQueue: ["lockQueue", codec.optional(codec.number)],
  work: ["work", codec.optional(entityWorkCodec)],
});

const keyCodec = codec.object<KeyMetrics>({
  point: ["point", codec.number],
  shardKey: ["shardKey", codec.string],
  entities: ["entities", codec.number],
  callsPerSecond: ["callsPerSecond", codec.number],
});

const shardCodec = codec.object<LoadReport["shards"][number]>({
  start: ["start", codec.number],
  end: ["end", codec.number],
  ...loadMetricsFields,
});

const arrivalsCodec = codec.object<Arrivals>({
  ...methodNameFields,
  counts: ["counts", codec.array(codec.tuple(codec.number, codec.number))],
});

const workCodec = codec.object<WorkReport>({
  msPerSecond: ["msPerSecond", codec.number],
  sustainedMsPerSecond: ["sustainedMsPerSecond", codec.number],
  ranges: ["ranges", codec.array(codec.tuple(codec.number, codec.number))],
  keys: ["keys", codec.array(codec.tuple(codec.number, codec.number, codec.number))],
});

export const reportCodec = codec.object<LoadReport>({
  ...loadMetricsFields,
  seconds: ["seconds", codec.number],
  sustainedPerSecond: ["sustainedPerSecond", codec.number],
  errorPerSecond: ["errorPerSecond", codec.number],
  activeEntities: ["activeEntities", codec.number],
  entities: ["entities", codec.array(entityCodec)],
  keys: ["keys", codec.array(keyCodec)],
  shards: ["shards", codec.array(shardCodec)],
  arrivals: ["arrivals", codec.array(arrivalsCodec)],
  work: ["work", codec.optional(workCodec)],
  rangeLoads: ["spans", codec.array(codec.tuple(codec.number, codec.number, codec.number))],
});
