/** The servers run under a capped heap. `npm run bench -- slow-readers` runs larger cases. */
import { once } from "node:events";
import { connect as connectTcp } from "node:net";
import { createInterface } from "node:readline";
import { status as grpcStatus } from "@grpc/grpc-js";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { BenchCluster, HTTP_FLAGS } from "../../../bench/harness/bench-cluster.ts";
import { blob } from "../../../bench/slow-readers/blob.ts";
import type { Client } from "../../../client/types.ts";
import type { Server } from "../../../examples/local-cluster.ts";
import { callMethod } from "../../../proto/services.ts";
import { parseAddress } from "../../../transport/address.ts";
import { addGrpcHeader, openRpc, openSession } from "../../support/raw-grpc.ts";
import { waitUntil } from "../../support/wait-until.ts";
import {
  BLOB_MODULE_PATH,
  openWatcher,
  readMetric,
  REPLY_BYTES,
  sendUnreadGrpcCalls,
  sendUnreadHttpCalls,
  startBulkClient,
} from "../../../bench/slow-readers/clients.ts";

const MIB = 2 ** 20;
const LIMIT_MB = 64;

let cluster: BenchCluster;
let client: Client;
let router: Server;
let node: Server;

const incrementCount = (id: string) => client.entity(blob, id).increment();
const readRouterMetric = (name: string) => readMetric(router.httpAddress!, `router_${name}`);
const readNodeMetric = (name: string) => readMetric(node.httpAddress!, `node_${name}`);

/** Makes small calls until the server buffers over 1 MiB and takes in no more replies. Returns that amount. */
async function waitForStableBuffer(
  readServerMetric: typeof readRouterMetric,
  prober = client,
): Promise<number> {
  let previousBytes = 0;
  return waitUntil(async () => {
    for (let index = 0; index < 5; index++) await prober.entity(blob, "probe").increment();
    const bufferBytes = await readServerMetric("buffer_bytes");
    const isStable = bufferBytes > MIB && Math.abs(bufferBytes - previousBytes) < REPLY_BYTES / 4;
    previousBytes = bufferBytes;
    return isStable && bufferBytes;
  });
}

beforeAll(async () => {
  cluster = new BenchCluster(BLOB_MODULE_PATH, { getExecArgs: () => ["--max-old-space-size=160"] });
  await cluster.start({ flags: HTTP_FLAGS, routerFlags: ["--max-memory-mb", String(LIMIT_MB)] });
  [router, node] = [cluster.routers[0]!, cluster.nodes[0]!];
  client = await cluster.connect();
  await incrementCount("probe");
});

afterEach(() => {
  for (const { child, log } of [router, node])
    expect(child.exitCode ?? child.signalCode, log.join("\n")).toBeNull();
});

afterAll(() => cluster[Symbol.asyncDispose]());

const waitForEmptyRouterBuffer = () => waitUntil(async () => (await readRouterMetric("buffer_bytes")) === 0);

test("a router buffers a bounded amount for a paused client, and frees it when the client dies", async () => {
  expect(await readRouterMetric("buffer_limit_bytes")).toBe(LIMIT_MB * MIB);
  {
    using _bulkClient = await startBulkClient({ router: router.address, callCount: 4000, shouldPause: true });
    expect(await waitForStableBuffer(readRouterMetric)).toBeLessThan(LIMIT_MB * MIB);
  }
  await waitForEmptyRouterBuffer();
});

test("a paused client gets every reply after it resumes", async () => {
  using bulkClient = await startBulkClient({ router: router.address, callCount: 80, shouldPause: true });
  await waitForStableBuffer(readRouterMetric);
  bulkClient.resume();
  expect(await bulkClient.exitCode).toBe(0);
});

test("a node buffers a bounded amount for a paused direct client", async () => {
  using _bulkClient = await startBulkClient({
    router: router.address,
    callCount: 4000,
    shouldPause: true,
    direct: true,
  });
  expect(await waitForStableBuffer(readNodeMetric)).toBeLessThan(LIMIT_MB * MIB);
});

test("another client's calls are interleaved with those of a client that reads 4,000 large replies", async () => {
  const callCountBefore = await readNodeMetric("calls_total");
  using _bulkClient = await startBulkClient({ router: router.address, callCount: 4000 });
  for (let index = 0; index < 3; index++) await incrementCount("probe");
  expect((await readNodeMetric("calls_total")) - callCountBefore).toBeLessThan(1000);
});

test.each([
  { name: "HTTP", sendCalls: () => sendUnreadHttpCalls(router.httpAddress!, 400) },
  { name: "unary gRPC", sendCalls: () => sendUnreadGrpcCalls(router.address, 400) },
])("a router holds the calls of a caller that does not read ($name)", async ({ sendCalls }) => {
  await waitForEmptyRouterBuffer();
  const callCountBefore = await readNodeMetric('calls_total(?=.*method="read")');
  {
    using _caller = sendCalls();
    expect(await waitForStableBuffer(readRouterMetric)).toBeLessThan(LIMIT_MB * MIB);
    expect((await readNodeMetric('calls_total(?=.*method="read")')) - callCountBefore).toBeLessThan(200);
  }
  await waitForEmptyRouterBuffer();
});

test("a unary gRPC caller that resumes reading gets every reply", async () => {
  using caller = sendUnreadGrpcCalls(router.address, 40);
  await waitForStableBuffer(readRouterMetric);
  const trailers = await Promise.all(caller.streams.map((stream) => once(stream.resume(), "trailers")));
  expect(trailers.map(([headers]) => headers["grpc-status"])).toEqual(Array(40).fill("0"));
  await waitForEmptyRouterBuffer();
});

test("incomplete gRPC requests are refused above the memory limit", async () => {
  const session = openSession(router.address);
  const statuses = Array.from({ length: 110 }, () => {
    const { stream, status } = openRpc(session, callMethod.path);
    stream.write(addGrpcHeader(Buffer.alloc(REPLY_BYTES), REPLY_BYTES + 1));
    return status;
  });
  expect(await Promise.race(statuses)).toBe(grpcStatus.RESOURCE_EXHAUSTED);
  await incrementCount("probe");
  session.destroy();
  await waitForEmptyRouterBuffer();
});

test("incomplete HTTP requests are refused above the memory limit", async () => {
  const { host, port } = parseAddress(router.httpAddress!);
  const head = `POST /v1/entities/blob/a/read HTTP/1.1\r\nHost: ${host}\r\nContent-Length: ${REPLY_BYTES + 1}\r\n\r\n`;
  const sockets = Array.from({ length: 110 }, () => connectTcp(port, host));
  for (const socket of sockets) socket.write(head + " ".repeat(REPLY_BYTES));
  const [response] = await Promise.race(sockets.map((socket) => once(socket, "data")));
  expect(String(response)).toMatch(/^HTTP\/1.1 503.*"code":"overloaded"/s);
  await incrementCount("probe");
  for (const socket of sockets) socket.destroy();
  await waitForEmptyRouterBuffer();
});

test("HTTP watchers that stop reading are disconnected, and one that reads gets the latest value", async () => {
  const disconnectCountBefore = await readRouterMetric("slow_readers_disconnected_total");
  const responses = await Promise.all(
    Array.from({ length: 111 }, () => openWatcher(router.httpAddress!, "watched")),
  );
  onTestFinished(() => responses.forEach((response) => response.destroy()));
  let receivedCount = 0;
  createInterface(responses[0]!).on("line", (line) => {
    if (line.startsWith("data: ")) receivedCount = JSON.parse(line.slice("data: ".length)).count;
  });
  let latestCount = 0;
  await waitUntil(async () => {
    latestCount = await incrementCount("watched");
    return (await readRouterMetric("slow_readers_disconnected_total")) > disconnectCountBefore;
  }, 50_000);
  expect(await readRouterMetric("buffer_bytes")).toBeLessThan(LIMIT_MB * MIB);
  await waitUntil(() => receivedCount === latestCount);
});

test("a node buffers a bounded amount for a paused router", async () => {
  const directClient = await cluster.connect({ direct: true });
  await directClient.entity(blob, "probe").increment();
  using _bulkClient = await startBulkClient({
    router: router.address,
    callCount: 500,
    isEstimateStale: true,
  });
  router.child.kill("SIGSTOP");
  try {
    expect(await waitForStableBuffer(readNodeMetric, directClient)).toBeLessThan(LIMIT_MB * MIB);
  } finally {
    router.child.kill("SIGCONT");
  }
});
