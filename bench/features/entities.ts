import {
  defineCache,
  defineEntity,
  defineError,
  defineList,
  defineSortedMap,
  defineTask,
  defineTransaction,
  defineWorkflow,
  type Middleware,
} from "shardling";

export const MODULE_PATH = import.meta.filename;

export const Refused = defineError<{ text: string }>("Refused");

export const formatKey = (index: number) => String(index).padStart(8, "0");

/** Middleware applies to a whole node, so every handler passes through this function. */
export const middleware: Middleware[] = [
  (ctx, input, next) => {
    if (ctx.method === "getMetadataLength" && ctx.metadata.userId !== input)
      throw new Refused({ text: "metadata.userId" });
    return next();
  },
];

export const measureText = defineTask({ name: "measureText", run: (_ctx, text: string) => text.length });

export const counter = defineEntity({
  name: "counter",
  initial: () => ({ count: 0, text: "" }),
  commands: {
    increment(ctx, text: string) {
      ctx.state.text = text;
      return ++ctx.state.count;
    },
    getMetadataLength(ctx, _userId: string) {
      ctx.state.count++;
      return ctx.metadata.claims!.length;
    },
    refuse(_ctx, text: string) {
      throw new Refused({ text });
    },
    enqueueTask: (ctx, text: string) => ctx.enqueueTask(measureText, text, { replyTo: "addResult" }),
  },
  internalCommands: { addResult: (ctx, result: number) => void (ctx.state.count += result) },
  queries: { getCount: (ctx) => ctx.state.count, getState: (ctx) => ctx.state },
});

export const incrementAll = defineTransaction({
  name: "incrementAll",
  entities: (ids: string[], entity) => Object.fromEntries(ids.map((id) => [id, entity(counter, id)])),
  async run(counters) {
    for (const participant of Object.values(counters)) await participant.increment("");
    return Object.keys(counters).length;
  },
});

/** Acts on counters for its caller. */
export const proxy = defineEntity({
  name: "proxy",
  initial: () => ({ count: 0 }),
  commands: {
    sendTransaction: (ctx, ids: string[]) => ctx.sendTransaction(incrementAll, ids, { replyTo: "addResult" }),
  },
  internalCommands: { addResult: (ctx, result: number) => void (ctx.state.count += result) },
  queries: {
    getCount: (ctx) => ctx.state.count,
    getCounterState: (ctx) => ctx.call(counter, ctx.id).getState(),
  },
});

export const archive = defineEntity({
  name: "archive",
  initial: (): { deletedEntry?: [key: string, text: string] } => ({}),
  collections: { map: defineSortedMap<string>(), list: defineList<string>({ subscribable: true }) },
  commands: {
    async fill(ctx, { entryCount, text }: { entryCount: number; text: string }) {
      for (let index = 0; index < entryCount; index++) {
        await ctx.collections.map.set(formatKey(index), text);
        await ctx.collections.list.push(text);
      }
    },
    async set(ctx, { key, text }: { key: string; text: string }) {
      await ctx.collections.map.set(key, text);
      return ctx.collections.map.size;
    },
    append: (ctx, text: string) => ctx.collections.list.push(text),
    /** It first restores the entry that the previous call deleted, so that the map does not shrink. */
    async deleteEntry(ctx, key: string) {
      const { map } = ctx.collections;
      if (ctx.state.deletedEntry) await map.set(...ctx.state.deletedEntry);
      ctx.state.deletedEntry = [key, (await map.get(key))!];
      return (await map.delete(key)) && map.size;
    },
    async appendAndTrim(ctx, text: string) {
      const { list } = ctx.collections;
      await list.push(text);
      await list.trimBefore(list.firstIndex + 1);
      return list.length - list.firstIndex;
    },
  },
  queries: {
    get: (ctx, key: string) => ctx.collections.map.get(key),
    getMapRange: (ctx, range: { start: string; limit: number }) => ctx.collections.map.getRange(range),
    getCount: (ctx) => ctx.collections.list.length,
  },
});

interface Row {
  key?: string;
  text: string;
  revision: number;
}

const defineIndexedEntity = (name: string, options: { unique: true } | { sort: (row: Row) => number }) =>
  defineEntity({
    name,
    initial: (): Row => ({ text: "", revision: 0 }),
    indexes: { byKey: { key: (row) => row.key, select: (row) => row, ...options } },
    commands: {
      update(ctx, fields: { key: string; text: string }) {
        ctx.state = { ...fields, revision: ctx.state.revision + 1 };
        return fields.text.length;
      },
    },
  });

export const indexed = defineIndexedEntity("indexed", { sort: (row) => row.revision });
export const unique = defineIndexedEntity("unique", { unique: true });
/** Only a fixture writes it, so that its listing is the same in every cell. */
export const listed = defineIndexedEntity("listed", { sort: (row) => row.revision });

export const erasable = defineEntity({
  name: "erasable",
  initial: () => ({ text: "" }),
  commands: {
    setText: (ctx, text: string) => (ctx.state.text = text).length,
    purge: (ctx) => ctx.delete({ purge: true }),
  },
});

/** Per process. */
let loadCount = 0;

/** A key starts with the length of its value's text. */
export const texts = defineCache({
  name: "texts",
  ttlMs: 3_600_000,
  load: (key) => ({ loadNumber: ++loadCount, text: "x".repeat(parseInt(key)) }),
});

const defineStepWorkflow = (name: string) =>
  defineWorkflow({
    name,
    async run(ctx, stepCount: number) {
      let total = 0;
      for (let index = 0; index < stepCount; index++) total += await ctx.runStep(`step-${index}`, () => 1);
      return total;
    },
  });

export const steps = defineStepWorkflow("steps");
/** Only fixtures start it, because a listing scans every run of a workflow. */
export const listedSteps = defineStepWorkflow("listedSteps");

export const receiveSignals = defineWorkflow({
  name: "receiveSignals",
  async run(ctx) {
    for (;;) await ctx.waitForSignal("text");
  },
});

/** Each round calls a counter, runs a transaction on it and sleeps. Its compensation calls the counter again. */
export const compensated = defineWorkflow({
  name: "compensated",
  async run(ctx, roundCount: number) {
    for (let index = 0; index < roundCount; index++) {
      await ctx.callEntity(`call-${index}`, counter, ctx.id).increment("");
      ctx.addCompensation(`call-${index}`, () =>
        ctx.callEntity(`undo-${index}`, counter, ctx.id).increment(""),
      );
      await ctx.runTransaction(`transaction-${index}`, incrementAll, [ctx.id]);
      await ctx.sleep(`sleep-${index}`, 1);
    }
    throw new Refused({ text: "compensated" });
  },
});

/** Per process: the runs whose last step has failed. */
const failedRunIds = new Set<string>();

export const failsOnce = defineWorkflow({
  name: "failsOnce",
  async run(ctx, stepCount: number) {
    for (let index = 1; index < stepCount; index++) await ctx.runStep(`step-${index}`, () => 1);
    return ctx.runStep("last", () => {
      if (failedRunIds.delete(ctx.id)) return stepCount;
      failedRunIds.add(ctx.id);
      throw new Refused({ text: "first attempt" });
    });
  },
});
