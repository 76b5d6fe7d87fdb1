import { getNextExpiry } from "../../store/records/dedup-pages.ts";
import type { Committer } from "../persistence/committer.ts";

/** Retires the pages of each generation that has expired. Returns the wall time at which to call it again. */
export function expireGenerations(committer: Committer, wallNow: number): number {
  const { dedupTable } = committer.record;
  if (getNextExpiry(dedupTable.generations) <= wallNow) {
    const { expired = [], live = [] } = Object.groupBy(dedupTable.generations, ({ expiresAt }) =>
      expiresAt <= wallNow ? "expired" : "live",
    );
    committer.commit({
      pages: { retiredTrees: expired.map(({ root }) => root) },
      dedup: { generations: live },
    });
  }
  return getNextExpiry(dedupTable.generations);
}
