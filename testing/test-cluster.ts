import { createClient } from "../client/create-client.ts";
import type { Client, WorkflowHandle } from "../client/types.ts";
import { describeValue } from "../core/describe-value.ts";
import { ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { silentLog } from "../core/runtime.ts";
import { runRouter } from "../router/router.ts";
import { createMethodProxy, type MethodInvoker } from "../rpc/client/entity-proxy.ts";
import type { Services } from "../transport/network.ts";
import { BackgroundFailures } from "./background-failures.ts";
import { MemoryNetwork } from "./memory-network.ts";
import { MemoryDatabase, MemoryStore } from "./memory-store.ts";
import { seedStore } from "./seed-store.ts";
import { TestNodes } from "./test-nodes.ts";
import { TestRuntime } from "./test-runtime.ts";
import type { DeadLetter, TestCluster, TestClusterOptions } from "./types.ts";

/**
 * Starts a router, nodes and a client in this process, with an in-memory network and store and a virtual clock.
 *
 * @example
 * await using cluster = await createTestCluster({ entities: [counter] });
 * await cluster.client.entity(counter, "a").add(1);
 * await cluster.advance(60_000);
 */
export async function createTestCluster(options: TestClusterOptions): Promise<TestCluster> {
  const { now = Date.now(), log = silentLog, seed = [], onBackgroundFailure, ...initialOptions } = options;
  const startMs = new Date(now).getTime();
  if (Number.isNaN(startMs))
    throwInvalidInput(`now must be a valid Date, or milliseconds since the epoch; got ${describeValue(now)}`);
  const runtime = new TestRuntime(startMs);
  const network = new MemoryNetwork(() => (deliver) => runtime.setImmediate(deliver));
  const database = new MemoryDatabase();
  seedStore(database, seed);
  const store = new MemoryStore(runtime, database);
  const backgroundFailures = new BackgroundFailures(onBackgroundFailure);

  const nodes = new TestNodes({ runtime, network, store, log, backgroundFailures });
  let nodeOptions = initialOptions;
  await nodes.deploy(nodeOptions);
  // A clock jump must not evict the router, so its lease is in a store that no node reads.
  const leaseStore = new MemoryStore(runtime, new MemoryDatabase());
  const router = await runtime.fastForwardUntil(
    runRouter(
      { runtime, network: network.createHostNetwork("router"), store, leaseStore, log: silentLog },
      {},
    ),
  );
  const client = await runtime.fastForwardUntil(
    createClient(runtime, network.createHostNetwork("client"), { routers: [router.address] }),
  );

  let lastStep: Promise<unknown> = Promise.resolve();
  let closePromise: Promise<void> | undefined;
  /** Steps move the clock, so they run 1 at a time. */
  async function runStep(step: () => Promise<void>): Promise<void> {
    if (closePromise) throw new ShardlingError("cancelled", "the test cluster is closed");
    const completed = lastStep.then(step);
    lastStep = Promise.allSettled([completed]);
    await completed;
    backgroundFailures.throwIfAny();
  }
  const stopCluster = async () => {
    // The last call's sends run first, so that their failures are reported.
    await runtime.advance(0);
    await client.close();
    await runtime.fastForwardUntil(router.stop());
    await nodes.stop();
  };
  // Only the first call reports a failure, so that `await using` does not repeat one that the test has caught.
  const close = () => closePromise?.catch(() => {}) ?? (closePromise = runStep(stopCluster));
  return {
    client: createTrackedClient(client, runtime),
    async advance(ms) {
      if (!Number.isFinite(ms) || ms < 0)
        throwInvalidInput(
          `advance takes a finite number of milliseconds, 0 or more; got ${describeValue(ms)}`,
        );
      await runStep(() => runtime.advance(ms));
    },
    async settle() {
      await lastStep;
      await runtime.settle();
      backgroundFailures.throwIfAny();
    },
    restart: (changes) =>
      runStep(async () => {
        const changedOptions = { ...nodeOptions, ...changes };
        // As in `stop`: failures during a shutdown are not reported.
        await runtime.advance(0);
        await nodes.deploy(changedOptions);
        nodeOptions = changedOptions;
        await runtime.advance(0);
      }),
    async listDeadLetters() {
      if (closePromise) throw new ShardlingError("cancelled", "the test cluster is closed");
      return runtime.awaitInRealTime(listDeadLetters(network.servicesByAddress.get(router.address)!));
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}

async function listDeadLetters(routerServices: Services): Promise<DeadLetter[]> {
  const deadLetters: DeadLetter[] = [];
  let cursor: string | undefined;
  do {
    const pageJson = await routerServices.handleOperation!("listDeadLetters", JSON.stringify({ cursor }));
    const page = JSON.parse(pageJson) as { deadLetters: DeadLetter[]; cursor?: string };
    deadLetters.push(...page.deadLetters);
    cursor = page.cursor;
  } while (cursor !== undefined);
  return deadLetters;
}

/** Wraps `client` so that `runtime` tracks its pending calls. */
function createTrackedClient(client: Client, runtime: TestRuntime): Client {
  return {
    ...client,
    runTransaction: (...args) => runtime.awaitInRealTime(client.runTransaction(...args)),
    queryIndex: (...args) => runtime.awaitInRealTime(client.queryIndex(...args)),
    listEntities: (...args) => runtime.awaitInRealTime(client.listEntities(...args)),
    listWorkflowRuns: (...args) => runtime.awaitInRealTime(client.listWorkflowRuns(...args)),
    startWorkflow: async (...args) =>
      createTrackedHandle(await runtime.awaitInRealTime(client.startWorkflow(...args)), runtime),
    getWorkflow: (...args) => createTrackedHandle(client.getWorkflow(...args), runtime),
    entity(type, id) {
      const methods = client.entity(type, id) as Record<string, (...args: unknown[]) => Promise<unknown>>;
      const invoke: MethodInvoker = (method, input, options) =>
        runtime.awaitInRealTime(methods[method]!(input, options));
      return createMethodProxy(invoke) as never;
    },
  };
}

function createTrackedHandle<Handle extends WorkflowHandle<any>>(
  handle: Handle,
  runtime: TestRuntime,
): Handle {
  const tracked: WorkflowHandle<any> = {
    id: handle.id,
    // It may wait for a later `advance`, so `settle` must not wait for it.
    getResult: (...args) => runtime.awaitInBackground(handle.getResult(...args)),
    getStatus: (...args) => runtime.awaitInRealTime(handle.getStatus(...args)),
    getSteps: (...args) => runtime.awaitInRealTime(handle.getSteps(...args)),
    sendSignal: (...args) => runtime.awaitInRealTime(handle.sendSignal(...args)),
    cancel: (...args) => runtime.awaitInRealTime(handle.cancel(...args)),
    retry: (...args) => runtime.awaitInRealTime(handle.retry(...args)),
  };
  return tracked as Handle;
}
