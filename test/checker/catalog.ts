/** An entity that makes each change to a sorted map and a list, and also to a plain model in its state. */
import { isDeepStrictEqual } from "node:util";
import { type CommandContext, defineList, defineSortedMap, type QueryContext } from "../../entity/index.ts";
import { createArray } from "../support/create-array.ts";
import type { SeededRandom } from "../support/seeded-random.ts";

const initial = () => ({ items: {} as Record<string, number>, appliedIds: [] as number[], firstIndex: 0 });
const collections = { items: defineSortedMap<[number, string]>(), log: defineList<[number, string]>() };

export type CatalogCommandContext = CommandContext<
  ReturnType<typeof initial>,
  string,
  any,
  typeof collections
>;
export type CatalogQueryContext = QueryContext<ReturnType<typeof initial>, string, typeof collections>;
export type CatalogUpdate = ReturnType<typeof createCatalogUpdate>;

/** Long keys make trees of several levels from few entries. */
export function createCatalogUpdate(
  random: SeededRandom,
  commandId: number,
  keyLength: number,
  valueLength: number,
) {
  const pickKeys = () =>
    createArray(random.nextInteger(6), () => String(random.nextInteger(80)).padEnd(keyLength, "k"));
  /** How many list entries remain. */
  const keptCount = random.nextBoolean(0.05) ? random.nextInteger(10) : 1000;
  return { commandId, setKeys: pickKeys(), deleteKeys: pickKeys(), keptCount, valueLength };
}

async function update(
  ctx: CatalogCommandContext,
  { commandId, setKeys, deleteKeys, keptCount, valueLength }: CatalogUpdate,
) {
  const { state, collections } = ctx;
  const value: [number, string] = [commandId, "x".repeat(valueLength)];
  for (const key of setKeys) {
    state.items[Number.parseInt(key)] = commandId;
    void collections.items.set(key, value);
  }
  for (const key of deleteKeys) {
    delete state.items[Number.parseInt(key)];
    await collections.items.delete(key);
  }
  await collections.log.push(value);
  state.firstIndex = Math.max(state.firstIndex, state.appliedIds.push(commandId) - keptCount);
  await collections.log.trimBefore(state.firstIndex);
}

async function audit({ id, state, collections: { items, log } }: CatalogQueryContext) {
  const actual = {
    items: Object.fromEntries(
      (await items.getRange()).map(([key, [commandId]]) => [Number.parseInt(key), commandId]),
    ),
    size: items.size,
    log: (await log.getRange()).map(([, [commandId]]) => commandId),
  };
  const expected = {
    items: state.items,
    size: Object.keys(state.items).length,
    log: state.appliedIds.slice(state.firstIndex),
  };
  const violation = isDeepStrictEqual(actual, expected)
    ? undefined
    : `${id} has ${JSON.stringify(actual)}; expected ${JSON.stringify(expected)}`;
  return { appliedIds: state.appliedIds, violation };
}

export const catalogDefinition = {
  name: "catalog",
  initial,
  collections,
  commands: { update, remove: (ctx: CatalogCommandContext) => ctx.delete() },
  queries: { audit },
};
