/** Which user and address a call is charged to, over real gRPC and HTTP with tokens. */
import { expect, test } from "vitest";
import type { ShardlingError } from "../../client/index.ts";
import { counter } from "../fixtures/counter.ts";
import { startCluster } from "../harness/in-process-cluster.ts";
import { waitUntil } from "../support/wait-until.ts";

/** In calls per second. It admits 1 call during a test. */
const SINGLE_CALL_RATE = 0.001;
const [PEER_TOKEN, SERVICE_TOKEN, ANN_TOKEN] = ["peer", "service", "ann"].map((name) => name.padEnd(16, "-"));
const tokens = `peer ${PEER_TOKEN}; client ${SERVICE_TOKEN}; client ${ANN_TOKEN} ann`;

async function startLimitedCluster(limits: object) {
  const cluster = await startCluster({ entities: [counter], routerCount: 0, nodeOptions: { tokens } });
  const router = await cluster.addRouter({ tokens, limits, http: "127.0.0.1:0" });
  /** Returns a function that makes a call, and resolves with "ok" or the error code. */
  const connectWithToken = async (token: string, direct = false) => {
    const entity = (await cluster.connect({ token, direct })).entity(counter, "a");
    return (caller?: string) =>
      entity.add(1, { caller }).then(
        () => "ok",
        ({ code }: ShardlingError) => code,
      );
  };
  return { entityUrl: `http://${router.httpAddress}/v1/entities/counter/a`, connectWithToken };
}

test("a named token is 1 user whatever `caller` it passes, and no `caller` shares its limit", async () => {
  const { connectWithToken } = await startLimitedCluster({ user: SINGLE_CALL_RATE });
  const callAsService = await connectWithToken(SERVICE_TOKEN);
  const callAsAnn = await connectWithToken(ANN_TOKEN);
  const callAsAnnDirectly = await connectWithToken(ANN_TOKEN, true);
  expect(await callAsService("ann")).toBe("ok");
  expect(await callAsService("ann")).toBe("rate_limited");
  expect(await callAsService("bob")).toBe("ok");
  expect(await callAsService()).toBe("ok");
  expect(await callAsAnn("x")).toBe("ok");
  expect(await callAsAnn("y")).toBe("rate_limited");
  expect(await callAsAnn()).toBe("rate_limited");
  let callerIndex = 0;
  await waitUntil(async () => (await callAsAnnDirectly(`user-${callerIndex++}`)) === "rate_limited");
});

test("an address has 1 limit for gRPC streams and HTTP calls", async () => {
  const { entityUrl, connectWithToken } = await startLimitedCluster({ ip: SINGLE_CALL_RATE });
  const callAsService = await connectWithToken(SERVICE_TOKEN);
  expect(await callAsService()).toBe("ok");
  const callAsAnn = await connectWithToken(ANN_TOKEN);
  expect(await callAsAnn()).toBe("rate_limited");
  const response = await fetch(`${entityUrl}/add`, {
    method: "POST",
    headers: { authorization: `Bearer ${SERVICE_TOKEN}`, "content-type": "application/json" },
    body: "1",
  });
  expect(response.status).toBe(429);
  expect(await response.text()).toContain("this address exceeded the ip limit");
  expect(Number(response.headers.get("retry-after"))).toBeGreaterThan(900);
});

test("opening a live query over HTTP counts as a call", async () => {
  const { entityUrl, connectWithToken } = await startLimitedCluster({ user: SINGLE_CALL_RATE });
  const openLiveQuery = (token: string, caller: string) =>
    fetch(`${entityUrl}/count/watch`, {
      headers: { authorization: `Bearer ${token}`, "shardling-caller": caller },
    });
  const getLiveQueryStatus = async (token: string, caller: string) => {
    const response = await openLiveQuery(token, caller);
    await response.body!.cancel();
    return response.status;
  };
  expect(await getLiveQueryStatus(SERVICE_TOKEN, "bob")).toBe(200);
  const callAsService = await connectWithToken(SERVICE_TOKEN);
  expect(await callAsService("bob")).toBe("rate_limited");
  expect(await getLiveQueryStatus(ANN_TOKEN, "x")).toBe(200);
  expect(await getLiveQueryStatus(ANN_TOKEN, "y")).toBe(429);

  const response = await openLiveQuery(SERVICE_TOKEN, "bob");
  expect(Number(response.headers.get("retry-after"))).toBeGreaterThan(900);
  expect(await response.json()).toMatchObject({
    error: { code: "rate_limited", retryAfterMs: expect.any(Number) },
  });
});
