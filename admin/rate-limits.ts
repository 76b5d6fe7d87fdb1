import { liveLimitsCodec } from "../cluster/codecs/rate-limits.ts";
import { listMembers } from "../cluster/membership/member-records.ts";
import {
  checkRate,
  getEffectiveLimits,
  LIMIT_KINDS,
  type LimitKind,
  LIVE_LIMITS_KEY,
} from "../cluster/rate-limits/config.ts";
import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import { readRecord, unwrapResult } from "../store/access/read-record.ts";
import { updateKey } from "../store/access/update-key.ts";
import type { AdminContext } from "./context.ts";

/** Calls per second, "off", or "reset" to use the routers' flags again. */
export type LimitChanges = Partial<Record<LimitKind, number | "off" | "reset">>;

export async function getLimits({ store }: AdminContext) {
  const liveLimits = unwrapResult(await readRecord(store, "get", LIVE_LIMITS_KEY, liveLimitsCodec)) ?? {};
  const routers = (await listMembers(store))
    .filter((member) => member.role === "router")
    .map(({ name, limits = {} }) => ({ name, flags: limits }));
  const routerLimits = routers.map(({ flags }) => flags);
  return { inForce: getEffectiveLimits(liveLimits, routerLimits), live: liveLimits, routers };
}

/** If the record is damaged, `changes` replace it, and the other limits are reset. */
export async function setLimits(context: AdminContext, changes: LimitChanges) {
  if (typeof changes !== "object")
    throwInvalidInput(`the input must be an object, such as { "user": 100 }; got ${describeValue(changes)}`);
  checkKnownOptions(changes, LIMIT_KINDS, "limit");
  const changedLimits = Object.entries(changes).map(([kind, change]) => {
    if (change === "off" || change === "reset") return [kind, change === "off" ? null : undefined] as const;
    checkRate(change, kind);
    return [kind, change] as const;
  });
  await updateKey(context.runtime, context.store, LIVE_LIMITS_KEY, liveLimitsCodec, ({ value }) => ({
    ...value,
    ...Object.fromEntries(changedLimits),
  }));
  return getLimits(context);
}
