import type { Log } from "../core/runtime.ts";
import type { SecurityOptions } from "../transport/auth/server-security.ts";
import type { MonitoringDelegate } from "./monitoring-source.ts";

export interface ServerOptions extends SecurityOptions {
  /** `file:DIR`, `nats://HOST:PORT` or `postgres://HOST/DATABASE`. Default: `file:.shardling`. */
  store?: string | undefined;
  /** The store for entity state. Default: `store`. Every router and node of a cluster must use the same one. */
  stateStore?: string | undefined;
  /** A namespace for clusters that share a store. Default: `default`. */
  cluster?: string | undefined;
  /** HOST:PORT. Port 0 selects a free port. */
  listen?: string | undefined;
  /** HOST:PORT for probes and metrics, and on a router for calls and the dashboard. Default: none. */
  http?: string | undefined;
  /** The name in `status` output and in logs. Default: the server's address. */
  name?: string | undefined;
  /** Servers with the same label fail together, and can be drained together. Default: the machine's host name. */
  hostLabel?: string | undefined;
  /** The availability zone, for drains and for clients that prefer the routers in their own. Default: none. */
  zone?: string | undefined;
  /** Default: JSON lines on standard error. */
  log?: Log | undefined;
  /** @internal Set in the workers of `--workers`. */
  monitoringDelegate?: MonitoringDelegate | undefined;
}

/** A router or node in any `ServerEnvironment`, including a simulated one. */
export interface StartedServer {
  readonly name: string;
  /** HOST:PORT, with the port that was bound. */
  readonly address: string;
  readonly httpAddress?: string | undefined;
  /** Drains, then stops. */
  stop(): Promise<void>;
}

/** `await using` calls `stop` at the end of the scope. */
export interface RunningServer extends StartedServer, AsyncDisposable {}
