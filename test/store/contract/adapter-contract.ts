import { expect, test } from "vitest";
import { openStore, type OpenStoreOptions } from "../../../store/open-store.ts";
import { ABSENT, MAX_KEY_BYTES, MAX_STORED_BYTES } from "../../../store/store.ts";
import { openTestStore } from "../test-store.ts";
import { defineStoreContractTests, getAcceptedRevision } from "./store-contract.ts";

/** The store contract, and the additional behavior of every store that `openStore` returns. */
export function defineAdapterContractTests(getUrl: () => string, options: OpenStoreOptions = {}): void {
  defineStoreContractTests(() => openStore(getUrl(), { ...options, cluster: "contract" }));

  test("clusters that share a store are isolated", async () => {
    const [store, otherStore] = await Promise.all(
      ["contract", "contract-2"].map((cluster) => openTestStore(getUrl(), { ...options, cluster })),
    );
    getAcceptedRevision(await store.put("isolated/k", "1", ABSENT));
    expect(await otherStore.get("isolated/k")).toBeUndefined();
    getAcceptedRevision(await otherStore.put("isolated/k", "2", ABSENT));
    expect((await store.get("isolated/k"))?.value).toBe("1");
  });

  test("an invalid key, value or listing fails without affecting other requests", async () => {
    const store = await openTestStore(getUrl(), { ...options, cluster: "contract" });
    const createFailure = (code: string) => ({ outcome: "unknown", cause: { code } });
    for (const key of ["", "/blocks", "a//b", "a/", "\uD800", "x".repeat(MAX_KEY_BYTES + 1)]) {
      expect(await store.put(key, "v", ABSENT)).toMatchObject(createFailure("invalid_input"));
      await expect(store.get(key)).rejects.toThrow("store key");
    }
    expect(await store.put("bad/k", "x".repeat(MAX_STORED_BYTES + 1), ABSENT)).toMatchObject(
      createFailure("too_large"),
    );
    await expect(store.list("bad", 1)).rejects.toThrow("prefix");
    await expect(store.list("bad/", 0)).rejects.toThrow("limit");
    getAcceptedRevision(await store.put("bad/k", "v", ABSENT));
  });

  test("2,000 concurrent writes are all accepted", async () => {
    const store = await openTestStore(getUrl(), { ...options, cluster: "contract" });
    const results = await Promise.all(
      Array.from({ length: 2000 }, (_, index) => store.put(`burst/${index}`, "v", ABSENT)),
    );
    expect(results.filter(({ outcome }) => outcome !== "accepted")).toEqual([]);
  });
}
