import { describeValue } from "../../core/describe-value.ts";
import { throwInvalidInput } from "../../core/errors.ts";
import { checkKnownOptions } from "../../core/validate-options.ts";

/** From the narrowest scope to the widest. */
export const LIMIT_KINDS = ["user", "ip", "entity", "cluster"] as const;
export type LimitKind = (typeof LIMIT_KINDS)[number];

/** Calls per second, summed over the cluster: per user, per IP address, per entity, and in total. */
export type RateLimits = { [Kind in LimitKind]?: number | undefined };
/** Set with `shardling limits`. Each overrides the routers' flags; null disables the limit. */
export type LiveLimits = { [Kind in LimitKind]?: number | null | undefined };

export const LIVE_LIMITS_KEY = "cluster/limits";
const MIN_RATE = 0.001;

export function checkRate(rate: unknown, kind: string): void {
  if (typeof rate === "number" && Number.isFinite(rate) && rate >= MIN_RATE) return;
  throwInvalidInput(
    `the ${kind} limit must be a number of calls per second, at least ${MIN_RATE}; got ${describeValue(rate)}`,
  );
}

export function checkLimits(limits: RateLimits): void {
  if (typeof limits !== "object" || limits === null)
    throwInvalidInput(`limits must be an object, such as { user: 100 }; got ${describeValue(limits)}`);
  checkKnownOptions(limits, LIMIT_KINDS, "limit");
  for (const [kind, rate] of Object.entries(limits)) if (rate !== undefined) checkRate(rate, kind);
}

/** If the routers' limits differ, the lowest applies. */
export function getEffectiveLimits(
  liveLimits: LiveLimits,
  routerLimits: readonly (RateLimits | undefined)[],
): RateLimits {
  const effectiveLimits: RateLimits = {};
  for (const kind of LIMIT_KINDS) {
    const lowestRouterRate = Math.min(...routerLimits.map((limits) => limits?.[kind] ?? Infinity));
    const rate = liveLimits[kind] === undefined ? lowestRouterRate : (liveLimits[kind] ?? Infinity);
    if (rate < Infinity) effectiveLimits[kind] = rate;
  }
  return effectiveLimits;
}
