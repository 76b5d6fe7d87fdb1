/** The client side of gRPC: frame streams, unary calls and admin operations. */
import {
  connectivityState,
  credentials as grpcCredentials,
  Metadata,
  type MethodDefinition,
  type ServiceError,
  status,
} from "@grpc/grpc-js";
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { exchangeMethod, operateMethod } from "../../proto/services.ts";
import type { ClientCredentials } from "../auth/client-credentials.ts";
import type { Dialer, MessageListener, MessageStream } from "../network.ts";
import { GrpcChannel } from "./channel.ts";
import { GrpcMessageStream } from "./message-stream.ts";
import { fromGrpcError, getFailureReason } from "./status.ts";

const AUTH_ERROR_CODES: Partial<Record<status, "unauthenticated" | "forbidden">> = {
  [status.UNAUTHENTICATED]: "unauthenticated",
  [status.PERMISSION_DENIED]: "forbidden",
};

interface DialOptions {
  /** The HOST:PORT from which the address was resolved. Default: the address. */
  authority?: string | undefined;
  /** Called for each authentication error whose message differs from the previous one. */
  onAuthError?: (error: ShardlingError) => void;
}

export function dialGrpc(
  address: string,
  credentials: ClientCredentials = {},
  { authority, onAuthError }: DialOptions = {},
): Dialer {
  const channel = new GrpcChannel(address, credentials, authority);
  let authError: ShardlingError | undefined;
  const setAuthError = (error: ShardlingError | undefined) => {
    if (error && error.message !== authError?.message) onAuthError?.(error);
    authError = error;
  };
  return {
    getAuthError: () => authError,
    open(listener) {
      let preparedCall: ReturnType<GrpcChannel["prepareCall"]>;
      try {
        preparedCall = channel.prepareCall();
      } catch (error) {
        const message = `the token function threw: ${getErrorMessage(error)}`;
        setAuthError(
          error instanceof ShardlingError ? error : new ShardlingError("unauthenticated", message),
        );
        return createFailedStream(listener, authError!.message);
      }
      const { path, requestSerialize, responseDeserialize } = exchangeMethod;
      const { client, metadata } = preparedCall;
      const call = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize, metadata);
      const stream = new GrpcMessageStream(call, () => call.cancel());
      let wasAuthorized = false;
      call.once("data", () => {
        wasAuthorized = true;
        setAuthError(undefined);
      });
      stream.setListener(listener);
      call.on("error", (error: ServiceError) => {
        // A revocation is not reported as an authentication error, because the next stream may present a new token.
        const code = wasAuthorized ? undefined : AUTH_ERROR_CODES[error.code];
        setAuthError(code && new ShardlingError(code, `${address} refused the connection: ${error.details}`));
        stream.handleRemoteClose(getFailureReason(error));
      });
      call.on("status", () => stream.handleRemoteClose("the server closed the stream"));
      return stream;
    },
    close: () => channel.close(),
  };
}

/** Returns a stream that closes with `reason` in the next microtask. */
function createFailedStream(listener: MessageListener, reason: string): MessageStream {
  let isClosed = false;
  queueMicrotask(() => isClosed || listener.onClose(reason));
  return { write() {}, pause() {}, resume() {}, close: () => void (isClosed = true) };
}

export function callUnary<Request, Response>(
  channel: GrpcChannel,
  method: Pick<MethodDefinition<Request, Response>, "path" | "requestSerialize" | "responseDeserialize">,
  request: Request,
  timeoutMs: number,
): Promise<Response> {
  const { path, requestSerialize, responseDeserialize } = method;
  return new Promise((resolve, reject) => {
    const { client, metadata } = channel.prepareCall();
    // gRPC asks for call credentials after it picks a connection, and before it sends anything on it.
    let wasConnectionPicked = false;
    const credentials = grpcCredentials.createFromMetadataGenerator((_options, callback) => {
      wasConnectionPicked = true;
      callback(null, new Metadata());
    });
    const options = { deadline: Date.now() + timeoutMs, credentials };
    client.makeUnaryRequest(
      path,
      requestSerialize,
      responseDeserialize,
      request,
      metadata,
      options,
      (error, response) => {
        if (!error) return resolve(response!);
        // Both are required, so that a gRPC release that skips call credentials without TLS cannot cause a false "no".
        const isUnsent =
          !wasConnectionPicked &&
          client.getChannel().getConnectivityState(false) === connectivityState.TRANSIENT_FAILURE;
        reject(fromGrpcError(error, channel.address, isUnsent));
      },
    );
  });
}

export interface AdminConnection {
  runOperation(operation: string, input: unknown, timeoutMs: number): Promise<unknown>;
  close(): void;
}

export function dialAdmin(address: string, credentials: ClientCredentials = {}): AdminConnection {
  const channel = new GrpcChannel(address, credentials);
  return {
    async runOperation(operation, input, timeoutMs) {
      const request = { operation, inputJson: JSON.stringify(input) };
      return JSON.parse((await callUnary(channel, operateMethod, request, timeoutMs)).resultJson) as unknown;
    },
    close: () => channel.close(),
  };
}
