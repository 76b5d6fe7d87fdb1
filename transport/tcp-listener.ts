/**
 * The listening socket of a gRPC or HTTP server. It terminates TLS and limits unauthenticated connections.
 *
 * A connection is unauthenticated until `markAuthenticated` is called. It is closed after 256 KiB, or after about 10 s
 * without a request. Above 1,024 unauthenticated connections the oldest is closed, so idle sockets cannot exhaust the
 * limit.
 */
import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { getErrorMessage, ShardlingError } from "../core/errors.ts";
import { IdleTimeout } from "../core/idle-timeout.ts";
import type { Runtime } from "../core/runtime.ts";
import { parseAddress, stripIpv6Brackets } from "./address.ts";
import type { ServerSecurity } from "./auth/server-security.ts";

const MAX_CONNECTIONS = 16_384;
const MAX_UNAUTHENTICATED_CONNECTIONS = 1024;
const MAX_UNAUTHENTICATED_BYTES = 256 * 1024;
const CHECK_INTERVAL_MS = 250;
const AUTH_TIMEOUT_MS = 10_000;

/** Identifies a connection. A TCP socket and the TLS socket that wraps it have the same values. */
export interface ConnectionEndpoints {
  localAddress?: string | undefined;
  remoteAddress?: string | undefined;
  remotePort?: number | undefined;
}

interface UnauthenticatedConnection {
  socket: Socket;
  timeoutMs: number;
  idleTimeout: IdleTimeout;
}

const getConnectionKey = ({ localAddress, remoteAddress, remotePort }: ConnectionEndpoints) =>
  `${localAddress} ${remoteAddress} ${remotePort}`;

export class TcpListener {
  private readonly runtime: Runtime;
  private readonly security: ServerSecurity;
  private readonly server: Server;
  private readonly sockets = new Set<Socket>();
  private readonly socketsByKey = new Map<string, Socket>();
  /** By connection key, oldest first. */
  private readonly unauthenticatedConnections = new Map<string, UnauthenticatedConnection>();
  private removeReloadListener: (() => void) | undefined;

  constructor(
    runtime: Runtime,
    security: ServerSecurity,
    alpnProtocol: "h2" | "http/1.1",
    onConnection: (socket: Socket) => void,
  ) {
    this.runtime = runtime;
    this.security = security;
    if (security.serverTls) {
      const server = createTlsServer({ ...security.serverTls, ALPNProtocols: [alpnProtocol] }, (socket) =>
        onConnection(socket.on("error", () => socket.destroy())),
      );
      server.on("tlsClientError", (_error, socket) => socket.destroy());
      this.removeReloadListener = security.onChange(() => server.setSecureContext(security.serverTls!));
      this.server = server;
    } else {
      this.server = createServer(onConnection);
    }
    this.server.maxConnections = MAX_CONNECTIONS;
    this.server.prependListener("connection", (socket: Socket) => this.trackSocket(socket));
  }

  /** Resolves with HOST:PORT, with the port that was bound. */
  async listen(address: string): Promise<string> {
    this.security.checkListenAddress(address);
    const { host, port } = parseAddress(address);
    // Without a host, Node.js binds :: for both IP versions, or 0.0.0.0 on a system without IPv6.
    const bindHost = host === "[::]" ? undefined : stripIpv6Brackets(host);
    await once(this.server.listen(port, bindHost), "listening").catch((error: unknown) => {
      const reason = getErrorMessage(error).replace(/^listen (.*) \S+$/, "$1");
      throw new ShardlingError("unavailable", `cannot listen on ${address}: ${reason}`);
    });
    // A failed accept, such as EMFILE, must drop 1 connection instead of crashing the process.
    this.server.on("error", () => {});
    return `${host}:${(this.server.address() as AddressInfo).port}`;
  }

  findSocket(endpoints: ConnectionEndpoints): Socket | undefined {
    return this.socketsByKey.get(getConnectionKey(endpoints));
  }

  markAuthenticated(endpoints: ConnectionEndpoints): void {
    const key = getConnectionKey(endpoints);
    this.unauthenticatedConnections.get(key)?.idleTimeout.stop();
    this.unauthenticatedConnections.delete(key);
  }

  /** For a connection whose request needs no credentials. The byte limit and the connection limit still apply. */
  disableAuthTimeout(endpoints: ConnectionEndpoints): void {
    const connection = this.unauthenticatedConnections.get(getConnectionKey(endpoints));
    if (connection) connection.timeoutMs = Infinity;
  }

  /** Stops accepting connections, and destroys the remaining ones when `drained` resolves. */
  async close(drained: Promise<unknown>): Promise<void> {
    this.server.close();
    this.removeReloadListener?.();
    await drained;
    for (const socket of this.sockets) socket.destroy();
  }

  private trackSocket(socket: Socket): void {
    if (this.unauthenticatedConnections.size >= MAX_UNAUTHENTICATED_CONNECTIONS) {
      const [oldestKey, oldest] = this.unauthenticatedConnections.entries().next().value!;
      this.unauthenticatedConnections.delete(oldestKey);
      oldest.socket.destroy();
    }
    const idleTimeout = new IdleTimeout(this.runtime, {
      tickMs: CHECK_INTERVAL_MS,
      hasJitter: true,
      getTimeoutMs: () => connection.timeoutMs,
      onTick() {
        if (socket.bytesRead > MAX_UNAUTHENTICATED_BYTES) socket.destroy();
      },
      onTimeout: () => socket.destroy(),
    });
    const key = getConnectionKey(socket);
    const connection: UnauthenticatedConnection = { socket, timeoutMs: AUTH_TIMEOUT_MS, idleTimeout };
    this.sockets.add(socket);
    this.socketsByKey.set(key, socket);
    this.unauthenticatedConnections.set(key, connection);
    socket.setNoDelay().once("close", () => {
      idleTimeout.stop();
      this.sockets.delete(socket);
      if (this.socketsByKey.get(key) === socket) this.socketsByKey.delete(key);
      if (this.unauthenticatedConnections.get(key) === connection)
        this.unauthenticatedConnections.delete(key);
    });
  }
}
