import { readText } from "../../store/access/read-record.ts";
import type { Operation, Revision, Store, WriteResult } from "../../store/store.ts";
import type { PageWrite } from "../pages/page-writes.ts";
import type { ClaimWrite } from "./change-set.ts";

/** One version of an entity's record, and what commits atomically with it. */
export interface RecordWrite {
  readonly key: string;
  readonly value: string;
  readonly expected: Revision;
  readonly pages?: readonly PageWrite[] | undefined;
  readonly claims?: readonly ClaimWrite[] | undefined;
}

/** Never rejects. The revision of an accepted write is the record's. */
export function sendRecordWrite(store: Store, write: RecordWrite): Promise<WriteResult> {
  return write.pages || write.claims
    ? commitAtomically(store, write)
    : store.put(write.key, write.value, write.expected);
}

/**
 * For a write that conflicts although the record is unchanged. A storage failure has then applied a prefix of an earlier
 * attempt, by this owner or another. Nothing refers to those pages, so the next attempt replaces them.
 */
export async function expectLeftoverPages(store: Store, pages: readonly PageWrite[]): Promise<void> {
  await Promise.all(
    pages.map(async (write) => (write.expected = (await readText(store, "get", write.key)).revision)),
  );
}

export async function hasChangedClaim(store: Store, claims: readonly ClaimWrite[]): Promise<boolean> {
  const results = await Promise.all(claims.map(({ key }) => readText(store, "get", key)));
  return results.some(({ revision }, index) => revision !== claims[index]!.expected);
}

async function commitAtomically(
  store: Store,
  { key, value, expected, pages = [], claims = [] }: RecordWrite,
): Promise<WriteResult> {
  const operations = pages.map((write): Operation => ({
    kind: "put",
    key: write.key,
    value: write.page.text,
    expected: write.expected,
  }));
  operations.push(...claims.map((claim): Operation => ({ kind: "put", ...claim })));
  // The record is last, so that it never refers to a page or a claim that was not stored.
  operations.push({ kind: "put", key, value, expected });
  const result = await store.commit(operations, { toleratesPrefix: true });
  if (result.outcome !== "accepted") return result;
  for (const [index, { page }] of pages.entries()) page.revision = result.revisions[index];
  return { outcome: "accepted", revision: result.revisions.at(-1)! };
}
