/** Calls the durable counter through each interface, as a user of that interface would. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Client, credentials } from "@grpc/grpc-js";
import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";
import { durableCounter } from "../entities.ts";
import type { BenchCluster } from "../harness/bench-cluster.ts";
import { HttpClient } from "../harness/http-client.ts";
import { runCli } from "../harness/subprocess.ts";

const PROTO_PATH = join(import.meta.dirname, "../../proto/shardling/v1/shardling.proto");

interface CounterClient {
  /** Resolves with the decoded reply. */
  sendCall(id: string, method: "add" | "echo", input: unknown): Promise<unknown>;
  close?(): void;
}

/** The client uses TLS if `caPath` is set. */
export type CreateClient = (
  cluster: BenchCluster,
  caPath: string | undefined,
) => CounterClient | Promise<CounterClient>;

export const createSdkClient: CreateClient = async (cluster, caPath) => {
  const client = await cluster.connect({ tls: caPath ? { ca: caPath } : false });
  return { sendCall: (id, method, input) => client.entity(durableCounter, id)[method](input as never) };
};

export const createUnaryGrpcClient: CreateClient = ({ routers }, caPath) => {
  const service = loadSync(PROTO_PATH)["shardling.v1.EntityService"] as ServiceDefinition;
  const { path, requestSerialize, responseDeserialize } = service.Call!;
  const client = new Client(
    routers[0]!.address,
    caPath ? credentials.createSsl(readFileSync(caPath)) : credentials.createInsecure(),
    { "grpc.enable_http_proxy": 0, ...(caPath && { "grpc.ssl_target_name_override": "localhost" }) },
  );
  return {
    sendCall: (id, method, input) =>
      new Promise((resolve, reject) => {
        const request = { type: durableCounter.name, id, method, inputJson: JSON.stringify(input) };
        client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, (error, reply) =>
          error ? reject(error) : resolve(JSON.parse((reply as { replyJson: string }).replyJson)),
        );
      }),
    close: () => client.close(),
  };
};

export const createHttpClient: CreateClient = ({ routers }, caPath) => {
  const client = new HttpClient(routers[0]!.httpAddress!, caPath);
  return {
    sendCall: (id, method, input) =>
      client.post(`/v1/entities/${durableCounter.name}/${id}/${method}`, input),
    close: () => client[Symbol.dispose](),
  };
};

export const createCliClient: CreateClient = ({ routers }, caPath) => ({
  async sendCall(id, method, input) {
    const flags = ["--router", routers[0]!.address, ...(caPath ? ["--tls-ca", caPath] : [])];
    const result = runCli("call", durableCounter.name, id, method, "-", ...flags);
    result.child.stdin!.end(JSON.stringify(input));
    return JSON.parse((await result).stdout) as unknown;
  },
});
