import { status } from "@grpc/grpc-js";
import { service as health } from "grpc-health-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../../../client/index.ts";
import { silentLog, systemRuntime } from "../../../core/runtime.ts";
import { Status } from "../../../proto/frames.ts";
import { callMethod, exchangeMethod, operateMethod, runTransactionMethod } from "../../../proto/services.ts";
import { decodeFailure } from "../../../rpc/replies.ts";
import { RESOLVE_DEAD_LETTERS } from "../../../rpc/system-methods.ts";
import { ServerSecurity } from "../../../transport/auth/server-security.ts";
import { GrpcNetwork } from "../../../transport/grpc/network.ts";
import { counter } from "../../fixtures/counter.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { createToken, TOKEN_AUTH_OPTIONS, TOKEN_BY_ROLE, TOKEN_LIST } from "../../support/auth-tokens.ts";
import { captureRejection } from "../../support/outcomes.ts";
import { createRawCall, exchangeCalls, openSession, sendRpc } from "../../support/raw-grpc.ts";

const cluster = useSharedCluster({ entities: [counter], ...TOKEN_AUTH_OPTIONS });
const getAddress = (server: string) => (server === "router" ? cluster.routers : cluster.nodes)[0].address;
const EMPTY_MESSAGE = Buffer.alloc(0);
const LIST_SERVICES_REQUEST = Buffer.from([0x3a, 0]);
const CALL_REQUEST = callMethod.requestSerialize({ type: "counter", id: "a", method: "count" });
const STATUS_REQUEST = operateMethod.requestSerialize({ operation: "status" });
const ALL_ROLES = ["client", "admin", "peer"];
const TOKEN_BY_CASE = {
  ...TOKEN_BY_ROLE,
  none: undefined,
  unknown: createToken(),
  truncated: TOKEN_BY_ROLE.client.slice(0, -1),
};

const RPC_CASES: [server: string, path: string, request: Buffer, allowedRoles: string[]][] = [
  ["router", callMethod.path, CALL_REQUEST, ["client"]],
  ["router", operateMethod.path, STATUS_REQUEST, ["admin"]],
];
for (const server of ["router", "node"]) {
  RPC_CASES.push([server, exchangeMethod.path, EMPTY_MESSAGE, ["client", "peer"]]);
  for (const version of ["v1", "v1alpha"])
    RPC_CASES.push([
      server,
      `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`,
      LIST_SERVICES_REQUEST,
      ALL_ROLES,
    ]);
  for (const method of [health.Check, health.List])
    RPC_CASES.push([server, method.path, EMPTY_MESSAGE, Object.keys(TOKEN_BY_CASE)]);
}

test.for(RPC_CASES)("%s %s accepts only the allowed roles", async ([server, path, request, allowedRoles]) => {
  const session = openSession(getAddress(server));
  for (const [role, token] of Object.entries(TOKEN_BY_CASE)) {
    const deniedStatus = ALL_ROLES.includes(role) ? status.PERMISSION_DENIED : status.UNAUTHENTICATED;
    const response = await sendRpc(session, path, token, request);
    expect([role, response.status]).toEqual([role, allowedRoles.includes(role) ? status.OK : deniedStatus]);
    if (!allowedRoles.includes(role)) expect(response.messages).toEqual([]);
  }
});

test.for([callMethod.path, runTransactionMethod.path, operateMethod.path])(
  "a node does not serve %s to anyone",
  async (path) => {
    const session = openSession(getAddress("node"));
    for (const token of Object.values(TOKEN_BY_CASE))
      expect((await sendRpc(session, path, token, EMPTY_MESSAGE)).status).toBe(status.UNIMPLEMENTED);
  },
);

describe.for(["router", "node"])("at a %s", (server) => {
  test("a client can neither call a system method nor impersonate an entity, and its other calls succeed", async () => {
    const id = `impersonated-${server}`;
    const replies = await exchangeCalls(openSession(getAddress(server)), TOKEN_BY_ROLE.client, [
      createRawCall({ id, method: RESOLVE_DEAD_LETTERS, input: '{"action":"drop"}' }),
      createRawCall({ id, caller: "~epoch" }),
      createRawCall({ id, method: "count", caller: "~epoch", since: "0" }),
      createRawCall({ id }),
    ]);
    expect(replies.slice(0, 3).map(({ payload }) => decodeFailure(payload).code)).toEqual(
      Array(3).fill("forbidden"),
    );
    expect(replies[3]).toMatchObject({ status: Status.ok, payload: "1" });
  });
});

test("a peer may call a system method and send as an entity at a node", async () => {
  const replies = await exchangeCalls(openSession(getAddress("node")), TOKEN_BY_ROLE.peer, [
    createRawCall({ id: "peer", method: RESOLVE_DEAD_LETTERS, input: '{"action":"drop"}' }),
    createRawCall({ id: "peer", caller: "~epoch" }),
  ]);
  expect(replies.map((reply) => reply.status)).toEqual([Status.ok, Status.ok]);
});

// Both exceed the test's timeout, so a call that waits for either fails the test.
const LONG_TIMEOUTS = { connectTimeoutMs: 600_000, timeoutMs: 600_000 };

test.for([
  ["none", "unauthenticated"],
  ["unknown", "unauthenticated"],
  ["admin", "forbidden"],
])("connect with token %s fails immediately with %s", async ([role, code]) => {
  const error = await captureRejection(cluster.connect({ ...LONG_TIMEOUTS, token: TOKEN_BY_CASE[role] }));
  expect(error).toMatchObject({ code, applied: "no" });
});

test("a malformed token is rejected, and the error does not contain it", async () => {
  const error = await captureRejection(
    cluster.connect({ ...LONG_TIMEOUTS, token: `${TOKEN_BY_ROLE.client}\nx: y` }),
  );
  expect(error.code).toBe("unauthenticated");
  expect(error.message).not.toContain(TOKEN_BY_ROLE.client);
});

test("a direct client's call fails immediately if the node rejects its token", async () => {
  const routerOnlyToken = createToken();
  const { address } = await cluster.addRouter({ tokens: `${TOKEN_LIST}; client ${routerOnlyToken}` });
  const options = { ...LONG_TIMEOUTS, routers: [getAddress("router"), address], token: routerOnlyToken };
  expect(await (await cluster.connect(options)).entity(counter, "direct").add(1)).toBe(1);
  const direct = await cluster.connect({ ...options, direct: true });
  expect(await captureRejection(direct.entity(counter, "direct").add(1))).toMatchObject({
    code: "unauthenticated",
    applied: "no",
  });
});

test("a router logs that a node rejected its token, and does not report an authentication error to its client", async () => {
  const { address, name } = await cluster.addRouter({
    tokens: `peer ${createToken()}; client ${TOKEN_BY_ROLE.client}`,
  });
  const client = await cluster.connect({ routers: [address], token: TOKEN_BY_ROLE.client });
  await expect
    .poll(() => cluster.logs, { timeout: 20_000 })
    .toContainEqual(expect.objectContaining({ server: name, message: "cannot authenticate to a node" }));
  const error = await captureRejection(client.entity(counter, "buffered").add(1, { timeoutMs: 300 }));
  expect(["unavailable", "timeout"]).toContain(error.code);
});

test("a token is not sent to a non-loopback address without TLS", async () => {
  // The guard does not classify 0.0.0.0 as loopback, although it would reach only this test's router.
  const routers = [getAddress("router").replace("127.0.0.1", "0.0.0.0")];
  const error = await captureRejection(connect({ ...LONG_TIMEOUTS, routers, token: TOKEN_BY_ROLE.client }));
  expect(error).toMatchObject({ code: "invalid_input", message: expect.stringContaining("in plaintext") });
});

test("services receive the peer's IP address, identity and permissions", async () => {
  const peers: unknown[] = [];
  const recordPeer = async (peer: unknown) => String(peers.push(peer));
  const listener = await new GrpcNetwork(
    systemRuntime,
    silentLog,
    new ServerSecurity({ tokens: TOKEN_LIST }),
  ).listen("127.0.0.1:0", {
    acceptStream: (_stream, peer) => (void recordPeer(peer), { onMessage() {}, onClose() {} }),
    handleCall: (_request, _timeoutMs, peer) => recordPeer(peer),
    handleOperation: (_name, _json, peer) => recordPeer(peer),
  });
  onTestFinished(() => listener.close());
  const session = openSession(listener.address);
  await sendRpc(session, exchangeMethod.path, TOKEN_BY_ROLE.peer, EMPTY_MESSAGE);
  await sendRpc(session, callMethod.path, TOKEN_BY_ROLE.client, CALL_REQUEST);
  await sendRpc(session, operateMethod.path, TOKEN_BY_ROLE.admin, STATUS_REQUEST);
  expect(peers).toEqual([
    { ip: "127.0.0.1", permissions: ["peer"] },
    { ip: "127.0.0.1", permissions: ["client"], identity: "app" },
    { ip: "127.0.0.1", permissions: ["admin"], identity: "operator" },
  ]);
});
