/** A minimal gRPC client over HTTP/2, for messages that no client library would send. */
import { type ClientHttp2Session, connect } from "node:http2";
import { onTestFinished } from "vitest";
import { decodeFrame, encodeFrame } from "../../proto/frame-codec.ts";
import type { Call, Reply } from "../../proto/frames.ts";
import { exchangeMethod } from "../../proto/services.ts";
import { createCall } from "../../rpc/calls.ts";

export function openSession(address: string): ClientHttp2Session {
  const session = connect(`http://${address}`).on("error", () => {});
  onTestFinished(() => session.destroy());
  return session;
}

export function addGrpcHeader(message: Uint8Array, declaredLength = message.length): Buffer {
  const header = Buffer.alloc(5);
  header.writeUInt32BE(declaredLength, 1);
  return Buffer.concat([header, message]);
}

export function openRpc(session: ClientHttp2Session, path: string, token?: string) {
  const stream = session.request({
    ":method": "POST",
    ":path": path,
    "content-type": "application/grpc",
    ...(token && { authorization: `Bearer ${token}` }),
  });
  const messages: Buffer[] = [];
  let buffered = Buffer.alloc(0);
  stream.on("data", (chunk: Buffer) => {
    buffered = Buffer.concat([buffered, chunk]);
    while (buffered.length >= 5 && buffered.length >= 5 + buffered.readUInt32BE(1)) {
      const endOffset = 5 + buffered.readUInt32BE(1);
      messages.push(buffered.subarray(5, endOffset));
      buffered = buffered.subarray(endOffset);
    }
  });
  /** The gRPC status, or -1 if the stream closed without one. */
  const status = new Promise<number>((resolve) => {
    const readStatus = (headers: any) => headers["grpc-status"] && resolve(Number(headers["grpc-status"]));
    stream
      .on("response", readStatus)
      .on("trailers", readStatus)
      .on("error", () => {})
      .on("close", () => resolve(-1));
  });
  return { stream, messages, status };
}

export async function sendRpc(
  session: ClientHttp2Session,
  path: string,
  token: string | undefined,
  message: Uint8Array,
) {
  const { stream, messages, status } = openRpc(session, path, token);
  stream.end(addGrpcHeader(message));
  return { status: await status, messages };
}

let lastSequence = 0;

export function createRawCall(fields: Partial<Call> = {}): Call {
  const call = createCall(
    { type: "counter", id: "raw", composite: false },
    "add",
    "1",
    "raw",
    ++lastSequence,
  );
  return { ...call, timeoutMs: 10_000, ...fields };
}

/** Sends `calls` in one frame, and returns the replies in the same order. */
export function exchangeCalls(session: ClientHttp2Session, token: string, calls: Call[]): Promise<Reply[]> {
  const { stream, messages, status } = openRpc(session, exchangeMethod.path, token);
  stream.write(addGrpcHeader(encodeFrame({ calls: calls.map((call, tag) => ({ ...call, tag })) })));
  return new Promise((resolve, reject) => {
    const replies: Reply[] = [];
    stream.on("data", () => {
      replies.push(...messages.splice(0).flatMap((message) => decodeFrame(message).replies));
      if (replies.length < calls.length) return;
      resolve(replies.sort((left, right) => left.tag - right.tag));
      stream.end();
    });
    void status.then((code) => reject(new Error(`the stream ended with status ${code}`)));
  });
}
