import { Server, ServerCredentials } from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";
import type { Log, Runtime } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";
import type { ServerSecurity } from "../auth/server-security.ts";
import type { Dialer, Listener, Network, Services } from "../network.ts";
import { TcpListener } from "../tcp-listener.ts";
import { createAuthInterceptor } from "./auth-interceptor.ts";
import { dialGrpc } from "./client.ts";
import { createRequestBudgetInterceptor } from "./request-budget-interceptor.ts";
import { addServices } from "./services.ts";

const SHUTDOWN_TIMEOUT_MS = 2000;

const SERVER_OPTIONS = {
  // Far above any valid frame or request, so that an oversized call gets `too_large` and its stream stays open.
  "grpc.max_receive_message_length": 8 * 1024 * 1024,
  "grpc.max_concurrent_streams": 1024,
  "grpc.max_connection_idle_ms": 300_000,
  "grpc.enable_channelz": 0,
  "grpc.keepalive_time_ms": 20_000,
  "grpc.keepalive_timeout_ms": 20_000,
};

/** The gRPC implementation of `Network`, for 1 router or node. */
export class GrpcNetwork implements Network {
  private readonly runtime: Runtime;
  private readonly log: Log;
  private readonly security: ServerSecurity;
  private readonly health = new HealthImplementation({ "": "NOT_SERVING" });

  constructor(runtime: Runtime, log: Log, security: ServerSecurity) {
    this.runtime = runtime;
    this.log = log;
    this.security = security;
  }

  setServing(isServing: boolean): void {
    this.health.setStatus("", isServing ? "SERVING" : "NOT_SERVING");
  }

  /**
   * The dialer has no `getAuthError`, so calls are buffered instead of rejected: an authentication error between
   * servers is not the client's, and the next reload may fix it.
   */
  dial(address: string): Dialer {
    const dialer = dialGrpc(address, this.security.clientCredentials, {
      onAuthError: ({ message }) =>
        this.log.error({ address, error: message }, "cannot authenticate to a node"),
    });
    return { open: (listener) => dialer.open(listener), close: () => dialer.close() };
  }

  async listen(address: string, services: Services): Promise<Listener> {
    const { runtime, security } = this;
    const tcpListener = new TcpListener(runtime, security, "h2", (socket) =>
      injector.injectConnection(socket),
    );
    const interceptors = [createAuthInterceptor(runtime, security, tcpListener)];
    if (services.requestBudget) interceptors.unshift(createRequestBudgetInterceptor(services.requestBudget));
    const server = new Server({ ...SERVER_OPTIONS, interceptors });
    const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
    addServices(server, services);
    this.health.addToServer(server);
    const shutDownServer = () => {
      const shutdown = new Promise((resolve) => server.tryShutdown(resolve));
      // `tryShutdown` never completes if a peer has stopped reading.
      return withTimeout(runtime, SHUTDOWN_TIMEOUT_MS, shutdown, () => server.forceShutdown());
    };
    return { address: await tcpListener.listen(address), close: () => tcpListener.close(shutDownServer()) };
  }
}
