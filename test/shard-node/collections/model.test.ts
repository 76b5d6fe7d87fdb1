/** Seeded property tests: random commands on both collections must give the results that plain models give. */
import { expect, test } from "vitest";
import { defineEntity, defineList, defineSortedMap } from "../../../entity/index.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { SeededRandom } from "../../support/seeded-random.ts";

type Step = [collection: "map" | "list", member: string, ...parameters: any[]];

async function runSteps(collections: any, steps: Step[]): Promise<unknown[]> {
  const results = [];
  for (const [name, member, ...parameters] of steps) {
    const collection = collections[name];
    results.push(
      typeof collection[member] === "function" ? await collection[member](...parameters) : collection[member],
    );
  }
  return results;
}

function selectRange<Key>(entries: [Key, unknown][], { start, end, prefix, reverse, limit }: any) {
  const selected = entries
    .filter(
      ([key]) => !(key < start) && !(key >= end) && (prefix === undefined || String(key).startsWith(prefix)),
    )
    .sort(([a], [b]) => (a < b ? -1 : 1));
  return (reverse ? selected.reverse() : selected).slice(0, limit);
}

function createModel() {
  const map = new Map<string, unknown>();
  const items: unknown[] = [];
  const list = {
    firstIndex: 0,
    get length() {
      return items.length;
    },
    push: (value: unknown) => items.push(value) - 1,
    get: (index: number) => (index < list.firstIndex ? undefined : items[index]),
    trimBefore: (index: number) =>
      void (list.firstIndex = Math.max(list.firstIndex, Math.min(index, items.length))),
    getRange: (range: object) => selectRange([...items.entries()].slice(list.firstIndex), range),
  };
  return {
    list,
    map: {
      get size() {
        return map.size;
      },
      get: (key: string) => map.get(key),
      has: (key: string) => map.has(key),
      set: (key: string, value: unknown) => void map.set(key, value),
      delete: (key: string) => map.delete(key),
      getRange: (range: object) => selectRange([...map], range),
    },
  };
}

function createStepGenerator(random: SeededRandom, keyLength: number) {
  const keyStems = ["", "a", "a\uffff", "é\n", "\ud800", "😀", "__proto__"];
  const createKey = () => random.pickItem(keyStems) + String(random.nextInteger(90)).padEnd(keyLength, "-");
  const createValue = () =>
    random.pickItem([undefined, 7, new Date(5), "v1:\n", "x".repeat(random.nextLogUniform(10, 1000))]);
  const createRange = (createBound: () => unknown, extra = {}) => ({
    ...Object.fromEntries(
      random.pickSubset(
        Object.entries({ start: createBound(), end: createBound(), reverse: true, ...extra }),
      ),
    ),
    limit: random.nextInteger(40),
  });
  return (isWrite: boolean, deleteProbability: number, listLength: number): Step => {
    const createIndex = () => random.nextInteger(listLength + 4) - 2;
    if (!isWrite)
      return random.pickItem<() => Step>([
        () => ["map", random.pickItem(["get", "has", "size"]), createKey()],
        () => ["map", "getRange", createRange(createKey, { prefix: random.pickItem(keyStems) })],
        () => ["list", random.pickItem(["get", "length", "firstIndex"]), createIndex()],
        () => ["list", "getRange", createRange(createIndex)],
      ])();
    if (random.nextBoolean(0.002)) return ["list", "trimBefore", createIndex()];
    if (random.nextBoolean(0.3)) return ["list", "push", createValue()];
    return random.nextBoolean(deleteProbability)
      ? ["map", "delete", createKey()]
      : ["map", "set", createKey(), createValue()];
  };
}

test.for([
  { seed: 1, durable: true, keyLength: 1 },
  { seed: 2, durable: true, keyLength: 900 },
  { seed: 3, durable: false, keyLength: 300 },
])("collections equal their models with %o", async ({ seed, durable, keyLength }) => {
  const random = new SeededRandom(seed + Number(process.env.SEED ?? 0));
  const definition = defineEntity({
    name: "subject",
    durable,
    initial: () => null,
    collections: { map: defineSortedMap(), list: defineList() },
    commands: {
      async run(ctx, { steps, shouldThrow }: { steps: Step[]; shouldThrow: boolean }) {
        const results = await runSteps(ctx.collections, steps);
        if (shouldThrow) throw new Error("rolled back");
        return results;
      },
      remove: (ctx) => ctx.delete(),
    },
    queries: { read: (ctx, steps: Step[]) => runSteps(ctx.collections, steps) },
  });
  const cluster = await startFixedLatencyCluster({ entities: [definition] });
  const subject = cluster.client.entity(definition, "s");
  const createStep = createStepGenerator(random, keyLength);
  let model = createModel();

  for (let round = 0; round < 200; round++) {
    // The map grows, shrinks to almost nothing, and grows again.
    const deleteProbability = round >= 80 && round < 150 ? 0.97 : 0.1;
    const createSteps = (count: number, writeProbability: number) =>
      createArray(count, () =>
        createStep(random.nextBoolean(writeProbability), deleteProbability, model.list.length),
      );
    const steps = createSteps(Math.floor(random.nextLogUniform(1, 200)), 0.95);
    const shouldThrow = random.nextBoolean(0.1);
    const reply = cluster.runUntil(subject.run({ steps, shouldThrow }));
    if (shouldThrow) await expect(reply).rejects.toThrow("rolled back");
    else expect(await reply).toEqual(await runSteps(model, steps));
    const readSteps = createSteps(3, 0);
    expect(await cluster.runUntil(subject.read(readSteps))).toEqual(await runSteps(model, readSteps));
    if (durable && round % 40 === 39) await cluster.replaceNode();
    if (round !== 170) continue;
    await cluster.runUntil(subject.remove());
    model = createModel();
  }
  expect(cluster.records.listKeys("child/").length > 0).toBe(durable);
  expect(await cluster.records.auditPages()).toEqual({ missingKeys: [], leakedKeys: [] });
  await cluster.runUntil(subject.remove());
  await cluster.advance(10_000);
  expect([cluster.records.listKeys("child/"), cluster.records.listPendingWorkIndex()]).toEqual([[], []]);
});
