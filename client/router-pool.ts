import type { ShardlingError } from "../core/errors.ts";
import type { Runtime } from "../core/runtime.ts";
import { createRefusedReply, createRetryReply } from "../rpc/replies.ts";
import type { CallAttempt, CallSender, ConnectionAffinity } from "../rpc/routing/call-sender.ts";
import { Connection, type ConnectionListener } from "../rpc/routing/connection.ts";
import type { Dialer } from "../transport/network.ts";
import { type HostResolver, RouterDiscovery, type RouterEndpoint } from "./router-discovery.ts";

/** The share of a router that reconnects rises linearly over this time. */
const SLOW_START_MS = 5000;
const MIN_OUTAGE_MS = 1000;

export interface ClientNetwork {
  /** `authority` is the HOST:PORT from which `address` was resolved. */
  dial(address: string, authority?: string): Dialer;
  /** Absent if the network has no DNS. */
  resolveHost?: HostResolver;
}

const isOpen = ({ state }: Connection) => state === "open";

/** Assigns entities round-robin to the routers that are reachable, preferring those in the client's zone. */
export class RouterPool implements CallSender {
  private readonly runtime: Runtime;
  private readonly zone: string | undefined;
  private readonly discovery: RouterDiscovery;
  private readonly createConnection: (endpoint: RouterEndpoint) => Connection;
  private connections: Connection[] = [];
  /** The connections to addresses that DNS no longer returns. */
  private delistedConnections = new Set<Connection>();
  private readonly slowStartConnections = new Set<Connection>();
  private roundRobinIndex = 0;
  /** When any connection, including a removed one, last lost a stream that had been open. */
  private lastDisconnectedAt = -Infinity;

  constructor(
    runtime: Runtime,
    network: ClientNetwork,
    { routers, zone }: { routers: readonly string[]; zone: string | undefined },
    listener: ConnectionListener,
  ) {
    this.runtime = runtime;
    this.zone = zone;
    const createdAt = runtime.now();
    const poolListener: ConnectionListener = {
      ...listener,
      onOpen: (connection) => {
        if (connection.lastOpenedAt - createdAt > MIN_OUTAGE_MS) this.slowStartConnections.add(connection);
        listener.onOpen(connection);
        this.removeDelistedConnections();
      },
      onDisconnect: () => {
        this.handleDisconnect();
        listener.onDisconnect?.();
      },
    };
    this.createConnection = ({ address, authority }) =>
      new Connection(runtime, { dial: () => network.dial(address, authority) }, address, poolListener);
    this.discovery = new RouterDiscovery(runtime, routers, network.resolveHost, {
      isConnected: () => this.isConnected,
      onEndpointsChange: () => this.updateConnections(),
    });
    this.updateConnections();
    this.discovery.refresh();
  }

  get isConnected(): boolean {
    return this.connections.some(isOpen);
  }

  send(attempt: CallAttempt, affinity: ConnectionAffinity): void {
    let connection = affinity.connection as Connection | undefined;
    // Through another router, this call could overtake those still in flight through this one.
    const hasEarlierCalls = affinity.inFlightCount > 1;
    if (connection?.state === "draining" && hasEarlierCalls)
      return attempt.onReply(createRetryReply(`the router at ${connection.address} is stopping`));
    if (connection?.state !== "open" || !(hasEarlierCalls || this.isInZone(connection)))
      affinity.connection = connection = this.selectConnection(true) ?? this.selectConnection(false);
    if (connection) return connection.send(attempt);
    const authError = this.getAuthError();
    attempt.onReply(
      authError ? createRefusedReply(authError) : createRetryReply(this.formatConnectionErrors()),
    );
  }

  /** Returns an error only after every router has failed, because routers load a new token at different times. */
  getAuthError(): ShardlingError | undefined {
    if (!this.connections.every((connection) => connection.hasFailed)) return undefined;
    return this.connections.find((connection) => connection.authError)?.authError;
  }

  /** Whether `connection`, which has just opened, ends a period of over `MIN_OUTAGE_MS` with no open connection. */
  isFirstAfterOutage(connection: Connection): boolean {
    if (this.connections.some((other) => other !== connection && isOpen(other))) return false;
    const { lastDisconnectedAt } = this;
    return (
      Number.isFinite(lastDisconnectedAt) && connection.lastOpenedAt - lastDisconnectedAt > MIN_OUTAGE_MS
    );
  }

  formatConnectionErrors(): string {
    const errors = this.connections.map(({ address, lastError }) => `${address} (${lastError})`);
    return `no router is reachable: ${[...this.discovery.listErrors(), ...errors].join(", ")}`;
  }

  close(): void {
    this.discovery.close();
    for (const connection of this.connections) connection.close();
  }

  private updateConnections(): void {
    const newEndpoints = new Map(this.discovery.endpoints.map((endpoint) => [endpoint.address, endpoint]));
    this.delistedConnections = new Set(this.connections.filter(({ address }) => !newEndpoints.has(address)));
    for (const { address } of this.connections) newEndpoints.delete(address);
    this.connections.push(...newEndpoints.values().map(this.createConnection));
    // Clients that start together must not all send their first call to the same router.
    if (newEndpoints.size > 0)
      this.roundRobinIndex = Math.floor(this.runtime.random() * this.connections.length);
    this.removeDelistedConnections();
  }

  private handleDisconnect(): void {
    const lastDisconnectedAt = Math.max(
      ...this.connections.map((connection) => connection.lastDisconnectedAt),
    );
    // The loss of a router often means that another has replaced it. A failed reconnection triggers no lookup.
    if (lastDisconnectedAt > this.lastDisconnectedAt) {
      this.lastDisconnectedAt = lastDisconnectedAt;
      this.discovery.refresh();
    }
    this.removeDelistedConnections();
  }

  /** A delisted router completes its calls first, and stays in use until a listed one is reachable. */
  private removeDelistedConnections(): void {
    const { delistedConnections } = this;
    const hasReplacement = this.connections.some((other) => isOpen(other) && !delistedConnections.has(other));
    for (const connection of delistedConnections) {
      if (isOpen(connection)) {
        if (hasReplacement) connection.drain();
      } else if (connection.state !== "draining") {
        delistedConnections.delete(connection);
        this.slowStartConnections.delete(connection);
        this.connections = this.connections.filter((other) => other !== connection);
        connection.close();
      }
    }
  }

  private isInZone(connection: Connection): boolean {
    return this.zone === undefined || connection.zone === this.zone;
  }

  /** Returns the next open connection. One in slow start may be skipped, unless no other is eligible. */
  private selectConnection(requiresZone: boolean): Connection | undefined {
    const { connections } = this;
    let fallback: Connection | undefined;
    // A scan that finds nothing ends at the index at which it began, so the next scan continues the rotation.
    for (let remainingCount = connections.length; remainingCount > 0; remainingCount--) {
      this.roundRobinIndex = (this.roundRobinIndex + 1) % connections.length;
      const connection = connections[this.roundRobinIndex]!;
      if (!isOpen(connection) || (requiresZone && !this.isInZone(connection))) continue;
      if (!this.slowStartConnections.has(connection) || this.sampleSlowStart(connection)) return connection;
      fallback = connection;
    }
    return fallback;
  }

  /** Returns true with a probability that rises from 0 to 1 over `SLOW_START_MS`. */
  private sampleSlowStart(connection: Connection): boolean {
    const probability = (this.runtime.now() - connection.lastOpenedAt) / SLOW_START_MS;
    if (probability >= 1) this.slowStartConnections.delete(connection);
    return this.runtime.random() < probability;
  }
}
