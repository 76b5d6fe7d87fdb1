import { describe, expect, test } from "vitest";
import { readHolder, removeFreeClaim } from "../../../shard-node/indexes/claims.ts";
import { encodeEntityRecord, encodeIndexRowsField } from "../../../store/records/entity-record.ts";
import { getClaimKey } from "../../../store/records/index-row.ts";
import type { Store, StoredValue } from "../../../store/store.ts";

const ROW = { index: "byEmail", rowKey: "x", isUnique: true, value: "" };
const CLAIM_KEY = getClaimKey("member", ROW);

const createClaim = (id: string, revision: number) => ({ value: JSON.stringify({ id }), revision });

describe.for([
  { description: "no claim", peeked: undefined },
  { description: "a former holder", peeked: createClaim("former", 1) },
])("if an outdated peek shows $description", ({ peeked }) => {
  function createStore(isHeld: boolean) {
    const fields = { writeId: "w", stateVersion: 1, state: "{}", spilledUntil: 0 };
    const record = encodeEntityRecord("current", fields, "[]", encodeIndexRowsField(isHeld ? [ROW] : []));
    const valuesByKey = new Map<string, StoredValue>([
      [CLAIM_KEY, createClaim("current", 2)],
      ["entity/member/current", { value: record, revision: 3 }],
    ]);
    const store: Pick<Store, "get" | "peek" | "remove"> = {
      get: async (key) => valuesByKey.get(key),
      peek: async () => peeked,
      async remove(key, expected) {
        if (valuesByKey.get(key)?.revision !== expected) return { outcome: "conflict" };
        valuesByKey.delete(key);
        return { outcome: "accepted", revision: 0 };
      },
    };
    return store as Store;
  }

  test("a lookup finds the current holder", async () => {
    expect(await readHolder(createStore(true), "member", ROW)).toMatchObject({ idText: "current" });
  });

  test.for([true, false])("the claim remains only if its key is held (%s)", async (isHeld) => {
    const store = createStore(isHeld);
    await removeFreeClaim(store, "member", ROW);
    expect((await store.get(CLAIM_KEY)) !== undefined).toBe(isHeld);
  });
});
