/** Internal commands, `ctx.caller` and `ctx.metadata` on each network interface. */
import { status } from "@grpc/grpc-js";
import { describe, expect, test } from "vitest";
import { defineEntity, type QueryContext } from "../../entity/index.ts";
import { callMethod } from "../../proto/services.ts";
import { decodeFailure } from "../../rpc/replies.ts";
import { useSharedCluster } from "../harness/in-process-cluster.ts";
import { createToken } from "../support/auth-tokens.ts";
import { sendHttpRequest } from "../support/http-requests.ts";
import { createRawCall, exchangeCalls, openSession, sendRpc } from "../support/raw-grpc.ts";
import { waitUntil } from "../support/wait-until.ts";

const getContext = ({ caller, metadata }: QueryContext<unknown>) => ({ caller, metadata });
const seller = defineEntity({
  name: "seller",
  initial: () => 0,
  commands: {
    getContext,
    add: (ctx, amount: number) => (ctx.state += amount),
    sell: (ctx) => ctx.send(seller, ctx.id).markPaid(),
  },
  internalCommands: { markPaid: (ctx) => ++ctx.state },
  queries: { countPayments: (ctx) => ctx.state, readContext: { cache: { ttlMs: 60_000 }, run: getContext } },
});
const tokens = { shop: createToken(), reports: createToken(), peer: createToken() };
const cluster = useSharedCluster({
  entities: [seller],
  security: { tokens: `peer ${tokens.peer}; client ${tokens.shop} shop; client ${tokens.reports} reports` },
  clientOptions: { token: tokens.shop },
});
const clusterWithoutTokens = useSharedCluster({ entities: [seller] });
const metadata = { userId: "Müller" };
const EXPECTED_CONTEXT = { caller: { kind: "client", identity: "shop" }, metadata };
const FORGED_SEND = { type: "seller", method: "markPaid", input: "", caller: "~epoch", origin: "seller/b" };

test.for([false, true])("the SDK with direct: %s", async (direct) => {
  const client = await cluster.connect({ token: tokens.shop, direct });
  const entity = client.entity(seller, `direct-${direct}`);
  expect(await entity.getContext(undefined, { metadata })).toEqual(EXPECTED_CONTEXT);
  for (const [type, method] of [
    ["seller", "markPaid"],
    ["shardling.lock", "step"],
    ["shardling.lock-ticket", "call"],
  ])
    await expect((client.entity(type, "a" as never) as any)[method]()).rejects.toMatchObject({
      code: "forbidden",
      applied: "no",
    });
  await entity.sell();
  await waitUntil(async () => (await entity.countPayments()) === 1);
});

test("tokens with different names share no cached value, live query or stored reply", async () => {
  const otherClient = await cluster.connect({ token: tokens.reports });
  for (const [identity, client] of Object.entries({ shop: cluster.client, reports: otherClient })) {
    expect(await client.entity(seller, "a").readContext()).toHaveProperty("caller.identity", identity);
    expect(await client.watch(seller, "a", "readContext").next()).toHaveProperty(
      "value.caller.identity",
      identity,
    );
  }
  await cluster.client.entity(seller, "a").getContext(undefined, { idempotencyKey: "k" });
  await expect(
    otherClient.entity(seller, "a").getContext(undefined, { idempotencyKey: "k" }),
  ).rejects.toMatchObject({ code: "already_applied" });
});

test("a stored reply goes to any token if neither the handler nor a middleware read ctx.caller", async () => {
  const otherClient = await cluster.connect({ token: tokens.reports });
  for (const client of [cluster.client, otherClient])
    expect(await client.entity(seller, "keyed").add(5, { idempotencyKey: "k" })).toBe(5);
});

describe.for(["routers", "nodes"] as const)("a raw stream to the %s", (servers) => {
  test("cannot choose its caller, run an internal command or send malformed metadata", async () => {
    const replies = await exchangeCalls(openSession(cluster[servers][0].address), tokens.shop, [
      createRawCall({
        type: "seller",
        method: "getContext",
        input: "",
        origin: "seller/b",
        depth: 0,
        metadata: JSON.stringify(metadata),
      }),
      createRawCall(FORGED_SEND),
      createRawCall({ ...FORGED_SEND, caller: "client" }),
      createRawCall({ type: "seller", method: "getContext", metadata: '{"a":1}' }),
    ]);
    expect(JSON.parse(replies[0].payload)).toEqual(EXPECTED_CONTEXT);
    expect(replies.slice(1).map(({ payload }) => decodeFailure(payload).code)).toEqual([
      "forbidden",
      "forbidden",
      "invalid_input",
    ]);
  });
});

test("a router refuses a forged send even without tokens", async () => {
  const [reply] = await exchangeCalls(openSession(clusterWithoutTokens.routers[0].address), "none", [
    createRawCall(FORGED_SEND),
  ]);
  expect(decodeFailure(reply.payload).code).toBe("forbidden");
});

test("unary gRPC", async () => {
  const session = openSession(cluster.routers[0].address);
  const call = (method: string) =>
    sendRpc(
      session,
      callMethod.path,
      tokens.shop,
      callMethod.requestSerialize({ type: "seller", id: "a", method, metadata }),
    );
  const { messages } = await call("getContext");
  expect(JSON.parse(callMethod.responseDeserialize(messages[0]).replyJson)).toEqual(EXPECTED_CONTEXT);
  expect((await call("markPaid")).status).toBe(status.PERMISSION_DENIED);
});

test("through a proxy that rewrites Host, a token admits a page on plain HTTP but no cross-site request", async () => {
  const { httpAddress } = await cluster.addRouter({ http: "127.0.0.1:0" });
  const postCall = async (headers: object) => {
    const browserHeaders = {
      origin: "http://shop.example",
      authorization: `Bearer ${tokens.shop}`,
      ...headers,
    };
    return (
      await sendHttpRequest(httpAddress!, "/v1/entities/seller/a/getContext", { headers: browserHeaders })
    ).status;
  };
  expect(await postCall({ "content-type": "application/json" })).toBe(200);
  expect(await postCall({ "content-type": "application/json", "sec-fetch-site": "cross-site" })).toBe(403);
  // A proxy can add the token to a form that another site submits.
  expect(await postCall({ "content-type": "text/plain; application/json" })).toBe(403);
});

test("HTTP", async () => {
  const { httpAddress } = await cluster.addRouter({ http: "127.0.0.1:0" });
  const request = (method: string, path: string, json = JSON.stringify(metadata)) =>
    fetch(`http://${httpAddress}/v1/entities/seller/a/${path}`, {
      method,
      headers: {
        authorization: `Bearer ${tokens.shop}`,
        "content-type": "application/json",
        "shardling-metadata": Buffer.from(json).toString("latin1"),
      },
    });
  expect(await (await request("POST", "getContext")).json()).toEqual(EXPECTED_CONTEXT);
  expect((await request("POST", "markPaid")).status).toBe(403);
  expect((await request("POST", "getContext", "userId=alice")).status).toBe(400);
  let events = "";
  for await (const text of (await request("GET", "readContext/watch")).body!.pipeThrough(
    new TextDecoderStream(),
  ))
    if ((events += text).includes("}}")) break;
  expect(events).toContain(JSON.stringify(EXPECTED_CONTEXT));
});
