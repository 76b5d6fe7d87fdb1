import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Client } from "shardling/client";
import { type BenchCluster, HTTP_FLAGS } from "../harness/bench-cluster.ts";
import { HttpClient } from "../harness/http-client.ts";
import { getRandomIndex } from "../harness/keys.ts";
import { runConcurrently, waitUntil } from "../harness/load.ts";

export type Entities = typeof import("../entities.ts");

/** The cluster of 1 checkout. */
interface Side {
  client: Client;
  cluster: BenchCluster;
  entities: Entities;
  ids: string[];
  resources: AsyncDisposableStack;
}

/** `callCount` is the number of calls since `prepare`. */
interface Load {
  sendCall(id: string, callCount: number): Promise<unknown>;
  /** Its time counts as part of the run. */
  waitForBacklog?(callCount: number): Promise<void>;
  verify?(callCount: number): Promise<void>;
}

export interface Workload {
  nodeCount?: number;
  concurrency?: number;
  keyCount?: number;
  routerFlags?: string[];
  /** Activates every entity. */
  prepare(side: Side): Promise<Load>;
}

async function activateEntities(ids: string[], sendCall: (id: string) => Promise<unknown>): Promise<Load> {
  await runConcurrently(ids.length, (index) => sendCall(ids[index]!));
  return { sendCall };
}

const prepareVolatile = ({ client, entities, ids }: Side) =>
  activateEntities(ids, (id) => client.entity(entities.volatileCounter, id).add(1));

const prepareDurable = ({ client, entities, ids }: Side) =>
  activateEntities(ids, (id) => client.entity(entities.durableCounter, id).add(1));

const prepareIdempotencyKeys = ({ client, entities, ids }: Side) =>
  activateEntities(ids, (id) =>
    client.entity(entities.durableCounter, id).add(1, { idempotencyKey: randomUUID() }),
  );

function prepareHttp({ cluster, entities, ids, resources }: Side): Promise<Load> {
  const client = resources.use(new HttpClient(cluster.routers[0]!.httpAddress!));
  return activateEntities(ids, (id) =>
    client.post(`/v1/entities/${entities.durableCounter.name}/${id}/add`, 1),
  );
}

/** `add` changes a counter next to the array, and `changeItem` changes 1 element of the array. */
const createStatePreparer =
  (stateBytes: number, method: "add" | "changeItem") =>
  async ({ client, entities, ids }: Side): Promise<Load> => {
    const getCounter = (id: string) => client.entity(entities.durableCounter, id);
    await activateEntities(ids, (id) => getCounter(id).fillState(stateBytes));
    return { sendCall: (id, callCount) => getCounter(id)[method](method === "add" ? 1 : callCount) };
  };

async function prepareTransfers({ client, entities, ids }: Side): Promise<Load> {
  const getTarget = (id: string) => client.entity(entities.creditedAccount, id);
  const transfer = (id: string, targetId: string) =>
    client.entity(entities.debitedAccount, id).transfer(targetId);
  const waitForBacklog = (callCount: number) =>
    waitUntil(
      "every transfer is credited",
      async () => (await getTarget("probe").storeNodeCreditCount()) >= ids.length + callCount,
    );
  await activateEntities(ids, (id) => transfer(id, id));
  await waitForBacklog(0);
  return {
    sendCall: (id) => transfer(id, ids[getRandomIndex(ids.length)]!),
    waitForBacklog,
    async verify(callCount) {
      let totalBalance = 0;
      await runConcurrently(ids.length, async (index) => {
        const balance = await getTarget(ids[index]!).getBalance();
        totalBalance += balance;
      });
      assert.equal(totalBalance, ids.length + callCount);
    },
  };
}

const LARGE_STATE = { keyCount: 100, concurrency: 64 };

export const WORKLOADS: Record<string, Workload> = {
  "volatile, 1 node": { prepare: prepareVolatile },
  "volatile, 1 in flight": { prepare: prepareVolatile, concurrency: 1 },
  "durable, 1 node": { prepare: prepareDurable },
  "durable, 3 nodes": { prepare: prepareDurable, nodeCount: 3 },
  "durable, 1 in flight": { prepare: prepareDurable, concurrency: 1 },
  "durable, 1 hot key": { prepare: prepareDurable, keyCount: 1 },
  "random idempotency keys": { prepare: prepareIdempotencyKeys },
  "4 KB of state, array unchanged": { prepare: createStatePreparer(4000, "add"), keyCount: 1000 },
  "4 KB of state, 1 element changed": { prepare: createStatePreparer(4000, "changeItem"), keyCount: 1000 },
  "256 KB of state, array unchanged": { prepare: createStatePreparer(256_000, "add"), ...LARGE_STATE },
  "256 KB of state, 1 element changed": {
    prepare: createStatePreparer(256_000, "changeItem"),
    ...LARGE_STATE,
  },
  "HTTP calls": { prepare: prepareHttp, keyCount: 1000, concurrency: 64, routerFlags: HTTP_FLAGS },
  "transfers by send, until credited": { prepare: prepareTransfers },
};
