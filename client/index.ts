import { lookup } from "node:dns/promises";
import { systemRuntime } from "../core/runtime.ts";
import type { ClientNetwork } from "./router-pool.ts";
import type { Client, ConnectOptions } from "./types.ts";

export { ShardlingError } from "../core/errors.ts";
export { DuplicateKeyError } from "../entity/indexes.ts";
export type { CallOptions, EntityReference } from "../entity/reference.ts";
export {
  type RunStatus,
  WorkflowNotFoundError,
  WorkflowPausedError,
  type WorkflowStatus,
  type WorkflowStep,
} from "../entity/workflow-status.ts";
export type {
  Client,
  ConnectOptions,
  HeldLock,
  IndexQuery,
  ListEntry,
  LockOptions,
  Page,
  PageOptions,
  RunListQuery,
  SubscribeOptions,
  WatchOptions,
  WorkflowHandle,
} from "./types.ts";
export type { TlsOptions } from "../transport/auth/tls-options.ts";

/**
 * Connects to a cluster, and resolves when the first router responds. Create 1 client per process and share it.
 *
 * Rejects with `unavailable` after `connectTimeoutMs`, or with `unauthenticated` or `forbidden` if the routers reject
 * the credentials.
 *
 * @example
 * await using client = await connect({ routers: ["127.0.0.1:7400"] });
 * await client.entity(account, "alice").deposit(10);
 */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  // Loaded on demand, so that a program that imports the SDK but does not connect starts quickly.
  const [{ dialGrpc }, { createClient }] = await Promise.all([
    import("../transport/grpc/client.ts"),
    import("./create-client.ts"),
  ]);
  const network: ClientNetwork = {
    dial: (address, authority) => dialGrpc(address, options, { authority }),
    // Unlike `resolve4`, `lookup` applies the hosts file and search domains.
    resolveHost: async (hostName) => (await lookup(hostName, { all: true })).map(({ address }) => address),
  };
  return createClient(systemRuntime, network, options);
}
