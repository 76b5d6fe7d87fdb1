import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import * as fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { defineCache, defineEntity } from "../../../entity/index.ts";
import { booking, SEAT_TAKEN_CAUSE, SeatTaken } from "../../fixtures/booking.ts";
import { box } from "../../fixtures/box.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { openHttpRequest, sendHttpRequest } from "../../support/http-requests.ts";

const account = defineEntity({
  name: "account",
  initial: () => 0,
  commands: {
    add: (ctx, amount: number) => (ctx.state += amount),
    reject() {
      throw Object.assign(new RangeError("no funds"), { shortfall: 5n });
    },
    hang: () => new Promise(() => {}),
  },
  queries: {
    id: (ctx) => ctx.id,
    multiply(ctx, factor = 1) {
      if (ctx.state > 100) throw new Error("too high");
      return ctx.state * factor;
    },
  },
});
const seat = defineEntity({
  name: "seat",
  id: ["row", "number"],
  initial: () => 0,
  queries: { id: (ctx) => ctx.id },
});
const failingCache = defineCache({
  name: "failing",
  ttlMs: 1000,
  load: () => Promise.reject(new Error("down")),
});

const cluster = useSharedCluster({ entities: [account, booking, box, seat, failingCache] });
let address: string;
beforeAll(async () => {
  address = (await cluster.addRouter({ http: "127.0.0.1:0" })).httpAddress!;
});
const postCall = (path: string, body?: string | Buffer, headers?: Record<string, string>) =>
  sendHttpRequest(address, `/v1/entities/${path}`, { body, headers });

test("a call takes and returns JSON, with or without a byte order mark", async () => {
  expect(await postCall("account/a/add", "2")).toMatchObject({ status: 200, body: 2 });
  expect(await postCall("account/a/add", "\uFEFF3\r\n")).toMatchObject({ status: 200, body: 5 });
  expect(await cluster.client.entity(account, "a").multiply()).toBe(5);
});

test("the Idempotency-Key header shares its namespace with the SDK's idempotencyKey", async () => {
  await cluster.client.entity(account, "keyed").add(1, { idempotencyKey: "paiement-é" });
  const headers = { "idempotency-key": Buffer.from("paiement-é").toString("latin1") };
  expect((await postCall("account/keyed/add", "1", headers)).body).toBe(1);
  expect((await postCall("account/keyed/add", "2", headers)).status).toBe(400);
});

test.for(["a/b", "a b", "a+b", "a#b", "a?b", "%", "Ünï", "..", '{"a":1}'])(
  "the id %s reaches the handler unchanged",
  async (id) => {
    expect((await postCall(`account/${encodeURIComponent(id)}/id`)).body).toBe(id);
    expect((await postCall(`account/-/id?id=${encodeURIComponent(id)}`)).body).toBe(id);
  },
);

test("a composite id is passed as JSON", async () => {
  expect((await postCall(`seat/${encodeURIComponent('{"row":"F","number":7}')}/id`)).body).toEqual({
    row: "F",
    number: "7",
  });
  expect((await postCall("seat/F7/id")).body.error.message).toContain("takes an object { row, number }");
});

test.for([
  [404, "unknown_type", "acount/a/add", "1", {}],
  [404, "unknown_method", "account/a/ad", "1", {}],
  [400, "invalid_input", "account/a/add", "{", {}],
  [400, "invalid_input", "account/a/add", Buffer.from([0x22, 0xff, 0x22]), {}],
  [400, "invalid_input", "account/%ff/add", "1", {}],
  [400, "invalid_input", "account/a/add", "1", { "shardling-timeout-ms": "soon" }],
  [400, "invalid_input", "account/a/add", "1", { "idempotency-key": "" }],
  [413, "too_large", "account/a/add", `"${"x".repeat(600_000)}"`, {}],
  [413, "too_large", "account/a/add", undefined, { "content-length": "99999999" }],
  [413, "too_large", "account/a/add", "[".repeat(5000) + "]".repeat(5000), {}],
  [424, "timeout", "account/hung/hang", "", { "shardling-timeout-ms": "300" }],
] as const)("status %i is returned for %s: %s", async ([status, code, path, body, headers]) => {
  expect(await postCall(path, body, headers)).toMatchObject({ status, body: { error: { code } } });
});

test.for([
  ["box/exact/put", '{"to":1234567890123456789}', 'the number "1234567890123456789" at key "to"'],
  ["box/exact/put", "1e999", "would change to Infinity"],
  [`seat/${encodeURIComponent('{"row":"F","number":9007199254740993}')}/id`, "", "id has the number"],
  ["account/-/id?id=M%FCller", "", 'the query "?id=M%FCller" is not percent-encoded UTF-8'],
  ["account/a/multiply/watch?input=1234567890123456789", undefined, "input has the number"],
  ["account/a/multiply/watch?input=%22%FC%22", undefined, "is not percent-encoded UTF-8"],
])("input that decoding would change is rejected: %s %s", async ([path, body, message]) => {
  const method = body === undefined ? "GET" : "POST";
  expect(await sendHttpRequest(address, `/v1/entities/${path}`, { method, body })).toMatchObject({
    status: 400,
    body: { error: { code: "invalid_input", message: expect.stringContaining(message) } },
  });
});

test.for(["account/Müller/id", "account/-/id?id=Müller"])(
  "a URL with bytes that are not percent-encoded is rejected: %s",
  async (path) => {
    const [host, port] = address.split(":");
    const socket = connect(Number(port), host);
    socket.write(`POST /v1/entities/${path} HTTP/1.1\r\nHost: ${address}\r\n\r\n`);
    expect(String(await once(socket, "data"))).toMatch(/^HTTP\/1.1 400/);
    socket.destroy();
  },
);

test.for(["Idempotency-Key", "Shardling-Caller"])(
  "a Latin-1 %s header from fetch is rejected",
  async (name) => {
    for (const value of ["Müller-1", "Möller-1"]) {
      const response = await fetch(`http://${address}/v1/entities/account/latin-1/add`, {
        method: "POST",
        headers: { [name]: value },
        body: "1",
      });
      expect(response.status).toBe(400);
      expect(await response.text()).toContain(`${value}\\" is not UTF-8`);
    }
    expect(await cluster.client.entity(account, "latin-1").multiply()).toBe(0);
  },
);

test("HEAD on a live query returns the status and headers of GET, and ends", async () => {
  const sendHead = (path: string) =>
    openHttpRequest(address, `/v1/entities/${path}/watch`, { method: "HEAD" });
  expect(await sendHead("account/head/multiply")).toMatchObject({
    statusCode: 200,
    headers: { "content-type": "text/event-stream" },
  });
  expect((await sendHead("account/head/missing")).statusCode).toBe(404);
});

test("a rejection has status 422 and includes its cause", async () => {
  const cause = { name: "RangeError", message: "no funds", shortfall: "5" };
  expect(await postCall("account/a/reject")).toMatchObject({
    status: 422,
    body: { error: { applied: "no", cause, errorId: expect.stringMatching(/^\w{12}$/) } },
  });
});

test("a declared error's body passes its definition's test, and a transient error has status 503", async () => {
  const { error } = (await postCall("booking/a/reserve")).body;
  expect(SeatTaken.is(error) && error.cause).toEqual(SEAT_TAKEN_CAUSE);
  expect(await postCall("box/a/fail", '{"code":"ECONNRESET"}')).toMatchObject({
    status: 503,
    body: { error: { code: "unavailable", applied: "no", cause: { code: "ECONNRESET" } } },
  });
});

test("an error with retryAfterMs has a Retry-After header", async () => {
  expect((await postCall("failing/a/get")).headers["retry-after"]).toMatch(/^[01]$/);
});

test("an unsupported HTTP method returns 405, and an unknown path 404", async () => {
  expect(await sendHttpRequest(address, "/v1/entities/account/a/add", { method: "GET" })).toMatchObject({
    status: 405,
    headers: { allow: "POST" },
  });
  expect((await sendHttpRequest(address, "/v2")).status).toBe(404);
});

test("a live query is a stream of server-sent events, and a later failure is an error event", async () => {
  const response = await openHttpRequest(address, "/v1/entities/account/live/multiply/watch?input=10", {
    method: "GET",
  });
  expect(response.headers["content-type"]).toBe("text/event-stream");
  const lines: string[] = [];
  for await (const line of createInterface(response)) {
    if (line !== "") lines.push(line);
    if (line === "data: 0") await postCall("account/live/add", "2");
    if (line === "data: 20") await postCall("account/live/add", "200");
  }
  expect(lines).toEqual([
    "data: 0",
    "data: 20",
    "event: error",
    expect.stringContaining('"code":"rejected"'),
  ]);
  expect(
    (await sendHttpRequest(address, "/v1/entities/account/live/add/watch", { method: "GET" })).status,
  ).toBe(400);
});

test("stopping a router ends its event streams", async () => {
  const router = await cluster.addRouter({ http: "127.0.0.1:0" });
  const response = await openHttpRequest(router.httpAddress!, "/v1/entities/account/quiet/multiply/watch", {
    method: "GET",
  });
  await Promise.all([router.stop(), once(response.resume(), "end")]);
  expect(response.complete).toBe(true);
});

test.for([
  { origin: "http://pages.example" },
  { origin: "null" },
  // DNS rebinding to a proxy that rewrites Host.
  { origin: "http://pages.example", "content-type": "application/json", authorization: "Bearer unknown" },
  { "sec-fetch-site": "cross-site" },
  { "sec-fetch-site": "same-site" },
  { host: "pages.example:7480", origin: "http://pages.example:7480" },
  { host: "127.0.0.1.pages.example" },
])("a router on loopback rejects cross-site requests: %o", async (headers) => {
  expect((await postCall("account/cross-site/add", "1", headers)).status).toBe(403);
  expect((await sendHttpRequest(address, "/v1/admin/pause", { headers })).status).toBe(403);
  expect(
    (
      await sendHttpRequest(address, "/v1/entities/account/cross-site/multiply/watch", {
        method: "GET",
        headers,
      })
    ).status,
  ).toBe(403);
  expect(await cluster.client.entity(account, "cross-site").multiply()).toBe(0);
});

test("a router accepts same-origin requests, also from a proxy that rewrites Host", async () => {
  for (const headers of [
    { origin: `http://${address}` },
    { origin: "https://shop.example", "sec-fetch-site": "same-origin" },
  ])
    expect((await sendHttpRequest(address, "/v1/admin/status", { headers })).body.nodes).toHaveLength(1);
});

test("malformed and incomplete requests do not affect other clients", async () => {
  const [host, port] = address.split(":");
  const stalledSocket = connect(Number(port), host);
  stalledSocket.write(
    `POST /v1/entities/account/b/add HTTP/1.1\r\nHost: ${address}\r\nContent-Length: 9\r\n\r\n1`,
  );
  const malformedSocket = connect(Number(port), host).end("\0\0\0\r\n\r\n");
  expect(String(await once(malformedSocket, "data"))).toContain("400");
  expect((await postCall("account/b/add", "1")).body).toBe(1);
  stalledSocket.destroy();
  expect((await postCall("account/b/add", "1")).body).toBe(2);
});

test("no path or body causes an internal error", async () => {
  const pathSegment = fc.oneof(
    fc.constantFrom("account", "seat", "id", "%7B", "%7B%7D", "__proto__", "%"),
    fc.stringMatching(/^[!-~]{1,8}$/),
  );
  const property = fc.property(
    pathSegment,
    pathSegment,
    pathSegment,
    fc.oneof(fc.json(), fc.string()),
    async (type, id, method, body) => {
      expect((await postCall(`${type}/${id}/${method}`, body)).status).toBeLessThan(500);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 60 });
});
