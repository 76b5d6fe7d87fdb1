import { once } from "node:events";
import { createConnection } from "node:net";
import { status } from "@grpc/grpc-js";
import { service as health } from "grpc-health-check";
import { afterEach, describe, expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../../core/runtime.ts";
import { Status } from "../../../proto/frames.ts";
import { callMethod, exchangeMethod, operateMethod } from "../../../proto/services.ts";
import { decodeFailure } from "../../../rpc/replies.ts";
import { parseAddress } from "../../../transport/address.ts";
import { ServerSecurity } from "../../../transport/auth/server-security.ts";
import { GrpcChannel } from "../../../transport/grpc/channel.ts";
import { callUnary } from "../../../transport/grpc/client.ts";
import { GrpcNetwork } from "../../../transport/grpc/network.ts";
import { counter } from "../../fixtures/counter.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { TOKEN_AUTH_OPTIONS, TOKEN_BY_ROLE, TOKEN_LIST } from "../../support/auth-tokens.ts";
import { createCertificateAuthority } from "../../support/certificates.ts";
import { trackSettlement } from "../../support/outcomes.ts";
import {
  addGrpcHeader,
  createRawCall,
  exchangeCalls,
  openRpc,
  openSession,
  sendRpc,
} from "../../support/raw-grpc.ts";
import { createManualTimers } from "../../support/runtimes.ts";
import { waitUntil } from "../../support/wait-until.ts";

const cluster = useSharedCluster({ entities: [counter], ...TOKEN_AUTH_OPTIONS });
const { ca, issueCertificate } = createCertificateAuthority("invalid input");
const MALFORMED_PROTOBUF = Buffer.from([0x0a, 0xff, 0xff]);
/** One table of 2²¹ bytes. */
const MILLION_KINDS = Buffer.concat([
  Buffer.from([0x0a, 0x80, 0x80, 0x80, 1]),
  Buffer.alloc(2 ** 21, Buffer.from([0x0a, 0])),
]);

/** One table whose `kind` column has 2²⁰ bytes. */
const MILLION_NUMBERS = Buffer.concat([
  Buffer.from([0x0a, 0x84, 0x80, 0x40, 0x12, 0x80, 0x80, 0x40]),
  Buffer.alloc(2 ** 20),
]);

function openSocket(address: string) {
  const socket = createConnection(parseAddress(address))
    .on("error", () => {})
    .resume();
  onTestFinished(() => void socket.destroy());
  return Object.assign(socket, { closeEvent: new Promise((resolve) => socket.once("close", resolve)) });
}

let successfulCallCount = 0;
afterEach(async () =>
  expect(await cluster.client.entity(counter, "unaffected").add(1)).toBe(++successfulCallCount),
);

describe.for(["routers", "nodes"] as const)("%s", (serverKind) => {
  const openServerSession = () => openSession(cluster[serverKind][0].address);

  test.for<[string, Buffer, status]>([
    ["that is truncated", addGrpcHeader(MALFORMED_PROTOBUF), status.INVALID_ARGUMENT],
    ["with a malformed kind", addGrpcHeader(Buffer.from([0x0a, 4, 0x0a, 2, 0x0a, 0x7f])), status.UNAVAILABLE],
    [
      "with columns of different lengths",
      addGrpcHeader(Buffer.from([0x0a, 5, 0x0a, 0, 0x12, 1, 0])),
      status.UNAVAILABLE,
    ],
    [
      "of a million tables",
      addGrpcHeader(Buffer.alloc(2_000_000, Buffer.from([0x0a, 0]))),
      status.OUT_OF_RANGE,
    ],
    ["of a million kinds", addGrpcHeader(MILLION_KINDS), status.OUT_OF_RANGE],
    ["of a million numbers", addGrpcHeader(MILLION_NUMBERS), status.OUT_OF_RANGE],
    [
      "whose declared length exceeds the limit",
      addGrpcHeader(MALFORMED_PROTOBUF, 8 * 2 ** 20 + 1),
      status.RESOURCE_EXHAUSTED,
    ],
  ])("end the stream of a frame %s", async ([, bytes, expectedStatus]) => {
    const stream = openRpc(openServerSession(), exchangeMethod.path, TOKEN_BY_ROLE.client);
    stream.stream.write(bytes);
    expect(await stream.status).toBe(expectedStatus);
  });

  test("reject an oversize call without affecting the rest of its frame", async () => {
    const [oversizeReply, validReply] = await exchangeCalls(openServerSession(), TOKEN_BY_ROLE.client, [
      createRawCall({ input: "1".repeat(5e6) }),
      createRawCall(),
    ]);
    expect([decodeFailure(oversizeReply.payload).code, validReply.status]).toEqual(["too_large", Status.ok]);
  });

  test("reject a token without permission before the body arrives", async () => {
    expect(await openRpc(openServerSession(), exchangeMethod.path, TOKEN_BY_ROLE.admin).status).toBe(
      status.PERMISSION_DENIED,
    );
  });

  test("limit the concurrent streams of a connection", async () => {
    expect((await once(openServerSession(), "remoteSettings"))[0].maxConcurrentStreams).toBe(1024);
  });

  test("close a connection that uses another protocol", async () => {
    const socket = openSocket(cluster[serverKind][0].address);
    socket.write("POST / HTTP/1.1\r\nHost: localhost\r\n\r\n");
    await socket.closeEvent;
  });

  test("close an unauthenticated connection that exceeds its byte limit", async () => {
    const { stream, status } = openRpc(openServerSession(), health.Watch.path);
    stream.write(addGrpcHeader(Buffer.alloc(400_000), 8_000_000));
    expect(await status).toBe(-1);
  });
});

test.for<[string, string, Buffer, status]>([
  ["protobuf in a call", "client", MALFORMED_PROTOBUF, status.INTERNAL],
  ["protobuf in an operation", "admin", MALFORMED_PROTOBUF, status.INTERNAL],
  [
    "JSON in a call",
    "client",
    callMethod.requestSerialize({ type: "counter", id: "a", method: "add", inputJson: "{" }),
    status.INVALID_ARGUMENT,
  ],
  [
    "JSON in an operation",
    "admin",
    operateMethod.requestSerialize({ operation: "status", inputJson: "{" }),
    status.INVALID_ARGUMENT,
  ],
])("malformed %s is rejected", async ([, role, request, expectedStatus]) => {
  const { path } = role === "admin" ? operateMethod : callMethod;
  expect(
    (await sendRpc(openSession(cluster.routers[0].address), path, TOKEN_BY_ROLE[role], request)).status,
  ).toBe(expectedStatus);
});

/** Starts a server whose timers fire only when the test calls `runTimerRounds`. */
async function listenWithManualTimers(security: ServerSecurity, handleCall = async () => "1") {
  const { runtime, fireTimers } = createManualTimers(() => true);
  const runTimerRounds = async (roundCount: number) => {
    for (let round = 0; round < roundCount; round++) {
      fireTimers();
      await new Promise(setImmediate);
    }
  };
  const network = new GrpcNetwork(runtime, silentLog, security);
  const listener = await network.listen("127.0.0.1:0", {
    acceptStream: () => ({ onMessage() {}, onClose() {} }),
    handleCall,
  });
  onTestFinished(() => Promise.all([listener.close(), runTimerRounds(1)]).then(() => {}));
  return { address: listener.address, runTimerRounds };
}

test.for([undefined, issueCertificate()])(
  "an idle unauthenticated connection is closed, and an authenticated one is not (%#)",
  async (tls) => {
    const [callArrived, replyAllowed] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    const { address, runTimerRounds } = await listenWithManualTimers(
      new ServerSecurity({ tokens: TOKEN_LIST, tls }),
      () => {
        callArrived.resolve();
        return replyAllowed.promise.then(() => "1");
      },
    );
    const idleSocket = openSocket(address);
    await once(idleSocket, "connect");
    const channel = new GrpcChannel(address, { token: TOKEN_BY_ROLE.client, tls: tls && { ca } });
    const slowReply = callUnary(channel, callMethod, {}, 50_000).finally(() => channel.close());
    await callArrived.promise;
    await runTimerRounds(50);
    await idleSocket.closeEvent;
    replyAllowed.resolve();
    expect(await slowReply).toMatchObject({ replyJson: "1" });
  },
);

test("a request whose body never completes times out", async () => {
  const { address, runTimerRounds } = await listenWithManualTimers(
    new ServerSecurity({ tokens: TOKEN_LIST }),
  );
  const openServerSession = openSession(address);
  const incompleteRpc = openRpc(openServerSession, callMethod.path, TOKEN_BY_ROLE.client);
  incompleteRpc.stream.write(addGrpcHeader(MALFORMED_PROTOBUF, 100));
  await sendRpc(openServerSession, callMethod.path, TOKEN_BY_ROLE.client, Buffer.alloc(0));
  await runTimerRounds(1);
  expect(await incompleteRpc.status).toBe(status.DEADLINE_EXCEEDED);
});

test("above 1,024 unauthenticated connections the oldest is closed, and a valid client can still connect", async () => {
  const { address } = await listenWithManualTimers(new ServerSecurity({ tokens: TOKEN_LIST }));
  const sockets = [];
  while (sockets.length < 1024) {
    sockets.push(...Array.from({ length: 128 }, () => openSocket(address)));
    await Promise.all(sockets.slice(-128).map((socket) => once(socket, "data")));
  }
  const socketCloses = sockets.map((socket) => trackSettlement(socket.closeEvent));
  expect(
    (await sendRpc(openSession(address), callMethod.path, TOKEN_BY_ROLE.client, Buffer.alloc(0))).status,
  ).toBe(status.OK);
  await waitUntil(() => socketCloses[0].isSettled);
  expect(socketCloses.filter((socketClose) => socketClose.isSettled)).toHaveLength(1);
});
