import { ShardTableCache } from "../cluster/shard-table-cache.ts";
import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { type Log, silentLog, sleep } from "../core/runtime.ts";
import type { ShardTable } from "../placement/shard-table.ts";
import type { StartedServer } from "../server/options.ts";
import type { HandlerInterceptor } from "../shard-node/handlers/handler-interceptor.ts";
import { runNode } from "../shard-node/node/run-node.ts";
import { type NodeSettings, resolveNodeSettings } from "../shard-node/settings.ts";
import type { Store } from "../store/store.ts";
import type { BackgroundFailures } from "./background-failures.ts";
import type { MemoryNetwork } from "./memory-network.ts";
import type { TestRuntime } from "./test-runtime.ts";
import type { TestNodeOptions } from "./types.ts";

const MAX_NODE_COUNT = 16;
const TABLE_POLL_INTERVAL_MS = 20;

interface TestEnvironment {
  runtime: TestRuntime;
  network: MemoryNetwork;
  store: Store;
  log: Log;
  backgroundFailures: BackgroundFailures;
}

function isBalanced({ shards }: ShardTable, nodeCount: number): boolean {
  const isSettled = shards.every(({ owner, handoff }) => owner !== null && !handoff);
  return isSettled && new Set(shards.map(({ owner }) => owner)).size === nodeCount;
}

/** The nodes of a test cluster. */
export class TestNodes {
  private readonly environment: TestEnvironment;
  private readonly servers: StartedServer[] = [];

  constructor(environment: TestEnvironment) {
    this.environment = environment;
  }

  /** Replaces the running nodes, if any. Resolves when each new one serves its share of the shards. */
  async deploy({ nodeCount = 1, ...options }: TestNodeOptions): Promise<void> {
    if (!Number.isInteger(nodeCount) || nodeCount < 1 || nodeCount > MAX_NODE_COUNT)
      throwInvalidInput(
        `nodeCount must be an integer from 1 to ${MAX_NODE_COUNT}; got ${describeValue(nodeCount)}`,
      );
    const settings = this.createSettings(options);
    await this.stop();
    const { runtime, network, store, log } = this.environment;
    for (let number = 1; number <= nodeCount; number++) {
      const hostNetwork = network.createHostNetwork(`node-${number}`);
      const starting = runNode({ runtime, network: hostNetwork, store, leaseStore: store, log }, settings);
      this.servers.push(await runtime.fastForwardUntil(starting));
    }
    await runtime.fastForwardUntil(this.waitUntilBalanced(nodeCount));
  }

  async stop(): Promise<void> {
    const stopped = Promise.all(this.servers.splice(0).map((server) => server.stop()));
    await this.environment.runtime.fastForwardUntil(stopped);
  }

  private createSettings(options: Omit<TestNodeOptions, "nodeCount">): NodeSettings {
    const { runtime, backgroundFailures } = this.environment;
    // A clock jump must not evict a member, so the lease never expires.
    const settings = resolveNodeSettings({
      ...options,
      exposeStacks: true,
      // A task that a test has left pending must not delay its end.
      drainTimeoutMs: 0,
      leaseMs: Number.MAX_SAFE_INTEGER,
    });
    const interceptor: HandlerInterceptor = {
      ...settings.interceptor,
      runHandler(execution, handler, argument) {
        const result = handler(argument);
        // An aborted handler has ended, although its promise may never settle.
        runtime.trackPromise(result, () => execution.hasEnded);
        return result;
      },
    };
    const eventSink = settings.onEvent;
    return {
      ...settings,
      interceptor,
      onEvent: eventSink && ((event) => runtime.awaitInRealTime(eventSink(event))),
      // Work that a shutdown interrupts has not failed.
      onFailedWork: (work) => {
        if (this.servers.length > 0) backgroundFailures.recordFailure(work);
      },
    };
  }

  private async waitUntilBalanced(nodeCount: number): Promise<void> {
    const { runtime, store } = this.environment;
    const tableCache = new ShardTableCache(runtime, store, silentLog);
    while (!isBalanced((await tableCache.readLatest())!, nodeCount))
      await sleep(runtime, TABLE_POLL_INTERVAL_MS);
    // A shard that moved during `advance` would make its timers late.
    await tableCache.update((table) => (table.paused ? undefined : { ...table, paused: true }));
    await tableCache.close();
  }
}
