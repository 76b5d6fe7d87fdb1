import { once } from "node:events";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { counter } from "../../fixtures/counter.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { createToken, TOKEN_BY_ROLE, TOKEN_LIST } from "../../support/auth-tokens.ts";
import { replaceFile } from "../../support/certificates.ts";
import { openHttpRequest } from "../../support/http-requests.ts";
import { createTempDirectory } from "../../support/subprocess.ts";

const [queryStarted, replyAllowed] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
const slow = defineEntity({
  name: "slow",
  initial: () => null,
  queries: { get: () => (queryStarted.resolve(), replyAllowed.promise) },
});
const cluster = useSharedCluster({
  entities: [counter, slow],
  routerCount: 0,
  security: { tokens: TOKEN_LIST },
  reloadsCredentialsQuickly: true,
});
const http = "127.0.0.1:0";
const addresses: Record<string, string> = {};
beforeAll(async () => {
  addresses.router = (await cluster.addRouter({ http })).httpAddress!;
  addresses.node = (await cluster.addNode({ http })).httpAddress!;
});
const createAuthHeaders = (token?: string) => (token ? { authorization: `Bearer ${token}` } : {});
const TOKEN_BY_CASE = { ...TOKEN_BY_ROLE, none: undefined, unknown: createToken() };

test.for([
  ["router", "POST", "/v1/entities/counter/a/count", "client"],
  ["router", "GET", "/v1/entities/counter/a/count/watch", "client"],
  ["router", "POST", "/v1/admin/status", "admin"],
  ...["router", "node"].flatMap((server) => [
    [server, "GET", "/metrics", "admin"],
    [server, "GET", "/livez", "anyone"],
    [server, "GET", "/readyz", "anyone"],
  ]),
])("%s %s %s is allowed for %s", async ([server, method, path, allowedRole]) => {
  for (const [role, token] of Object.entries(TOKEN_BY_CASE)) {
    const response = await openHttpRequest(addresses[server], path, {
      method,
      headers: createAuthHeaders(token),
    });
    response.destroy();
    const deniedStatus = role in TOKEN_BY_ROLE ? 403 : 401;
    expect([role, response.statusCode]).toEqual([
      role,
      allowedRole === role || allowedRole === "anyone" ? 200 : deniedStatus,
    ]);
  }
});

async function startRevocableWatch(path: string) {
  const tokensFile = join(createTempDirectory({ tokens: TOKEN_LIST }), "tokens");
  const { httpAddress } = await cluster.addRouter({ http, tokens: undefined, tokensFile });
  return {
    pendingResponse: openHttpRequest(httpAddress!, `/v1/entities/${path}/watch`, {
      method: "GET",
      headers: createAuthHeaders(TOKEN_BY_ROLE.client),
    }),
    revokeToken: () => replaceFile(tokensFile, `peer ${TOKEN_BY_ROLE.peer}`),
  };
}

test("revoking a token ends its event stream", async () => {
  const { pendingResponse, revokeToken } = await startRevocableWatch("counter/a/count");
  const response = await pendingResponse;
  expect(response.statusCode).toBe(200);
  revokeToken();
  await once(response.resume(), "end");
});

test("a watch whose token is revoked before its first value gets status 401", async () => {
  onTestFinished(() => replyAllowed.resolve());
  const { pendingResponse, revokeToken } = await startRevocableWatch("slow/a/get");
  await queryStarted.promise;
  revokeToken();
  expect((await pendingResponse).resume().statusCode).toBe(401);
});
