import type { Log, Runtime } from "../core/runtime.ts";
import type { Store } from "../store/store.ts";

/** The injected dependencies of the cluster's background tasks. */
export interface ClusterEnvironment {
  runtime: Runtime;
  log: Log;
  store: Store;
}
