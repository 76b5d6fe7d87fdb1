/** The soak test's workloads. Each retains a bounded amount of memory, so sustained growth is a leak. */
import { randomUUID } from "node:crypto";
import { connect } from "shardling/client";
import type { BenchCluster } from "../harness/bench-cluster.ts";
import { getRandomId } from "../harness/keys.ts";
import { durableCounter, session, volatileCounter } from "../harness/workload-entities.ts";

const KEY_COUNT = 1000;
/** Small, so that these entities' dedup tables overflow before the warm-up ends. */
const IDEMPOTENT_ENTITY_COUNT = 4;
const WATCHED_ENTITY_COUNT = 10;
const WATCH_DURATION_MS = 2000;
const MAX_TIMER_DELAY_MS = 5000;

export interface Workload {
  ratePerSecond: number;
  run: (index: number) => Promise<unknown>;
  /** The id of the durable counter that each call of `run` eventually increments. */
  counterId?: string;
}

export async function createWorkloads(cluster: BenchCluster): Promise<Record<string, Workload>> {
  const [client, directClient] = await Promise.all([cluster.connect(), cluster.connect({ direct: true })]);
  const { address, httpAddress } = cluster.routers[0]!;
  const getWatchedId = () => `watched-${getRandomId(WATCHED_ENTITY_COUNT)}`;
  const getWatchedCounter = () => client.entity(durableCounter, getWatchedId());
  async function fetchEntity(path: string, init?: RequestInit): Promise<Response> {
    const response = await fetch(`http://${httpAddress}/v1/entities/${path}`, init);
    if (!response.ok) throw new Error(`${path} returned status ${response.status}: ${await response.text()}`);
    return response;
  }
  return {
    "volatile calls": {
      ratePerSecond: 50,
      run: () => client.entity(volatileCounter, getRandomId(KEY_COUNT)).add(1),
    },
    "direct calls": {
      ratePerSecond: 10,
      run: () => directClient.entity(volatileCounter, getRandomId(KEY_COUNT)).add(1),
    },
    "durable calls": {
      ratePerSecond: 20,
      run: () => client.entity(durableCounter, getRandomId(KEY_COUNT)).add(1),
    },
    "idempotency keys": {
      ratePerSecond: 20,
      run: () =>
        client
          .entity(durableCounter, `keyed-${getRandomId(IDEMPOTENT_ENTITY_COUNT)}`)
          .add(1, { idempotencyKey: randomUUID() }),
    },
    "sends from new entities": {
      ratePerSecond: 10,
      counterId: "sends",
      run: (index) => client.entity(session, `sender-${index}`).sendIncrement("sends"),
    },
    "timers on new entities": {
      ratePerSecond: 5,
      counterId: "timers",
      run: (index) =>
        client
          .entity(session, `timer-${index}`)
          .scheduleIncrement({ counterId: "timers", afterMs: index % MAX_TIMER_DELAY_MS }),
    },
    "updates of watched entities": { ratePerSecond: 5, run: () => getWatchedCounter().add(1) },
    "cached reads": { ratePerSecond: 50, run: () => getWatchedCounter().getCachedCount() },
    watchers: {
      ratePerSecond: 5,
      async run() {
        const signal = AbortSignal.timeout(WATCH_DURATION_MS);
        const counts = await Array.fromAsync(
          client.watch(durableCounter, getWatchedId(), "getCount", { signal }),
        );
        if (counts.length === 0)
          throw new Error(`a watcher received no value within ${WATCH_DURATION_MS} ms`);
      },
    },
    "HTTP calls": {
      ratePerSecond: 10,
      counterId: "http",
      run: async () => (await fetchEntity("durable/http/add", { method: "POST", body: "1" })).text(),
    },
    "HTTP watchers": {
      ratePerSecond: 1,
      run: async () => (await fetchEntity(`durable/${getWatchedId()}/getCount/watch`)).body!.cancel(),
    },
    "short-lived clients": {
      ratePerSecond: 2,
      counterId: "clients",
      async run() {
        const newClient = await connect({ routers: [address] });
        await newClient
          .entity(durableCounter, "clients")
          .add(1)
          .finally(() => newClient.close());
      },
    },
  };
}
