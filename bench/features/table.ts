/** The rows of the table. */
import assert from "node:assert/strict";
import { getRandomIndex } from "../harness/keys.ts";
import { runConcurrently } from "../harness/load.ts";
import { type Cell, type Feature, type Load, waitForCondition, waitForTotal } from "./cell.ts";
import type { Stream } from "./clients.ts";
import {
  archive,
  compensated,
  counter,
  erasable,
  failsOnce,
  formatKey,
  indexed,
  listed,
  listedSteps,
  proxy,
  receiveSignals,
  Refused,
  texts,
  unique,
} from "./entities.ts";

const ENTITY_COUNT = 100;
const PARTICIPANT_COUNT = 1000;
const FIXTURE_ENTITY_COUNT = 10;
const INDEX_KEY_COUNT = 10;
const ENTRY_TEXT = "x".repeat(100);

const VALUE_SIZES: Feature["sizes"] = [100, 10_000, "B"];
/** Metadata and an index's value have at most 4 KiB. */
const LIMITED_VALUE_SIZES: Feature["sizes"] = [100, 2000, "B"];
const MAP_SIZES: Feature["sizes"] = [1000, 10_000, "entries in the map"];
const PAGE_SIZES: Feature["sizes"] = [100, 1000, "items"];
const TRANSACTION_SIZES: Feature["sizes"] = [2, 20, "entities"];

/** An operation whose reply must equal `expected`. */
const expectReply = (expected: unknown, run: (index: number) => Promise<unknown>): Load => ({
  runOperation: async (index) => assert.equal(await run(index), expected),
});

const expectPage = ({ size }: Cell, read: (index: number) => Promise<unknown[]>) =>
  expectReply(size, async (index) => (await read(index)).length);

const getEntityId = ({ getId }: Cell, index: number) => getId(index % ENTITY_COUNT);

const waitForCounters = ({ sdk, getId }: Cell, expectedTotal: number, counterCount = ENTITY_COUNT) =>
  waitForTotal(expectedTotal, counterCount, (index) => sdk.entity(counter, getId(index)).getCount());

/**
 * Each has `entryCount` entries in its map and in its list. Returns a function that returns the id of one. A feature
 * that removes entries passes its own `fixtureName`.
 */
async function createArchives({ sdk, createFixture }: Cell, entryCount: number, fixtureName = "archive") {
  const getId = (index: number) => `${fixtureName}-${entryCount}-${index % FIXTURE_ENTITY_COUNT}`;
  await createFixture(getId(0), () =>
    runConcurrently(FIXTURE_ENTITY_COUNT, (index) =>
      sdk.entity(archive, getId(index)).fill({ entryCount, text: ENTRY_TEXT }),
    ),
  );
  return getId;
}

const createListedEntities = ({ sdk, createFixture }: Cell) =>
  createFixture("listed entities", async () => {
    const [, limit] = PAGE_SIZES;
    await runConcurrently(limit, (index) => sdk.entity(listed, `${index}`).update({ key: "all", text: "" }));
    await waitForTotal(
      limit,
      1,
      async () => (await sdk.queryIndex(listed, "byKey", { key: "all", limit })).items.length,
    );
  });

function pickParticipants({ getId, size }: Cell): string[] {
  const indexes = new Set<number>();
  while (indexes.size < size) indexes.add(getRandomIndex(PARTICIPANT_COUNT));
  return Array.from(indexes, (index) => getId(index));
}

/** Each operation changes 1 entity, and waits until its only subscriber has received the change. */
async function prepareSubscribers(
  { concurrency, getId, resources }: Cell,
  openStream: (id: string) => Stream,
  changeAndReceive: (id: string, stream: Stream) => Promise<void>,
): Promise<Load> {
  const idleSubscribers = Array.from({ length: concurrency }, (_, index) => ({
    id: getId(index),
    stream: openStream(getId(index)),
  }));
  for (const { stream } of idleSubscribers) resources.use(stream);
  return {
    async runOperation() {
      const subscriber = idleSubscribers.pop()!;
      await changeAndReceive(subscriber.id, subscriber.stream);
      idleSubscribers.push(subscriber);
    },
  };
}

export const FEATURES: Record<string, Feature> = {
  "plain command, for reference": {
    sizes: VALUE_SIZES,
    prepare: (cell) => ({
      runOperation: (index) => cell.client.call("counter", getEntityId(cell, index), "increment", cell.text),
      verify: (count) => waitForCounters(cell, count),
    }),
  },
  "metadata that middleware checks": {
    sizes: LIMITED_VALUE_SIZES,
    prepare: (cell) =>
      expectReply(cell.size, (index) =>
        cell.client.call("counter", getEntityId(cell, index), "getMetadataLength", "alice", {
          userId: "alice",
          claims: cell.text,
        }),
      ),
  },
  "declared error": {
    sizes: VALUE_SIZES,
    prepare: (cell) =>
      expectReply(cell.text, (index) =>
        cell.client
          .call("counter", getEntityId(cell, index), "refuse", cell.text)
          .catch(
            (error) =>
              (cell.client.getErrorData(error) as { text?: string } | undefined)?.text ??
              Promise.reject(error),
          ),
      ),
  },
  "live query through `ctx.call`, change until received": {
    sizes: VALUE_SIZES,
    hasCli: false,
    prepare: (cell) =>
      prepareSubscribers(
        cell,
        (id) => cell.client.watch("proxy", id, "getCounterState"),
        async (id, stream) => {
          const count = await cell.client.call("counter", id, "increment", cell.text);
          while (((await stream.next()).value as { count: number }).count !== count);
        },
      ),
  },
  "cache `invalidate`, and a `get` by SDK that reloads": {
    sizes: VALUE_SIZES,
    prepare(cell) {
      const loadNumbersByKey = new Map<string, number>();
      return expectReply(cell.text, async (index) => {
        const key = `${cell.size}-${getEntityId(cell, index)}`;
        const previousLoadNumber = loadNumbersByKey.get(key);
        await cell.client.call("texts", key, "invalidate");
        const { loadNumber, text } = await cell.sdk.entity(texts, key).get();
        assert.notEqual(loadNumber, previousLoadNumber);
        loadNumbersByKey.set(key, loadNumber);
        return text;
      });
    },
  },
  "sorted map `set`": {
    sizes: MAP_SIZES,
    async prepare(cell) {
      const getId = await createArchives(cell, cell.size);
      return expectReply(cell.size, (index) =>
        cell.client.call("archive", getId(index), "set", {
          key: formatKey(getRandomIndex(cell.size)),
          text: `${index}`.padEnd(ENTRY_TEXT.length),
        }),
      );
    },
  },
  "sorted map `delete`, with a `set` of another key": {
    sizes: MAP_SIZES,
    async prepare(cell) {
      const getId = await createArchives(cell, cell.size, "shrinking");
      return expectReply(cell.size - 1, (index) =>
        cell.client.call("archive", getId(index), "deleteEntry", formatKey(getRandomIndex(cell.size))),
      );
    },
  },
  "sorted map `get`": {
    sizes: MAP_SIZES,
    async prepare(cell) {
      const getId = await createArchives(cell, cell.size);
      return expectReply(
        ENTRY_TEXT.length,
        async (index) =>
          (
            await cell.client.call<string>(
              "archive",
              getId(index),
              "get",
              formatKey(getRandomIndex(cell.size)),
            )
          ).length,
      );
    },
  },
  "sorted map `getRange`": {
    sizes: PAGE_SIZES,
    async prepare(cell) {
      const getId = await createArchives(cell, 10 * cell.size);
      return expectPage(cell, (index) =>
        cell.client.call("archive", getId(index), "getMapRange", {
          start: formatKey(getRandomIndex(9 * cell.size)),
          limit: cell.size,
        }),
      );
    },
  },
  "list append": {
    sizes: VALUE_SIZES,
    prepare: (cell) => ({
      runOperation: (index) => cell.client.call("archive", getEntityId(cell, index), "append", cell.text),
      verify: (count) =>
        waitForTotal(count, ENTITY_COUNT, (index) => cell.sdk.entity(archive, cell.getId(index)).getCount()),
    }),
  },
  "list `trimBefore`, with an append": {
    sizes: [1000, 10_000, "entries in the list"],
    async prepare(cell) {
      const getId = await createArchives(cell, cell.size, "shrinking");
      return expectReply(cell.size, (index) =>
        cell.client.call("archive", getId(index), "appendAndTrim", ENTRY_TEXT),
      );
    },
  },
  "list subscription, open and read": {
    sizes: PAGE_SIZES,
    async prepare(cell) {
      const getId = await createArchives(cell, cell.size);
      return expectReply(cell.size, async (index) => {
        let entryCount = 0;
        for await (const value of cell.client.subscribe("archive", getId(index), "list")) {
          assert.equal(value, ENTRY_TEXT);
          if (++entryCount === cell.size) break;
        }
        return entryCount;
      });
    },
  },
  "list subscription, append until received": {
    sizes: VALUE_SIZES,
    hasCli: false,
    prepare: (cell) =>
      prepareSubscribers(
        cell,
        (id) => cell.client.subscribe("archive", id, "list"),
        async (id, stream) => {
          await cell.client.call("archive", id, "append", cell.text);
          assert.equal((await stream.next()).value, cell.text);
        },
      ),
  },
  "command with an ordinary index": {
    sizes: LIMITED_VALUE_SIZES,
    prepare: (cell) => ({
      ...expectReply(cell.size, (index) =>
        cell.client.call("indexed", getEntityId(cell, index), "update", {
          key: cell.getId(index % INDEX_KEY_COUNT),
          text: cell.text,
        }),
      ),
      verify: (count) =>
        waitForTotal(count, INDEX_KEY_COUNT, async (index) => {
          const { items } = await cell.sdk.queryIndex(indexed, "byKey", { key: cell.getId(index) });
          return items.reduce((sum, { value }) => sum + value.revision, 0);
        }),
    }),
  },
  "command that takes a unique key": {
    sizes: LIMITED_VALUE_SIZES,
    prepare: (cell) =>
      expectReply(cell.size, (index) =>
        cell.client.call("unique", getEntityId(cell, index), "update", {
          key: cell.getId(index),
          text: cell.text,
        }),
      ),
  },
  "`queryIndex`": {
    sizes: PAGE_SIZES,
    async prepare(cell) {
      await createListedEntities(cell);
      return expectPage(cell, () => cell.client.queryIndex("listed", "byKey", "all", cell.size));
    },
  },
  "`queryIndex`, unique": {
    sizes: LIMITED_VALUE_SIZES,
    async prepare(cell) {
      await runConcurrently(ENTITY_COUNT, (index) =>
        cell.sdk.entity(unique, cell.getId(index)).update({ key: cell.getId(index), text: cell.text }),
      );
      return expectReply(
        1,
        async (index) =>
          (await cell.client.queryIndex("unique", "byKey", getEntityId(cell, index), 1)).length,
      );
    },
  },
  "`listEntities`": {
    sizes: PAGE_SIZES,
    async prepare(cell) {
      await createListedEntities(cell);
      return expectPage(cell, () => cell.client.listEntities("listed", cell.size));
    },
  },
  transaction: {
    sizes: TRANSACTION_SIZES,
    prepare: (cell) => ({
      ...expectReply(cell.size, () => cell.client.runTransaction("incrementAll", pickParticipants(cell))),
      verify: (count) => waitForCounters(cell, count * cell.size, PARTICIPANT_COUNT),
    }),
  },
  "`ctx.sendTransaction`, until its result is applied": {
    sizes: TRANSACTION_SIZES,
    prepare: (cell) => ({
      runOperation: (index) =>
        cell.client.call("proxy", getEntityId(cell, index), "sendTransaction", pickParticipants(cell)),
      waitForBacklog: (count) =>
        waitForTotal(count * cell.size, ENTITY_COUNT, (index) =>
          cell.sdk.entity(proxy, cell.getId(index)).getCount(),
        ),
      verify: (count) => waitForCounters(cell, count * cell.size, PARTICIPANT_COUNT),
    }),
  },
  "task, until its result is applied": {
    sizes: VALUE_SIZES,
    prepare: (cell) => ({
      runOperation: (index) =>
        cell.client.call("counter", getEntityId(cell, index), "enqueueTask", cell.text),
      waitForBacklog: (count) => waitForCounters(cell, count * cell.size),
    }),
  },
  "workflow, start until result": {
    sizes: [3, 30, "steps"],
    prepare: ({ client, getId, size }) =>
      expectReply(size, (index) => client.runWorkflow("steps", getId(index), size)),
  },
  "workflow signal, until received": {
    sizes: VALUE_SIZES,
    async prepare(cell) {
      const { client, sdk, getId, text } = cell;
      await runConcurrently(ENTITY_COUNT, (index) =>
        sdk.startWorkflow(receiveSignals, getId(index), undefined),
      );
      const countSteps = async (index: number) =>
        (await sdk.getWorkflow(receiveSignals, getId(index)).getStatus()).stepCount;
      return {
        ...expectReply(true, (index) =>
          client.sendSignal("receiveSignals", getEntityId(cell, index), "text", text),
        ),
        waitForBacklog: (count) => waitForTotal(count, ENTITY_COUNT, countSteps),
      };
    },
  },
  "workflow, start by SDK and cancel": {
    sizes: VALUE_SIZES,
    prepare: ({ client, sdk, getId, text }) =>
      expectReply(true, async (index) => {
        await sdk.startWorkflow("receiveSignals", getId(index), text);
        return client.cancelRun("receiveSignals", getId(index));
      }),
  },
  "workflow, start by SDK, fail, `retry` until result": {
    sizes: [3, 30, "steps"],
    prepare: ({ client, sdk, getId, size }) =>
      expectReply(size, async (index) => {
        const run = await sdk.startWorkflow(failsOnce, getId(index), size);
        await assert.rejects(run.getResult(), (error) => Refused.is(error));
        await client.retryRun("failsOnce", getId(index));
        return run.getResult();
      }),
  },
  "workflow with rounds of call, transaction and sleep, until compensated": {
    sizes: [1, 3, "rounds"],
    prepare: (cell) => ({
      async runOperation(index) {
        await cell.client.startWorkflow("compensated", cell.getId(index), cell.size);
        const run = cell.sdk.getWorkflow(compensated, cell.getId(index));
        await assert.rejects(run.getResult(), (error) => Refused.is(error));
      },
      verify: (count) => waitForCounters(cell, 3 * cell.size * count, count),
    }),
  },
  "workflow `getSteps`": {
    sizes: [10, 100, "items"],
    async prepare(cell) {
      await runConcurrently(FIXTURE_ENTITY_COUNT, async (index) =>
        (await cell.sdk.startWorkflow("steps", cell.getId(index), cell.size)).getResult(),
      );
      return expectPage(cell, (index) =>
        cell.client.getSteps("steps", cell.getId(index % FIXTURE_ENTITY_COUNT), cell.size),
      );
    },
  },
  "`listWorkflowRuns`": {
    sizes: PAGE_SIZES,
    async prepare(cell) {
      await cell.createFixture("listed runs", () =>
        runConcurrently(PAGE_SIZES[1], async (index) =>
          (await cell.sdk.startWorkflow(listedSteps, `${index}`, 1)).getResult(),
        ),
      );
      return expectPage(cell, () => cell.client.listRuns("listedSteps", cell.size));
    },
  },
  "create by SDK and purge, until erased": {
    sizes: VALUE_SIZES,
    prepare: ({ client, sdk, getId, size, text }) => ({
      async runOperation(index) {
        assert.equal(await sdk.entity(erasable, getId(index)).setText(text), size);
        await client.purge("erasable", getId(index));
      },
      waitForBacklog: () =>
        waitForCondition(
          "every entity is erased",
          async () => (await sdk.listEntities(erasable, { limit: 1 })).items.length === 0,
        ),
    }),
  },
};
