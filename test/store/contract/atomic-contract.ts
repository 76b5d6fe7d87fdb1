/** The parts of the store contract that span several keys. */
import { expect, test } from "vitest";
import {
  ABSENT,
  ALL_KEYS,
  type CommitResult,
  listAll,
  MAX_COMMIT_BYTES,
  MAX_COMMIT_OPERATIONS,
  type Operation,
  type Store,
} from "../../../store/store.ts";

/** 2 connections to the same data, and a prefix that is empty when the test starts. */
type GetFixture = () => { storeA: Store; storeB: Store; prefix: string };

const CONFLICT = { outcome: "conflict" };
const ACCOUNT_COUNT = 6;
const INITIAL_BALANCE = 100;

const createRange = (count: number) => Array.from({ length: count }, (_, index) => index);
const createPut = (key: string, value: string, expected = ABSENT): Operation => ({
  kind: "put",
  key,
  value,
  expected,
});
const createRemove = (key: string, expected: number): Operation => ({ kind: "remove", key, expected });
const createCheck = (key: string, expected: number): Operation => ({ kind: "check", key, expected });

function getRevisions(result: CommitResult): number[] {
  if (result.outcome === "accepted") return result.revisions;
  throw new Error(`the commit has the outcome ${result.outcome}`, result.outcome === "unknown" ? result : {});
}

async function readSnapshotEntries(store: Store, prefix: string) {
  const pages = await Array.fromAsync(store.readSnapshot(prefix));
  return pages.flatMap(({ entries }) => entries).sort((left, right) => (left.key < right.key ? -1 : 1));
}

async function createAccounts(store: Store, prefix: string): Promise<string[]> {
  const keys = createRange(ACCOUNT_COUNT).map((index) => `${prefix}${index}`);
  getRevisions(await store.commit(keys.map((key) => createPut(key, `${INITIAL_BALANCE}`))));
  return keys;
}

/** Moves 1 between 2 accounts, and retries after a conflict. */
async function transferOne(store: Store, from: string, to: string): Promise<void> {
  for (;;) {
    const [source, target] = await Promise.all([store.get(from), store.get(to)]);
    const result = await store.commit([
      createPut(from, `${Number(source!.value) - 1}`, source!.revision),
      createPut(to, `${Number(target!.value) + 1}`, target!.revision),
    ]);
    if (result.outcome !== "conflict") return void getRevisions(result);
  }
}

export function defineCommitContractTests(getFixture: GetFixture): void {
  test("a commit creates, updates, removes and checks keys, and returns each revision", async () => {
    const { storeA, storeB, prefix } = getFixture();
    const [created, updated, removed, checked, absent] = ["c", "u", "r", "k", "x"].map(
      (name) => prefix + name,
    );
    const oldRevisions = getRevisions(
      await storeA.commit([updated, removed, checked].map((key) => createPut(key, "old"))),
    );
    const newRevisions = getRevisions(
      await storeA.commit([
        createPut(created, "new"),
        createPut(updated, "new", oldRevisions[0]),
        createRemove(removed, oldRevisions[1]),
        createCheck(checked, oldRevisions[2]),
        createCheck(absent, ABSENT),
        createRemove(`${absent}2`, ABSENT),
      ]),
    );
    expect(newRevisions.slice(2)).toEqual([ABSENT, oldRevisions[2], ABSENT, ABSENT]);
    expect(newRevisions[1]).not.toBe(oldRevisions[0]);
    expect(
      await Promise.all([created, updated, removed, checked, absent].map((key) => storeB.get(key))),
    ).toEqual([
      { value: "new", revision: newRevisions[0] },
      { value: "new", revision: newRevisions[1] },
      undefined,
      { value: "old", revision: oldRevisions[2] },
      undefined,
    ]);
    getRevisions(await storeB.commit([createPut(removed, "again"), createPut(absent, "first")]));
    expect((await storeB.put(updated, "single", newRevisions[1])).outcome).toBe("accepted");
  });

  test("one stale operation of any kind, at any index, rejects the whole commit", async () => {
    const { storeA, storeB, prefix } = getFixture();
    const [changed, kept, removed] = ["changed", "kept", "removed"].map((name) => prefix + name);
    const [stale, keptRevision, removedRevision] = getRevisions(
      await storeA.commit([changed, kept, removed].map((key) => createPut(key, "old"))),
    );
    getRevisions(
      await storeA.commit([createPut(changed, "current", stale), createRemove(removed, removedRevision)]),
    );
    const expectedEntries = await readSnapshotEntries(storeA, prefix);
    const staleOperations = [
      ...[stale, ABSENT].flatMap((expected) => [
        createPut(changed, "lost", expected),
        createRemove(changed, expected),
        createCheck(changed, expected),
      ]),
      createPut(removed, "lost", removedRevision),
      createCheck(removed, removedRevision),
    ];
    const validOperations = [createPut(`${prefix}a`, "lost"), createRemove(kept, keptRevision)];
    for (const [index, operation] of staleOperations.entries())
      expect(await storeB.commit(validOperations.toSpliced(index % 3, 0, operation))).toEqual(CONFLICT);
    expect(await readSnapshotEntries(storeB, prefix)).toEqual(expectedEntries);
  });

  test("a rejected commit does not affect the writes that are batched with it", async () => {
    const { storeA, prefix } = getFixture();
    getRevisions(await storeA.commit([createPut(`${prefix}taken`, "")]));
    const results = await Promise.all([
      storeA.put(`${prefix}before`, "", ABSENT),
      storeA.commit([createPut(`${prefix}lost`, ""), createPut(`${prefix}taken`, "")]),
      storeA.commit([createPut(`${prefix}after1`, ""), createPut(`${prefix}after2`, "")]),
    ]);
    expect(results.map(({ outcome }) => outcome)).toEqual(["accepted", "conflict", "accepted"]);
    expect(await storeA.get(`${prefix}lost`)).toBeUndefined();
  });

  test("checks prevent write skew, on existing and on absent keys", async () => {
    const { storeA, storeB, prefix } = getFixture();
    for (const round of createRange(20)) {
      const [left, right] = [`${prefix}left${round}`, `${prefix}right${round}`];
      const [leftRevision, rightRevision] =
        round % 2
          ? [ABSENT, ABSENT]
          : getRevisions(await storeA.commit([createPut(left, ""), createPut(right, "")]));
      const results = await Promise.all([
        storeA.commit([createPut(left, "a", leftRevision), createCheck(right, rightRevision)]),
        storeB.commit([createPut(right, "b", rightRevision), createCheck(left, leftRevision)]),
      ]);
      expect(results.map(({ outcome }) => outcome).sort()).toEqual(["accepted", "conflict"]);
    }
  });

  test("concurrent commits in opposite key orders all finish, and preserve the total", async () => {
    const { storeA, storeB, prefix } = getFixture();
    const keys = await createAccounts(storeA, prefix);
    await Promise.all(
      [storeA, storeB, storeA, storeB].map(async (store, worker) => {
        for (const step of createRange(10)) {
          const pair = [keys[step % ACCOUNT_COUNT], keys[(step + 1) % ACCOUNT_COUNT]];
          await transferOne(store, pair[worker % 2], pair[1 - (worker % 2)]);
        }
      }),
    );
    expect((await readSnapshotEntries(storeA, prefix)).map(({ value }) => value)).toEqual(
      keys.map(() => `${INITIAL_BALANCE}`),
    );
  });

  test("a commit may have the maximum number of operations, or of bytes", async () => {
    const { storeA, storeB, prefix } = getFixture();
    const keys = createRange(MAX_COMMIT_OPERATIONS).map((index) => `${prefix}many/${index}`);
    const revisions = getRevisions(await storeA.commit(keys.map((key) => createPut(key, key))));
    expect(await readSnapshotEntries(storeB, `${prefix}many/`)).toHaveLength(keys.length);
    getRevisions(await storeA.commit(keys.map((key, index) => createRemove(key, revisions[index]))));
    expect(await readSnapshotEntries(storeB, `${prefix}many/`)).toEqual([]);

    const values = ["a", "b"].map((letter) => letter.repeat(MAX_COMMIT_BYTES / 2));
    getRevisions(
      await storeA.commit(values.map((value, index) => createPut(`${prefix}large/${index}`, value))),
    );
    expect(
      (await readSnapshotEntries(storeB, `${prefix}large/`)).map(({ value }) => values.indexOf(value)),
    ).toEqual([0, 1]);
  });

  test("an invalid commit fails with its cause and writes nothing", async () => {
    const { storeA, prefix } = getFixture();
    const valid = createPut(`${prefix}valid`, "");
    const largeValue = "x".repeat(MAX_COMMIT_BYTES / 2 + 1);
    const cases: [Operation[], string][] = [
      [[], "invalid_input"],
      [[valid, createCheck(valid.key, ABSENT)], "invalid_input"],
      [[valid, createPut("a//b", "")], "invalid_input"],
      [
        createRange(MAX_COMMIT_OPERATIONS + 1).map((index) => createPut(`${prefix}${index}`, "")),
        "too_large",
      ],
      [[valid, createPut(`${prefix}1`, largeValue), createPut(`${prefix}2`, largeValue)], "too_large"],
    ];
    for (const [operations, code] of cases)
      expect(await storeA.commit(operations)).toMatchObject({ outcome: "unknown", cause: { code } });
    expect(await readSnapshotEntries(storeA, prefix)).toEqual([]);
  });
}

export function defineSnapshotContractTests(getFixture: GetFixture): void {
  test("a snapshot has each record under its prefix once, with its revision", async () => {
    const { storeA, storeB, prefix } = getFixture();
    const keys = createRange(2400)
      .map((index) => `${prefix}in/${index}`)
      .sort();
    const revisions: number[] = [];
    for (let start = 0; start < keys.length; start += 800)
      revisions.push(
        ...getRevisions(
          await storeA.commit(keys.slice(start, start + 800).map((key) => createPut(key, key))),
        ),
      );
    getRevisions(await storeA.commit([createPut(`${prefix}in`, ""), createPut(`${prefix}in0/1`, "")]));
    expect(await readSnapshotEntries(storeB, `${prefix}in/`)).toEqual(
      keys.map((key, index) => ({ key, value: key, revision: revisions[index] })),
    );
    await expect(readSnapshotEntries(storeB, "no-slash")).rejects.toThrow("prefix");
  });

  test("ALL_KEYS matches every key, in a listing and in a snapshot", async () => {
    const { storeA, storeB, prefix } = getFixture();
    const name = prefix.slice(0, -1);
    const keys = [`\0${name}`, `${prefix}k`, `member/${name}`, `😀/${name}`];
    for (const key of keys) expect((await storeA.put(key, "", ABSENT)).outcome).toBe("accepted");
    const getKeys = (entries: { key: string }[]) => entries.map(({ key }) => key);
    expect(getKeys(await readSnapshotEntries(storeB, ALL_KEYS))).toEqual(expect.arrayContaining(keys));
    await expect
      .poll(async () => getKeys(await listAll(storeB, ALL_KEYS)), { timeout: 20_000 })
      .toEqual(expect.arrayContaining(keys));
  });

  test("writes during a snapshot are excluded from it, or make it throw if the store has no live snapshot", async () => {
    const { storeA, storeB, prefix } = getFixture();
    const keys = createRange(1800).map((index) => `${prefix}${index}`);
    const halves = [keys.slice(0, 900), keys.slice(900)];
    const revisions = await Promise.all(
      halves.map(async (half) => getRevisions(await storeA.commit(half.map((key) => createPut(key, "old"))))),
    );
    const readDuringWrites = async () => {
      const values: string[] = [];
      for await (const { entries } of storeB.readSnapshot(prefix)) {
        if (values.length === 0) {
          getRevisions(
            await storeA.commit(halves[0].map((key, index) => createPut(key, "new", revisions[0][index]))),
          );
          getRevisions(
            await storeA.commit(halves[1].map((key, index) => createRemove(key, revisions[1][index]))),
          );
        }
        values.push(...entries.map(({ value }) => value));
      }
      return values;
    };
    if (storeB.supportsLiveSnapshot) expect(await readDuringWrites()).toEqual(keys.map(() => "old"));
    else await expect(readDuringWrites()).rejects.toThrow("snapshot");
  });

  test("no snapshot shows part of a commit", async () => {
    const { storeA, storeB, prefix } = getFixture();
    const keys = await createAccounts(storeA, prefix);
    let isTransferring = true;
    const transfers = (async () => {
      for (const step of createRange(60))
        await transferOne(storeA, keys[step % 3], keys[3 + ((step * 2) % 3)]);
    })().finally(() => (isTransferring = false));
    const totals = new Set<number>();
    for (let isLast = false; !isLast; await new Promise(setImmediate)) {
      isLast = !isTransferring;
      try {
        totals.add(
          (await readSnapshotEntries(storeB, prefix)).reduce((sum, { value }) => sum + Number(value), 0),
        );
      } catch (error) {
        if (storeB.supportsLiveSnapshot || isLast) throw error;
      }
    }
    await transfers;
    expect([...totals]).toEqual([ACCOUNT_COUNT * INITIAL_BALANCE]);
  });

  test("an undamaged store passes its integrity check", async () => {
    const { storeA, prefix } = getFixture();
    await createAccounts(storeA, prefix);
    expect(await storeA.checkIntegrity()).toEqual([]);
  });
}
