/** Clients that read slowly or not at all. test/e2e/backpressure uses them too. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { connect as connectHttp2 } from "node:http2";
import { connect } from "node:net";
import { join } from "node:path";

export const BLOB_MODULE_PATH = join(import.meta.dirname, "blob-module.js");
export const REPLY_BYTES = 400_000;

export interface BulkClientOptions {
  router: string;
  callCount: number;
  direct?: boolean;
  /** It first calls the same method for small replies. */
  isEstimateStale?: boolean;
  /** It sends itself SIGSTOP at its first reply. */
  shouldPause?: boolean;
  /** The client module of another release. */
  sdkPath?: string | undefined;
}

/** Resolves at the client's first large reply. It exits with code 0 once it has verified every reply. */
export async function startBulkClient(options: BulkClientOptions) {
  const argument = JSON.stringify({ replyBytes: REPLY_BYTES, entityCount: 100, ...options });
  const child = spawn(process.execPath, [join(import.meta.dirname, "bulk-client-main.js"), argument], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exitCode = once(child, "exit").then(([code]) => code as number | null);
  await Promise.race([once(child.stdout, "data"), exitCode]);
  return {
    exitCode,
    resume: () => child.kill("SIGCONT"),
    [Symbol.dispose]: () => void child.kill("SIGKILL"),
  };
}

/** Resolves with the response, unread, once its headers have arrived. */
export function openWatcher(httpAddress: string, id: string): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const url = `http://${httpAddress}/v1/entities/blob/${id}/read/watch?input=${REPLY_BYTES}`;
    get(url, { agent: false }, (response) => resolve(response.on("error", () => {}))).on("error", reject);
  });
}

/** Pipelines `callCount` HTTP calls on 1 connection, and reads nothing. */
export function sendUnreadHttpCalls(httpAddress: string, callCount: number) {
  const { hostname, port } = new URL(`http://${httpAddress}`);
  const body = String(REPLY_BYTES);
  const request = `POST /v1/entities/blob/http/read HTTP/1.1\r\nHost: ${httpAddress}\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  const socket = connect(Number(port), hostname).on("error", () => {});
  socket.pause().write(request.repeat(callCount));
  return { socket, [Symbol.dispose]: () => void socket.destroy() };
}

/** Sends `callCount` unary gRPC calls on 1 connection, and reads no response until its stream is resumed. */
export function sendUnreadGrpcCalls(address: string, callCount: number) {
  const session = connectHttp2(`http://${address}`, { maxSessionMemory: 1000 }).on("error", () => {});
  // The type, id, method and input_json of a CallRequest, as length-delimited protobuf fields.
  const fields = Object.entries({ 1: "blob", 2: "grpc", 4: "read", 5: String(REPLY_BYTES) });
  const message = Buffer.from(
    fields.flatMap(([fieldNumber, text]) => [
      (Number(fieldNumber) << 3) | 2,
      text.length,
      ...Buffer.from(text),
    ]),
  );
  const header = Buffer.alloc(5);
  header.writeUInt32BE(message.length, 1);
  const streams = Array.from({ length: callCount }, () =>
    session
      .request({
        ":method": "POST",
        ":path": "/shardling.v1.EntityService/Call",
        "content-type": "application/grpc",
      })
      .on("error", () => {})
      .end(Buffer.concat([header, message])),
  );
  return { streams, [Symbol.dispose]: () => session.destroy() };
}

/** Returns the sum of the samples of the metric `shardling_NAME`. */
export async function readMetric(httpAddress: string, name: string): Promise<number> {
  const text = await (await fetch(`http://${httpAddress}/metrics`)).text();
  const samples = text.matchAll(new RegExp(`^shardling_${name}(?:\\{.*\\})? (\\S+)`, "gm"));
  return samples.reduce((sum, [, value]) => sum + Number(value), 0);
}
