/** Authorizes each RPC from its metadata, before any message is read. */
import { type Metadata, ServerInterceptingCall, type ServerInterceptor } from "@grpc/grpc-js";
import { ShardlingError, toShardlingError } from "../../core/errors.ts";
import type { Runtime, Timer } from "../../core/runtime.ts";
import { CLIENT_METHOD_PATHS, exchangeMethod, operateMethod } from "../../proto/services.ts";
import type { ServerSecurity } from "../auth/server-security.ts";
import { ALL_PERMISSIONS } from "../auth/tokens.ts";
import type { ClientSocket, Peer, Permission } from "../network.ts";
import type { TcpListener } from "../tcp-listener.ts";
import { toGrpcStatus } from "./status.ts";

const REQUEST_TIMEOUT_MS = 10_000;

const originsByMetadata = new WeakMap<Metadata, { peer: Peer; socket: ClientSocket | undefined }>();

/** Returns the peer of an RPC that the interceptor has authorized. */
export function getPeer({ metadata }: { metadata: Metadata }): Peer {
  return originsByMetadata.get(metadata)!.peer;
}

/** Returns the connection of an RPC that the interceptor has authorized, unless it had already closed. */
export function getSocket({ metadata }: { metadata: Metadata }): ClientSocket | undefined {
  return originsByMetadata.get(metadata)!.socket;
}

/** Returns the permissions of which `path` requires any 1. Health checks require none, since probes have no token. */
function getAcceptedPermissions(path: string): readonly Permission[] | undefined {
  if (path.startsWith("/grpc.health.v1.Health/")) return undefined;
  if (path.startsWith("/grpc.reflection.")) return ALL_PERMISSIONS;
  if (path === exchangeMethod.path) return ["client", "peer"];
  if (CLIENT_METHOD_PATHS.has(path)) return ["client"];
  return path === operateMethod.path ? ["admin"] : [];
}

export function createAuthInterceptor(
  runtime: Runtime,
  security: ServerSecurity,
  tcpListener: TcpListener,
): ServerInterceptor {
  return ({ path, requestStream: isStreaming }, call) => {
    const endpoints = call.getConnectionInfo();
    let isRejected = false;
    let requestTimer: Timer | undefined;
    let removeReloadListener: (() => void) | undefined;
    const rejectCall = (error: unknown) => {
      isRejected = true;
      call.sendStatus(toGrpcStatus(error));
    };

    const authorizeCall = (metadata: Metadata, acceptedPermissions: readonly Permission[]) => {
      const header = metadata.get("authorization")[0]?.toString();
      const authorize = () => security.authorize(header, endpoints.remoteAddress, acceptedPermissions);
      const peer = authorize();
      originsByMetadata.set(metadata, { peer, socket: tcpListener.findSocket(endpoints) });
      tcpListener.markAuthenticated(endpoints);
      // A unary call is not authorized again, because it may already have been applied.
      if (!isStreaming) return;
      removeReloadListener = security.onChange(() => {
        try {
          const { permissions } = authorize();
          const revoked = peer.permissions.find((permission) => !permissions.includes(permission));
          if (revoked)
            throw new ShardlingError(
              "unavailable",
              `the token has lost the ${revoked} permission; reconnect`,
            );
        } catch (error) {
          const { code, message } = toShardlingError(error);
          rejectCall(new ShardlingError(code, message, { applied: "unknown" }));
        }
      });
    };

    return new ServerInterceptingCall(call, {
      start: (startWithListener) =>
        startWithListener({
          onReceiveMetadata(metadata, next) {
            const acceptedPermissions = getAcceptedPermissions(path);
            try {
              if (acceptedPermissions) authorizeCall(metadata, acceptedPermissions);
              else tcpListener.disableAuthTimeout(endpoints);
            } catch (error) {
              return rejectCall(error);
            }
            if (!isStreaming) {
              requestTimer = runtime.setTimeout(REQUEST_TIMEOUT_MS, () =>
                rejectCall(
                  new ShardlingError("timeout", `the request did not arrive within ${REQUEST_TIMEOUT_MS} ms`),
                ),
              );
            }
            next(metadata);
          },
          // A client that does not read never sees the rejection, and can keep writing.
          onReceiveMessage: (message, next) => isRejected || next(message),
          onReceiveHalfClose(next) {
            requestTimer?.close();
            if (!isRejected) next();
          },
          onCancel() {
            requestTimer?.close();
            removeReloadListener?.();
          },
        }),
    });
  };
}
