/** Calls a router as a client in another language would: with stubs that are generated from shardling.proto. */
import { credentials, loadPackageDefinition, Metadata, type ServiceError } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { CALL_TIMEOUT_MS } from "./runtimes.ts";
import { REPOSITORY_ROOT } from "./subprocess.ts";

export type Outcome = { reply: any } | { code: string; applied: string; cause?: object };

const { shardling }: any = loadPackageDefinition(
  loadSync(`${REPOSITORY_ROOT}/proto/shardling/v1/shardling.proto`),
);

/** `path` is SERVICE/METHOD. */
export function sendUnaryRequest(
  address: string,
  path: string,
  token: string,
  request: object,
): Promise<Outcome> {
  const [service = "", method = ""] = path.split("/");
  const stub = new shardling.v1[service](address, credentials.createInsecure(), {
    "grpc.enable_http_proxy": 0,
  });
  const headers = new Metadata();
  headers.set("authorization", `Bearer ${token}`);
  const { promise, resolve } = Promise.withResolvers<Outcome>();
  const deadline = Date.now() + CALL_TIMEOUT_MS;
  stub[method](request, headers, { deadline }, (error: ServiceError | null, response: any) => {
    if (!error) return resolve({ reply: JSON.parse(response.replyJson) });
    const trailers = error.metadata.getMap();
    const cause = JSON.parse(String(trailers["shardling-cause-bin"] ?? "{}"));
    return resolve({
      code: String(trailers["shardling-code"]),
      applied: String(trailers["shardling-applied"]),
      cause,
    });
  });
  return promise.finally(() => stub.close());
}
