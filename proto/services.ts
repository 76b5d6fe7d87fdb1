/** The gRPC method definitions of shardling.proto. */
import { shardling } from "#wire";

const { v1 } = shardling;

export type CallRequest = Omit<shardling.v1.CallRequest, "$unknowns">;
export type RunTransactionRequest = Omit<shardling.v1.RunTransactionRequest, "$unknowns">;
export type WorkflowRequest = Omit<shardling.v1.WorkflowRequest, "$unknowns">;
export type OperateRequest = shardling.v1.OperateRequest;

interface Codec<Fields, Message> {
  encode(fields: Fields): { finish(): Uint8Array };
  decode(bytes: Uint8Array): Message;
}

const toBuffer = (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

function defineMethod<RequestFields, Request, ResponseFields, Response>(
  name: string,
  isStreaming: boolean,
  requestCodec: Codec<RequestFields, Request>,
  responseCodec: Codec<ResponseFields, Response>,
) {
  return {
    path: `/shardling.v1.${name}`,
    requestStream: isStreaming,
    responseStream: isStreaming,
    requestSerialize: (fields: RequestFields) => toBuffer(requestCodec.encode(fields).finish()),
    requestDeserialize: (bytes: Buffer) => requestCodec.decode(bytes),
    responseSerialize: (fields: ResponseFields) => toBuffer(responseCodec.encode(fields).finish()),
    responseDeserialize: (bytes: Buffer) => responseCodec.decode(bytes),
  };
}

/** `FrameStream` encodes and decodes frames itself, because it needs their size in bytes. */
const passThroughCodec: Codec<Uint8Array, Uint8Array> = {
  encode: (bytes) => ({ finish: () => bytes }),
  decode: (bytes) => bytes,
};

export const exchangeMethod = defineMethod(
  "StreamService/Exchange",
  true,
  passThroughCodec,
  passThroughCodec,
);
export const callMethod = defineMethod("EntityService/Call", false, v1.CallRequest, v1.CallResponse);
export const runTransactionMethod = defineMethod(
  "EntityService/RunTransaction",
  false,
  v1.RunTransactionRequest,
  v1.CallResponse,
);

const WORKFLOW_OPERATIONS = [
  "Start",
  "GetResult",
  "GetStatus",
  "GetSteps",
  "ListRuns",
  "SendSignal",
  "Cancel",
  "Retry",
] as const;
export type WorkflowOperation = (typeof WORKFLOW_OPERATIONS)[number];
export const workflowMethods = new Map(
  WORKFLOW_OPERATIONS.map((operation) => [
    operation,
    defineMethod(`WorkflowService/${operation}`, false, v1.WorkflowRequest, v1.CallResponse),
  ]),
);

/** The unary methods for applications, as opposed to operators. */
export const CLIENT_METHOD_PATHS: ReadonlySet<string> = new Set(
  [callMethod, runTransactionMethod, ...workflowMethods.values()].map(({ path }) => path),
);

export const operateMethod = defineMethod(
  "AdminService/Operate",
  false,
  v1.OperateRequest,
  v1.OperateResponse,
);
