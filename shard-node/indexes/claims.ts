/**
 * A unique index has 1 store key, a claim, for each of its keys. An entity holds a key if the claim names it and its
 * stored record has the row. 2 rules keep that to 1 entity:
 *
 *   1. A write that adds a row also puts its claim, by compare-and-set, even if the claim already names the entity.
 *   2. A claim is replaced or removed only at a revision that was read before its entity's record was read without the row.
 *
 * So a claim whose record was never written, as after a storage failure that applied a prefix of a commit, is free.
 *
 * A record that has a row therefore holds its key, and rule 2 allows an outdated revision. So a claim may be read with
 * `peek`, which on NATS saves a write, as long as no conclusion is drawn from the claim alone.
 */
import { readRecord, unwrapResult } from "../../store/access/read-record.ts";
import { decodeEntityRecord } from "../../store/records/entity-record.ts";
import {
  claimCodec,
  getClaimKey,
  type IndexRow,
  isSameRow,
  type RowIdentity,
} from "../../store/records/index-row.ts";
import { getEntityPath, RECORD_PREFIX } from "../../store/records/keys.ts";
import { ABSENT, type Revision, type Store } from "../../store/store.ts";
import { assertNotUnknown } from "../../store/write-result.ts";

export interface Claim {
  key: string;
  revision: Revision;
  /** Undefined if the key is free. */
  holder?: { idText: string; row: IndexRow };
}

/** Rejects if the store is unavailable, or the claim or its entity's record is unreadable. */
export async function readClaim(
  store: Store,
  type: string,
  identity: RowIdentity,
  method: "get" | "peek" = "get",
): Promise<Claim> {
  const result = await readRecord(store, method, getClaimKey(type, identity), claimCodec);
  const { key, revision } = result;
  const idText = unwrapResult(result)?.idText;
  if (idText === undefined) return { key, revision };
  const stored = await store.get(RECORD_PREFIX + getEntityPath(type, idText));
  const record = stored && decodeEntityRecord(stored.value, `the record that ${key} names`);
  const row = record?.indexRows?.find((other) => isSameRow(other, identity));
  return { key, revision, ...(row && { holder: { idText, row } }) };
}

/** Linearizable. Returns undefined if the key is free. */
export async function readHolder(
  store: Store,
  type: string,
  identity: RowIdentity,
): Promise<Claim["holder"]> {
  return (
    (await readClaim(store, type, identity, "peek")).holder ?? (await readClaim(store, type, identity)).holder
  );
}

/** Removes the claim unless its key is held, so any node may call it at any time. A conflict after `get` means that it was taken. */
export async function removeFreeClaim(store: Store, type: string, identity: RowIdentity): Promise<void> {
  for (const method of ["peek", "get"] as const) {
    const { key, revision, holder } = await readClaim(store, type, identity, method);
    if (holder) return;
    if (revision === ABSENT) continue;
    const result = await store.remove(key, revision);
    assertNotUnknown(result);
    if (result.outcome === "accepted") return;
  }
}
