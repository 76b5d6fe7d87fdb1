import { encodeEnvelope } from "./checksum.ts";
import { CONFLICT, type GroupResult, type PutGroup, type Store, UNKNOWN, type WriteResult } from "./store.ts";

/** Returns `group` with the values to store. */
export function addEnvelopes(group: PutGroup): PutGroup {
  const { keys, values, expected } = group;
  if (!group.needsEnvelopes) return group;
  return { keys, values: values.map((payload, index) => encodeEnvelope(keys[index]!, payload)), expected };
}

function toGroupResult(results: readonly WriteResult[]): GroupResult {
  return {
    revisions: results.map((result) => {
      if (result.outcome === "accepted") return result.revision;
      return result.outcome === "conflict" ? CONFLICT : UNKNOWN;
    }),
    cause: results.find((result) => result.outcome === "unknown")?.cause,
  };
}

/** Implements `putGroup` by 1 `put` for each key. */
export async function putIndividually(store: Pick<Store, "put">, group: PutGroup): Promise<GroupResult> {
  const { keys, values, expected } = addEnvelopes(group);
  return toGroupResult(
    await Promise.all(keys.map((key, index) => store.put(key, values[index]!, expected[index]!))),
  );
}

export function createUnknownGroupResult({ keys }: Pick<PutGroup, "keys">, cause: unknown): GroupResult {
  return { revisions: keys.map(() => UNKNOWN), cause };
}
