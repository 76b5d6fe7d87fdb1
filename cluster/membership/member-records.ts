/** Reads the member records: 1 for each running node or router. */
import { isAbsent, listRecords, readText } from "../../store/access/read-record.ts";
import { MEMBER_PREFIX } from "../../store/records/keys.ts";
import type { Revision, Store } from "../../store/store.ts";
import { memberCodec, type MemberDetails, type NodeRecord } from "../codecs/member.ts";

export type { NodeRecord };

/** No renewal is valid for longer, whatever `leaseMs` is. So it is a safe eviction timeout if `leaseMs` is unreadable. */
export const MAX_LEASE_VALIDITY_MS = 60_000;

export type Member<Details = MemberDetails> = Details & {
  incarnation: string;
  revision: Revision;
  leaseMs: number;
  /** A process of release 0.1 wrote the record. Its role is "joining", so it is assigned no shards. */
  isFormat1?: true | undefined;
  /** The record is unreadable. Its role is "joining" and its `leaseMs` is `MAX_LEASE_VALIDITY_MS`. */
  isDamaged?: true;
};

/** The nodes that have a member record, by incarnation. */
export type LiveNodes = ReadonlyMap<string, Member<NodeRecord>>;

export function getMemberKey(incarnation: string): string {
  return MEMBER_PREFIX + incarnation;
}

/** Includes members whose record is damaged, because they may be running. */
export async function listMembers(store: Store): Promise<Member[]> {
  const results = await listRecords(store, MEMBER_PREFIX, memberCodec);
  return results.map(({ key, revision, value, isFormat1 }): Member => {
    const identity = { incarnation: key.slice(MEMBER_PREFIX.length), revision };
    if (!value)
      return { ...identity, role: "joining", leaseMs: MAX_LEASE_VALIDITY_MS, isFormat1, isDamaged: true };
    return isFormat1
      ? { ...identity, role: "joining", leaseMs: value.leaseMs, isFormat1 }
      : { ...identity, ...value };
  });
}

export function getLiveNodes(members: readonly Member[]): LiveNodes {
  return new Map(members.filter((member) => member.role === "node").map((node) => [node.incarnation, node]));
}

/** True for a damaged record too. */
export async function hasMemberRecord(
  store: Store,
  method: "get" | "peek",
  incarnation: string,
): Promise<boolean> {
  return !isAbsent(await readText(store, method, getMemberKey(incarnation)));
}
