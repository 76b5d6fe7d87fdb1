import * as codec from "../../core/codec/codec.ts";
import type { Burst } from "../../hotspots/burst-detector.ts";
import type { MethodBursts } from "../../hotspots/burst-log.ts";
import { methodNameFields } from "./report.ts";

const burstCodec = codec.object<Burst>({
  startSecond: ["at", codec.number],
  durationSeconds: ["seconds", codec.number],
  excessCallCount: ["calls", codec.number],
  peakPerSecond: ["peakPerSecond", codec.number],
  baselinePerSecond: ["usualPerSecond", codec.number],
  hasEnded: ["isOver", codec.boolean],
});

const methodBurstsCodec = codec.object<MethodBursts>({
  ...methodNameFields,
  bursts: ["bursts", codec.array(burstCodec)],
});

export const burstLogCodec = codec.object<{ log: MethodBursts[] }>({
  log: ["log", codec.array(methodBurstsCodec)],
});
