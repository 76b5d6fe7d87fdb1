/** Wires a client: entity proxies → `RpcClient` → `QueryCache` → `RouterPool`, or `ShardDispatcher` if `direct`. */
import { decodeJson } from "../core/codec/json-text.ts";
import { describeValue } from "../core/describe-value.ts";
import { ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { checkLabel } from "../core/label.ts";
import { type Runtime, sleep } from "../core/runtime.ts";
import { withTimeout } from "../core/timeout.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import { isCachedQuery } from "../entity/define-cache.ts";
import type { EntityDefinition } from "../entity/definition.ts";
import { tableCodec } from "../placement/shard-table-codec.ts";
import { isNewerTable, type ShardTable } from "../placement/shard-table.ts";
import { isCachedMethod } from "../placement/type-catalog.ts";
import { callTransaction, createEntityProxy } from "../rpc/client/entity-proxy.ts";
import { RpcClient } from "../rpc/client/rpc-client.ts";
import { PollMultiplexer } from "../rpc/live-queries/poll-multiplexer.ts";
import { Subscriptions } from "../rpc/live-queries/subscriptions.ts";
import type { CallSender } from "../rpc/routing/call-sender.ts";
import { QueryCache } from "../rpc/routing/query-cache.ts";
import { ShardDispatcher, type TableSource } from "../rpc/routing/shard-dispatcher.ts";
import { checkTimeout, DEFAULT_TIMEOUT_MS } from "../rpc/validation.ts";
import { DEFAULT_ROUTER_ADDRESS, parseAddress } from "../transport/address.ts";
import { createIndexClient } from "./index-client.ts";
import { LockClient } from "./lock-client.ts";
import { type ClientNetwork, RouterPool } from "./router-pool.ts";
import type { Client, ConnectOptions } from "./types.ts";
import { createWorkflowClient } from "./workflow-client.ts";

const OPTION_NAMES = [
  "routers",
  "zone",
  "direct",
  "timeoutMs",
  "connectTimeoutMs",
  "token",
  "tls",
  "insecure",
];
const SUBSCRIBE_OPTION_NAMES = ["start", "after", "metadata", "signal"];
const DEFAULT_CONNECT_TIMEOUT_MS = 5000;
/** Routers push each new table, so a direct client refreshes by waiting this long for a push. */
const TABLE_PUSH_WAIT_MS = 100;

export async function createClient(
  runtime: Runtime,
  network: ClientNetwork,
  options: ConnectOptions,
): Promise<Client> {
  const { routers, timeoutMs, connectTimeoutMs } = parseConnectOptions(options);
  const tableSource = createPushedTableSource(runtime);
  const dispatcher = options.direct ? new ShardDispatcher(runtime, network, tableSource) : undefined;
  const connected = Promise.withResolvers<void>();
  const pool: RouterPool = new RouterPool(
    runtime,
    network,
    { routers, zone: options.zone },
    {
      onOpen(connection) {
        if (dispatcher) connection.sendControl({ wantTable: true });
        if (pool.isFirstAfterOutage(connection)) rpcClient.resumeAfterOutage();
        connected.resolve();
      },
      onDisconnect() {
        const authError = pool.getAuthError();
        if (authError) connected.reject(authError);
      },
      onTable(tableJson) {
        const table = decodeJson(tableCodec, tableJson);
        if (!isNewerTable(table, tableSource.table)) return;
        tableSource.table = table;
        dispatcher?.onTableChange();
      },
    },
  );
  const sender = dispatcher ? createDirectSender(dispatcher) : pool;

  // Only a direct client has the shard table. Others learn which queries are cached from the definitions passed to them.
  const definitionsByType = new Map<string, EntityDefinition>();
  const registerType = (type: EntityDefinition | string) => {
    if (typeof type === "string") return type;
    if (type?.hasCachedQueries) definitionsByType.set(type.name, type);
    return type?.name;
  };
  const queryCache = new QueryCache(runtime, sender, ({ type, method }) =>
    tableSource.table
      ? isCachedMethod(tableSource.table.types, type, method)
      : isCachedQuery(definitionsByType.get(type), method),
  );
  const rpcClient: RpcClient = new RpcClient(runtime, queryCache, timeoutMs);
  const subscriptions = new Subscriptions(runtime, new PollMultiplexer(runtime, sender));
  const close = async () => {
    // Without locks nothing is awaited first, so that a call made right after `close()` is rejected.
    if (lockClient.isInUse) await lockClient.close();
    subscriptions.close();
    await rpcClient.close();
    dispatcher?.close();
    pool.close();
  };
  const client: Client = {
    entity: (type, id) => createEntityProxy(rpcClient, registerType(type), id) as never,
    runTransaction: (transaction, ...[input, callOptions]) =>
      callTransaction(rpcClient, transaction, input, callOptions) as never,
    watch: (type, id, method, { input, signal, metadata } = {}) =>
      subscriptions.subscribe({ type: registerType(type), id, method, input, metadata }, signal) as never,
    subscribe(type, id, list, subscribeOptions = {}) {
      checkKnownOptions(subscribeOptions, SUBSCRIBE_OPTION_NAMES, "subscribe option");
      const { start, after, metadata, signal } = subscribeOptions;
      return subscriptions.subscribe(
        { type: registerType(type), id, list, start, after, metadata },
        signal,
      ) as never;
    },
    ...createIndexClient(rpcClient),
    ...createWorkflowClient({ runtime, rpcClient, subscriptions }),
    lock: (name, lockOptions) => lockClient.acquire(name, lockOptions),
    close,
    [Symbol.asyncDispose]: close,
  };
  const lockClient = new LockClient(runtime, client, () => pool.isConnected);

  await using rollback = new AsyncDisposableStack();
  rollback.use(client);
  await withTimeout(runtime, connectTimeoutMs, connected.promise, () => {
    throw new ShardlingError("unavailable", pool.formatConnectionErrors());
  });
  rollback.move();
  return client;
}

function parseConnectOptions(options: ConnectOptions) {
  const {
    routers = [DEFAULT_ROUTER_ADDRESS],
    timeoutMs = DEFAULT_TIMEOUT_MS,
    connectTimeoutMs = DEFAULT_CONNECT_TIMEOUT_MS,
  } = options;
  checkKnownOptions(options, OPTION_NAMES, "connect option");
  if (!Array.isArray(routers) || routers.length === 0) {
    throwInvalidInput(
      `routers must list addresses, such as ["${DEFAULT_ROUTER_ADDRESS}"]; got ${describeValue(routers)}`,
    );
  }
  routers.forEach(parseAddress);
  checkLabel(options.zone, "zone");
  checkTimeout(timeoutMs);
  checkTimeout(connectTimeoutMs, "connectTimeoutMs");
  return { routers, timeoutMs, connectTimeoutMs };
}

function createPushedTableSource(runtime: Runtime): TableSource & { table: ShardTable | undefined } {
  let pushWait: Promise<void> | undefined;
  return {
    table: undefined,
    refresh: () => (pushWait ??= sleep(runtime, TABLE_PUSH_WAIT_MS).then(() => (pushWait = undefined))),
  };
}

/** Marks each call as `direct`, so that the node applies the rate limits in place of a router. */
function createDirectSender(dispatcher: ShardDispatcher): CallSender {
  return {
    send(attempt) {
      attempt.call.direct = true;
      dispatcher.send(attempt);
    },
  };
}
