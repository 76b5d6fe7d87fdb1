/** Expands the `routers` option into endpoints: 1 for each IP address of a host name, refreshed while the client runs. */
import { isIP } from "node:net";
import { getErrorMessage } from "../core/errors.ts";
import { isLoopback } from "../core/loopback.ts";
import { PeriodicTask } from "../core/periodic-task.ts";
import type { Runtime } from "../core/runtime.ts";
import { formatHost, parseAddress, stripIpv6Brackets } from "../transport/address.ts";

/** The system resolver reports no TTL. */
const REFRESH_INTERVAL_MS = { connected: 5000, disconnected: 1000 };

/** Returns every IP address of `hostName`. */
export type HostResolver = (hostName: string) => Promise<string[]>;

export interface RouterEndpoint {
  /** The HOST:PORT to connect to. */
  address: string;
  /** The entry of `routers` that it came from, which names the server for TLS. */
  authority: string;
}

interface DiscoveryListener {
  isConnected(): boolean;
  onEndpointsChange(): void;
}

export class RouterDiscovery {
  private readonly addressesByAuthority = new Map<string, string[]>();
  private readonly errorsByAuthority = new Map<string, string>();
  /** 1 for each host name, so that a slow lookup delays no other. */
  private readonly lookupTasks: PeriodicTask[] = [];
  private isClosed = false;

  /** Without `resolveHost`, each entry of `routers` is 1 endpoint. */
  constructor(
    runtime: Runtime,
    routers: readonly string[],
    resolveHost: HostResolver | undefined,
    listener: DiscoveryListener,
  ) {
    const getIntervalMs = () => REFRESH_INTERVAL_MS[listener.isConnected() ? "connected" : "disconnected"];
    for (const authority of new Set(routers)) {
      const { host, port } = parseAddress(authority);
      if (!resolveHost || isLoopback(host) || isIP(stripIpv6Brackets(host))) {
        this.addressesByAuthority.set(authority, [authority]);
        continue;
      }
      this.errorsByAuthority.set(authority, "the name has not been resolved yet");
      const lookUpAddresses = async () => {
        const addresses = (await resolveHost(host)).map((ip) => `${formatHost(ip)}:${port}`);
        if (this.isClosed) return;
        this.errorsByAuthority.delete(authority);
        this.addressesByAuthority.set(authority, addresses);
        listener.onEndpointsChange();
      };
      // The previous addresses stay in use, so that a DNS outage is no outage of the cluster.
      const recordError = (error: unknown) => this.errorsByAuthority.set(authority, getErrorMessage(error));
      this.lookupTasks.push(new PeriodicTask(runtime, getIntervalMs, lookUpAddresses, recordError));
    }
  }

  get endpoints(): RouterEndpoint[] {
    return [...this.addressesByAuthority].flatMap(([authority, addresses]) =>
      addresses.map((address) => ({ address, authority })),
    );
  }

  /** Describes each name whose last lookup did not succeed. */
  listErrors(): string[] {
    return [...this.errorsByAuthority].map(([authority, error]) => `${authority} (${error})`);
  }

  refresh(): void {
    for (const task of this.lookupTasks) task.runSoon();
  }

  close(): void {
    this.isClosed = true;
    // Not awaited, because a lookup cannot be cancelled.
    for (const task of this.lookupTasks) void task.stop();
  }
}
