/** What a unary call reports as `applied` when it gets no status from a Shardling server. */
import { once } from "node:events";
import { createServer as createHttp2Server, type ServerHttp2Stream } from "node:http2";
import { type AddressInfo, createServer, type Server } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { dialAdmin } from "../../transport/grpc/client.ts";
import { captureRejection } from "../support/outcomes.ts";

async function callServer(server: Server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  const connection = dialAdmin(`127.0.0.1:${(server.address() as AddressInfo).port}`);
  onTestFinished(() => {
    connection.close();
    server.close();
  });
  return captureRejection(connection.runOperation("status", {}, 20_000));
}

test('applied is "no" if no connection is established', async () => {
  const server = createServer((socket) => socket.destroy());
  expect(await callServer(server)).toMatchObject({ code: "unavailable", applied: "no" });
});

test('applied is "unknown" if the connection is lost after the request was sent', async () => {
  const server = createHttp2Server().on("stream", (stream) =>
    stream.on("error", () => {}).session!.destroy(),
  );
  expect(await callServer(server)).toMatchObject({ code: "unavailable", applied: "unknown" });
});

test('applied is "unknown" if a proxy responds that it has no connection', async () => {
  const server = createHttp2Server().on("stream", (stream: ServerHttp2Stream) => {
    const trailers = { "grpc-status": "14", "grpc-message": "No connection established" };
    stream.respond({ ":status": 200, "content-type": "application/grpc", ...trailers }, { endStream: true });
  });
  expect(await callServer(server)).toMatchObject({ code: "unavailable", applied: "unknown" });
});
