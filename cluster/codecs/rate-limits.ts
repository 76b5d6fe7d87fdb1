import * as codec from "../../core/codec/codec.ts";
import type { LimitKind, LiveLimits, RateLimits } from "../rate-limits/config.ts";
import type { Demand } from "../rate-limits/token-buckets.ts";

/** 1 server's demand on each limit. */
export type DemandRecord = Partial<Record<LimitKind, Demand>>;

function createPerKindCodec<Value>(valueCodec: codec.Codec<Value>) {
  const optionalCodec = codec.optional(valueCodec);
  return codec.object<Partial<Record<LimitKind, Value>>>({
    user: ["user", optionalCodec],
    ip: ["ip", optionalCodec],
    entity: ["entity", optionalCodec],
    cluster: ["cluster", optionalCodec],
  });
}

export const rateLimitsCodec: codec.Codec<RateLimits> = createPerKindCodec(codec.number);
export const liveLimitsCodec: codec.Codec<LiveLimits> = createPerKindCodec(codec.nullable(codec.number));
export const demandsCodec: codec.Codec<DemandRecord> = createPerKindCodec<Demand>(
  codec.array(codec.tuple(codec.number, codec.number)),
);
