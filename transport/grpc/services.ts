/** Binds `Services` to the gRPC methods of shardling.proto. */
import type { sendUnaryData, Server, ServerDuplexStream, ServerUnaryCall } from "@grpc/grpc-js";
import { type Failure, getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { exceedsFieldCount } from "../../proto/frame-size.ts";
import {
  callMethod,
  exchangeMethod,
  operateMethod,
  type OperateRequest,
  runTransactionMethod,
  workflowMethods,
} from "../../proto/services.ts";
import type { ResponseChannel, Services, UnaryHandler } from "../network.ts";
import { getPeer, getSocket } from "./auth-interceptor.ts";
import { GrpcMessageStream } from "./message-stream.ts";
import { addReflection } from "./reflection.ts";
import { toGrpcStatus, toUnaryGrpcStatus } from "./status.ts";

/** A call counts as at most 20 fields, and the SDK's largest frame has 1,024 calls. */
const MAX_FRAME_FIELDS = 20_480;

/** Adds Shardling's services to `server`, and a reflection service that lists them. */
export function addServices(server: Server, services: Services): void {
  const serviceNames = new Set<string>();
  const addMethod = (method: { path: string }, handler: (...args: never[]) => void) => {
    server.addService({ method } as never, { method: handler as never });
    serviceNames.add(method.path.split("/")[1]!);
  };
  addMethod(exchangeMethod, handleExchange.bind(undefined, services));
  if (services.handleCall) addMethod(callMethod, createCallHandler(services.handleCall));
  if (services.handleTransaction)
    addMethod(runTransactionMethod, createCallHandler(services.handleTransaction));
  if (services.workflowHandlers) {
    for (const [operation, method] of workflowMethods)
      addMethod(method, createCallHandler(services.workflowHandlers[operation]));
  }
  if (services.handleOperation) {
    const handler = createUnaryHandler<OperateRequest, object>(async (call) => ({
      resultJson: await services.handleOperation!(
        call.request.operation,
        call.request.inputJson,
        getPeer(call),
      ),
    }));
    addMethod(operateMethod, handler);
  }
  addReflection(server, [...serviceNames]);
}

function createCallHandler<Request>(handleRequest: UnaryHandler<Request>) {
  return createUnaryHandler<Request, object>(async (call) => {
    const remainingMs = Number(call.getDeadline()) - Date.now();
    const timeoutMs = Number.isFinite(remainingMs) ? remainingMs : undefined;
    const socket = getSocket(call);
    const channel: ResponseChannel | undefined = socket && {
      socket,
      // grpc-js emits "cancelled" at the end of every call, also after its response has been written.
      onFinished: (listener) => (call.cancelled ? listener() : void call.once("cancelled", listener)),
    };
    return { replyJson: await handleRequest(call.request, timeoutMs, getPeer(call), channel) };
  });
}

function handleExchange(services: Services, call: ServerDuplexStream<Uint8Array, Uint8Array>): void {
  // The status applies to the whole stream, whose earlier calls may have been applied.
  const failCall = ({ code, message }: Failure) =>
    call.emit("error", toGrpcStatus(new ShardlingError(code, message, { applied: "unknown" })));
  const stream = new GrpcMessageStream(call, (reason) => {
    if (call.readableEnded || call.writableEnded || call.cancelled) call.end();
    else
      failCall({
        code: "unavailable",
        message: reason ?? "the server is stopping, or could not decode a frame",
      });
  });
  const listener = services.acceptStream(stream, getPeer(call));
  stream.setListener({
    onMessage(frame) {
      const failure = validateFrame(frame);
      if (failure) failCall(failure);
      else listener.onMessage(frame);
    },
    onClose: (reason) => listener.onClose(reason),
  });
  for (const event of ["end", "cancelled", "error"])
    call.on(event, () => stream.handleRemoteClose("the client disconnected"));
}

function validateFrame(frame: Uint8Array): Failure | undefined {
  try {
    if (!exceedsFieldCount(frame, MAX_FRAME_FIELDS)) return undefined;
    const message = `the frame of ${frame.length} bytes exceeds the limit of ${MAX_FRAME_FIELDS} fields`;
    return { code: "too_large", message };
  } catch (error) {
    return { code: "invalid_input", message: `the frame is malformed: ${getErrorMessage(error)}` };
  }
}

function createUnaryHandler<Request, Response>(
  handleCall: (call: ServerUnaryCall<Request, Response>) => Promise<Response>,
) {
  return (call: ServerUnaryCall<Request, Response>, respond: sendUnaryData<Response>) => {
    handleCall(call).then(
      (response) => respond(null, response),
      (error: unknown) => respond(toUnaryGrpcStatus(error)),
    );
  };
}
