/** The baseline: 1 unary gRPC call per request, with JSON payloads and no delivery guarantees. */
import {
  Client,
  credentials,
  type sendUnaryData,
  Server,
  ServerCredentials,
  type ServerUnaryCall,
} from "@grpc/grpc-js";

export interface AddRequest {
  key: string;
  amount: number;
}

const serialize = (value: unknown) => Buffer.from(JSON.stringify(value));
const deserialize = (bytes: Buffer): unknown => JSON.parse(bytes.toString());
const CHANNEL_OPTIONS = { "grpc.enable_channelz": 0, "grpc.enable_retries": 0, "grpc.enable_http_proxy": 0 };
const METHOD_PATH = "/baseline.Counter/Add";

export function connectToCounter(address: string): Disposable & {
  add: (request: AddRequest) => Promise<unknown>;
} {
  const client = new Client(address, credentials.createInsecure(), CHANNEL_OPTIONS);
  return {
    add: (request) =>
      new Promise((resolve, reject) => {
        client.makeUnaryRequest(METHOD_PATH, serialize, deserialize, request, (error, reply) =>
          error ? reject(error) : resolve(reply),
        );
      }),
    [Symbol.dispose]: () => client.close(),
  };
}

export function serveCounter(add: (request: AddRequest) => unknown): void {
  const server = new Server(CHANNEL_OPTIONS);
  const handleCall = (call: ServerUnaryCall<AddRequest, unknown>, respond: sendUnaryData<unknown>) => {
    Promise.resolve(add(call.request)).then((reply) => respond(null, reply), respond);
  };
  server.register(METHOD_PATH, handleCall, serialize, deserialize as (bytes: Buffer) => AddRequest, "unary");
  server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (error, port) => {
    if (error) throw error;
    console.log(`listening on 127.0.0.1:${port}`);
  });
}
