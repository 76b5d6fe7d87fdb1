import { hostname } from "node:os";
import type { ClusterEnvironment } from "../cluster/environment.ts";
import { checkStateStore } from "../cluster/store-pairing.ts";
import { checkLabel } from "../core/label.ts";
import { systemRuntime } from "../core/runtime.ts";
import { DEFAULT_STORE_URL, openStore } from "../store/open-store.ts";
import type { Store } from "../store/store.ts";
import { ServerSecurity } from "../transport/auth/server-security.ts";
import { GrpcNetwork } from "../transport/grpc/network.ts";
import type { Network } from "../transport/network.ts";
import { createStderrLog } from "./log.ts";
import type { MonitoringDelegate } from "./monitoring-source.ts";
import type { ServerOptions } from "./options.ts";
import { upgradeStores } from "./upgrade-stores.ts";

/** Every external dependency of a router or node. The simulation injects its own. */
export interface ServerEnvironment extends ClusterEnvironment {
  network: Network;
  /** The credentials that `network` enforces, for the HTTP server to enforce too. */
  security?: ServerSecurity | undefined;
  /** A separate connection to `store`, so that a lease renewal never queues behind entity writes. */
  leaseStore: Store;
  /** The store for entity records and their indexes. Default: `store`. */
  stateStore?: Store | undefined;
  /** The default for the `hostLabel` option. */
  hostName?: string | undefined;
  monitoringDelegate?: MonitoringDelegate | undefined;
}

function validateServerOptions(options: ServerOptions, security: ServerSecurity): void {
  const { listen, http } = options;
  if (listen !== undefined) security.checkListenAddress(listen);
  if (http !== undefined) security.checkListenAddress(http);
  for (const optionName of ["name", "hostLabel", "zone"] as const)
    checkLabel(options[optionName], optionName);
}

/**
 * Opens the real stores and network and passes them to `start`. Closes them if start-up fails, or else after the
 * server has stopped. The result's `stop` is idempotent, and `await using` calls it.
 */
export async function startWithSystemEnvironment<Server extends { stop(): Promise<void> }>(
  options: ServerOptions,
  start: (environment: ServerEnvironment) => Promise<Server>,
): Promise<Server & AsyncDisposable> {
  const { store: storeUrl = DEFAULT_STORE_URL, cluster, log = createStderrLog(), insecure } = options;
  const security = new ServerSecurity(options);
  validateServerOptions(options, security);

  await using rollback = new AsyncDisposableStack();
  // Closed concurrently, so that their timeouts do not add up during an outage.
  const openStores = rollback.adopt<Store[]>([], async (stores) => {
    await Promise.all(stores.map((store) => store.close()));
  });
  const connectToStore = async (url: string) => {
    const store = await openStore(url, { cluster, log, insecure });
    openStores.push(store);
    return store;
  };
  const store = await connectToStore(storeUrl);
  const network = new GrpcNetwork(systemRuntime, log, security);
  rollback.adopt(security.startReloading(systemRuntime, log), (reloadTask) => reloadTask.stop());
  const leaseStore = await connectToStore(storeUrl);
  const stateStore = options.stateStore === undefined ? undefined : await connectToStore(options.stateStore);
  const environment = {
    runtime: systemRuntime,
    network,
    security,
    log,
    store,
    leaseStore,
    stateStore,
    hostName: hostname(),
    monitoringDelegate: options.monitoringDelegate,
  };
  await checkStateStore(environment);
  await upgradeStores(environment, log);
  const server = rollback.adopt(await start(environment), (started) => {
    network.setServing(false);
    return started.stop();
  });
  network.setServing(true);

  const resources = rollback.move();
  let stopPromise: Promise<void> | undefined;
  const stop = () => (stopPromise ??= resources.disposeAsync());
  return { ...server, stop, [Symbol.asyncDispose]: stop };
}
