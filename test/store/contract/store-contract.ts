import { afterEach, beforeEach, expect, test, vi } from "vitest";
import {
  ABSENT,
  CONFLICT as GROUP_CONFLICT,
  UNKNOWN,
  listAll,
  MAX_KEY_BYTES,
  MAX_STORED_BYTES,
  type Store,
  type WriteResult,
} from "../../../store/store.ts";
import { defineCommitContractTests, defineSnapshotContractTests } from "./atomic-contract.ts";

export function getAcceptedRevision(result: WriteResult): number {
  if (result.outcome === "accepted") return result.revision;
  throw new Error(`the write has the outcome ${result.outcome}`, result.outcome === "unknown" ? result : {});
}

const createRange = (count: number) => Array.from({ length: count }, (_, index) => index);
const CONFLICT = { outcome: "conflict" };
const POLL_OPTIONS = { timeout: 10_000 };

/**
 * The tests that every store must pass. Call it inside a `describe`.
 * Each call of `open` returns a new connection to the same data, which need not be empty.
 */
export function defineStoreContractTests(open: () => Store | Promise<Store>): void {
  let testCount = 0;
  let prefix: string;
  let storeA: Store;
  let storeB: Store;

  beforeEach(async () => {
    prefix = `contract${testCount++}/`;
    [storeA, storeB] = await Promise.all([open(), open()]);
  });
  afterEach(() => Promise.all([storeA.close(), storeB.close()]));

  const selectStore = (index: number) => (index % 2 ? storeA : storeB);
  const listKeys = async (prefix: string) => (await listAll(storeB, prefix)).map(({ key }) => key).sort();

  async function expectOneWinner(key: string, values: string[], expected: number): Promise<number> {
    const results = await Promise.all(
      values.map((value, index) => selectStore(index).put(key, value, expected)),
    );
    const winnerIndex = results.findIndex(({ outcome }) => outcome === "accepted");
    expect(results.toSpliced(winnerIndex, 1)).toEqual(values.slice(1).map(() => CONFLICT));
    const revision = getAcceptedRevision(results[winnerIndex]);
    const stored = await storeA.get(key);
    expect(stored?.revision).toBe(revision);
    expect(stored?.value === values[winnerIndex]).toBe(true);
    return revision;
  }

  test("each put of a group has its own outcome", async () => {
    const [existing, absent, stale] = ["existing", "absent", "stale"].map((name) => prefix + name);
    const revision = getAcceptedRevision(await storeA.put(existing, "old", ABSENT));
    const staleRevision = getAcceptedRevision(await storeA.put(stale, "old", ABSENT));
    const { revisions, cause } = await storeA.putGroup({
      keys: [existing, stale, absent, absent],
      values: ["new", "new", "first", "second"],
      expected: [revision, ABSENT, ABSENT, ABSENT],
    });
    expect(cause).toBeUndefined();
    expect(await storeB.get(existing)).toEqual({ value: "new", revision: revisions[0] });
    expect(await storeB.get(stale)).toEqual({ value: "old", revision: staleRevision });
    expect([revisions[1], Math.min(revisions[2], revisions[3])]).toEqual([GROUP_CONFLICT, GROUP_CONFLICT]);
    expect(await storeB.get(absent)).toEqual({
      value: revisions[2] > ABSENT ? "first" : "second",
      revision: Math.max(revisions[2], revisions[3]),
    });
  });

  test("a large group is accepted, except for a put that is stale or repeats a key", async () => {
    const keys = createRange(1100).map((index) => `${prefix}${index}`);
    const created = await storeA.putGroup({ keys, values: keys, expected: keys.map(() => ABSENT) });
    // The first part of the group has a stale put, the second none, and the third repeats a key.
    const { revisions, cause } = await storeA.putGroup({
      keys: [...keys, keys[1099]],
      values: [...keys.map((key) => `new ${key}`), `new ${keys[1099]}`],
      expected: [...created.revisions.with(7, ABSENT), created.revisions[1099]],
    });
    expect(cause).toBeUndefined();
    expect([revisions[7], Math.min(...revisions.slice(1099))]).toEqual([GROUP_CONFLICT, GROUP_CONFLICT]);
    const finalRevisions = revisions
      .with(7, created.revisions[7])
      .with(1099, Math.max(...revisions.slice(1099)));
    expect(await Promise.all(keys.map((key) => storeB.get(key)))).toEqual(
      keys.map((key, index) => ({
        value: index === 7 ? key : `new ${key}`,
        revision: finalRevisions[index],
      })),
    );
  });

  test("an invalid put fails alone in its group", async () => {
    const group = { keys: [`${prefix}/k`, `${prefix}k`], values: ["a", "b"], expected: [ABSENT, ABSENT] };
    const { revisions, cause } = await storeA.putGroup(group);
    expect(revisions[0]).toBe(UNKNOWN);
    expect(cause).toMatchObject({ code: "invalid_input" });
    expect(await storeB.get(`${prefix}k`)).toEqual({ value: "b", revision: revisions[1] });
  });

  test("a write needs the current revision, and another connection reads it immediately", async () => {
    const key = `${prefix}k`;
    expect(await storeB.get(key)).toBeUndefined();
    let previousRevision = ABSENT;
    for (const round of createRange(20)) {
      const revision = getAcceptedRevision(await storeA.put(key, `v${round}`, previousRevision));
      expect(await storeB.get(key)).toEqual({ value: `v${round}`, revision });
      expect(await storeB.put(key, "stale", previousRevision)).toEqual(CONFLICT);
      previousRevision = revision;
    }
    await expect
      .poll(() => storeB.peek(key), POLL_OPTIONS)
      .toEqual({ value: "v19", revision: previousRevision });
  });

  test("racing writers have exactly one winner", async () => {
    let revision = ABSENT;
    for (const round of createRange(15)) {
      const values = createRange(8).map((writer) => `${round}:${writer}`);
      await expectOneWinner(`${prefix}new${round}`, values, ABSENT);
      revision = await expectOneWinner(`${prefix}same`, values, revision);
    }
  });

  test("of a put and a remove that race, exactly one wins", async () => {
    for (const round of createRange(15)) {
      const key = `${prefix}${round}`;
      const revision = getAcceptedRevision(await storeA.put(key, "old", ABSENT));
      const writes = [() => storeA.put(key, "new", revision), () => storeB.remove(key, revision)];
      if (round % 2) writes.reverse();
      const results = await Promise.all(writes.map((write) => write()));
      expect(results.map(({ outcome }) => outcome).sort()).toEqual(["accepted", "conflict"]);
      expect((await storeA.get(key))?.value).toBe(
        results[round % 2].outcome === "accepted" ? "new" : undefined,
      );
    }
  });

  test("a remove needs the current revision, and leaves the key absent", async () => {
    const key = `${prefix}k`;
    const first = getAcceptedRevision(await storeA.put(key, "1", ABSENT));
    const second = getAcceptedRevision(await storeA.put(key, "2", first));
    expect(await storeB.remove(key, first)).toEqual(CONFLICT);
    expect(await storeB.remove(key, ABSENT)).toEqual(CONFLICT);
    expect(await storeB.remove(key, second)).toEqual({ outcome: "accepted", revision: ABSENT });
    expect(await storeA.get(key)).toBeUndefined();
    expect(await storeA.remove(key, second)).toEqual(CONFLICT);
    expect(await storeA.put(key, "late", second)).toEqual(CONFLICT);
    expect(await storeA.remove(key, ABSENT)).toEqual({ outcome: "accepted", revision: ABSENT });
    await expect.poll(() => listKeys(prefix), POLL_OPTIONS).toEqual([]);
  });

  test("revisions never repeat, across removal, connections and reopening", async () => {
    const key = `${prefix}k`;
    const seenRevisions = [ABSENT];
    for (const round of createRange(12)) {
      const created = getAcceptedRevision(await selectStore(round).put(key, "same", ABSENT));
      const updated = getAcceptedRevision(await selectStore(round + 1).put(key, "same", created));
      seenRevisions.push(created, updated);
      getAcceptedRevision(await storeA.remove(key, updated));
      if (round % 4 === 3) {
        await Promise.all([storeA.close(), storeB.close()]);
        [storeA, storeB] = await Promise.all([open(), open()]);
      }
    }
    expect(new Set(seenRevisions).size).toBe(seenRevisions.length);
  });

  test("a read of a continuously updated key completes, and is never stale", async () => {
    const key = `${prefix}k`;
    let acknowledgedCount = 0;
    let revision = getAcceptedRevision(await storeA.put(key, "0", ABSENT));
    let isReading = true;
    const writeContinuously = async () => {
      for (; isReading; acknowledgedCount++)
        revision = getAcceptedRevision(await storeA.put(key, `${acknowledgedCount + 1}`, revision));
    };
    const readRepeatedly = async () => {
      for (let readCount = 0; readCount < 20 || acknowledgedCount < 20; readCount++) {
        const minValue = acknowledgedCount;
        expect(Number((await storeB.get(key))?.value)).toBeGreaterThanOrEqual(minValue);
        await new Promise(setImmediate);
      }
    };
    await Promise.all([
      writeContinuously(),
      Promise.all([readRepeatedly(), readRepeatedly()]).finally(() => (isReading = false)),
    ]);
  });

  test("keys with special characters are all distinct, and are listed as they were written", async () => {
    const maxNameLength = MAX_KEY_BYTES - prefix.length;
    const punctuated = "a@b.c|a.*|>|*|a b|a#b|a_b|a.b|a/b|a|A|Ünï|😀|%2F|=|=YQ|a-b/c|a/b-c".split("|");
    const invisible = ["\0", "a\0", "a\0b", "\u0001", "\r\n", "\uFEFFa", "\uFFFF"];
    const deepest = `${"./".repeat(maxNameLength).slice(0, maxNameLength - 2)}..`;
    const longest = [
      "x".repeat(maxNameLength),
      `${"x".repeat(maxNameLength - 1)}y`,
      ".".repeat(maxNameLength),
      deepest,
    ];
    const names = [...punctuated, ...invisible, ...longest];
    const keys = names.map((name) => prefix + name);
    (await Promise.all(keys.map((key) => storeA.put(key, key, ABSENT)))).forEach(getAcceptedRevision);
    for (const key of keys) expect((await storeB.get(key))?.value).toBe(key);
    await expect.poll(() => listKeys(prefix), POLL_OPTIONS).toEqual(keys.toSorted());
  });

  test("a listing has the keys under its prefix and no others", async () => {
    const inside = ["a/1", "a/2/deep", "a/\uFFFF"];
    for (const name of [...inside, "a", "a0", "a.", "ab/1", "*/1", ">/1"]) {
      getAcceptedRevision(await storeA.put(prefix + name, "", ABSENT));
    }
    await expect
      .poll(() => listKeys(`${prefix}a/`), POLL_OPTIONS)
      .toEqual(inside.map((name) => prefix + name));
    await expect.poll(() => listKeys(`${prefix}*/`), POLL_OPTIONS).toEqual([`${prefix}*/1`]);
    expect(await storeB.list(`${prefix}none/`, 10)).toEqual({ entries: [] });
  });

  test("another connection lists a write, immediately unless listings may lag", async () => {
    for (let keyCount = 1; keyCount <= 10; keyCount++) {
      getAcceptedRevision(await storeA.put(`${prefix}${keyCount}`, "", ABSENT));
      if (storeB.listingsMayLag)
        await expect.poll(() => listKeys(prefix), POLL_OPTIONS).toHaveLength(keyCount);
      else expect(await listKeys(prefix)).toHaveLength(keyCount);
    }
  });

  test("paging misses no key while others are rewritten, added and removed", async () => {
    const keys = createRange(120).map((index) => `${prefix}${index}`);
    const revisions = (await Promise.all(keys.map((key) => storeA.put(key, "v", ABSENT)))).map(
      getAcceptedRevision,
    );
    await expect.poll(() => listKeys(prefix), POLL_OPTIONS).toHaveLength(keys.length);
    let isPaging = true;
    const modifyKeys = async (index: number) => {
      const temporaryKey = `${keys[index]}-temporary`;
      revisions[index] = getAcceptedRevision(await storeA.put(keys[index], "w", revisions[index]));
      getAcceptedRevision(
        await storeA.remove(temporaryKey, getAcceptedRevision(await storeA.put(temporaryKey, "", ABSENT))),
      );
    };
    const backgroundWrites = (async () => {
      for (let step = 0; isPaging && step < 200; step++) await modifyKeys(2 * ((step * 7) % 60));
    })();
    const seenKeys = new Set<string>();
    let cursor: string | undefined;
    let pageCount = 0;
    do {
      const page = await storeB.list(prefix, 7, cursor);
      expect(page.entries.length).toBeLessThanOrEqual(7);
      for (const { key } of page.entries) seenKeys.add(key);
      cursor = page.cursor;
      await modifyKeys(2 * ((++pageCount * 13) % 60) + 1);
    } while (cursor !== undefined);
    isPaging = false;
    await backgroundWrites;
    expect(keys.filter((key) => !seenKeys.has(key))).toEqual([]);
  });

  test("values round-trip exactly", async () => {
    for (const [index, value] of ["", "\0", "\uFEFFa", "a\r\nb", "é😀", "x", "p{}"].entries()) {
      const revision = getAcceptedRevision(await storeA.put(`${prefix}${index}`, value, ABSENT));
      expect(await storeB.get(`${prefix}${index}`)).toEqual({ value, revision });
    }
  });

  test("the values of a group round-trip exactly", async () => {
    const values = ["", "\0", "é😀", "€".repeat(300_000), "x"];
    const keys = values.map((_, index) => `${prefix}é${index}`);
    const { revisions } = await storeA.putGroup({ keys, values, expected: keys.map(() => ABSENT) });
    expect(await Promise.all(keys.map((key) => storeB.get(key)))).toEqual(
      values.map((value, index) => ({ value, revision: revisions[index] })),
    );
  });

  test("a value can grow to the limit, shrink and be removed", async () => {
    const key = `${prefix}k`;
    const largestValue = "€".repeat(MAX_STORED_BYTES / 3) + "!".repeat(MAX_STORED_BYTES % 3);
    expect(Buffer.byteLength(largestValue)).toBe(MAX_STORED_BYTES);
    let revision = ABSENT;
    for (const value of [largestValue, "small", "y".repeat(2 ** 20 - 257), "z".repeat(2 ** 20)]) {
      revision = getAcceptedRevision(await storeA.put(key, value, revision));
      const stored = await storeB.get(key);
      expect([stored?.revision, stored?.value === value]).toEqual([revision, true]);
      const listValues = async () =>
        (await listAll(storeB, prefix)).map((entry) => [entry.revision, entry.value === value]);
      await expect.poll(listValues, POLL_OPTIONS).toEqual([[revision, true]]);
    }
    getAcceptedRevision(await storeA.remove(key, revision));
    expect(await storeB.get(key)).toBeUndefined();
  });

  test("racing large values have exactly one winner, whose value is complete", async () => {
    const values = ["a", "b", "c"].map((letter) => letter.repeat(1_100_000));
    const created = await expectOneWinner(`${prefix}k`, values, ABSENT);
    await expectOneWinner(`${prefix}k`, values, created);
  });

  defineCommitContractTests(() => ({ storeA, storeB, prefix }));
  defineSnapshotContractTests(() => ({ storeA, storeB, prefix }));

  test("a watch notifies of each change once it is readable, until it is stopped", async () => {
    const key = `${prefix}a.*`;
    let latestValue: string | undefined;
    const removedListener = vi.fn();
    storeB.watch(key, removedListener)();
    let [notificationCount, latestNotification] = [0, 0];
    storeB.watch(key, () => {
      const notification = ++notificationCount;
      storeB.peek(key).then(
        (stored) => {
          // Reads that overlap may complete in any order.
          if (notification > latestNotification)
            [latestNotification, latestValue] = [notification, stored?.value];
        },
        () => {},
      );
    });
    let revision = ABSENT;
    // The first notifications may be lost while the watch is being set up.
    await vi.waitFor(async () => {
      revision = getAcceptedRevision(await storeA.put(key, "first", revision));
      expect(latestValue).toBe("first");
    }, POLL_OPTIONS);
    revision = getAcceptedRevision(await storeA.put(key, "second", revision));
    await expect.poll(() => latestValue, POLL_OPTIONS).toBe("second");
    getAcceptedRevision(await storeA.remove(key, revision));
    await expect.poll(() => latestValue, POLL_OPTIONS).toBeUndefined();
    expect(removedListener).not.toHaveBeenCalled();
  });

  test("after close, writes have an unknown outcome and reads reject, and other connections are unaffected", async () => {
    const key = `${prefix}k`;
    const revision = getAcceptedRevision(await storeA.put(key, "kept", ABSENT));
    const inFlightWrite = storeA.put(`${prefix}in-flight`, "", ABSENT);
    await Promise.all([storeA.close(), storeA.close()]);
    expect((await inFlightWrite).outcome).not.toBe("conflict");
    expect((await storeA.put(key, "lost", revision)).outcome).toBe("unknown");
    expect((await storeA.remove(key, revision)).outcome).toBe("unknown");
    await expect(storeA.get(key)).rejects.toThrow();
    await expect(storeA.peek(key)).rejects.toThrow();
    await expect(storeA.list(prefix, 1)).rejects.toThrow();
    getAcceptedRevision(await storeB.put(`${prefix}other`, "", ABSENT));
    await storeB.close();
    storeA = await open();
    expect(await storeA.get(key)).toEqual({ value: "kept", revision });
  });
}
