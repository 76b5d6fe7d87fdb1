import { join } from "node:path";
import { status } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { exchangeMethod } from "../../../proto/services.ts";
import { counter } from "../../fixtures/counter.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { createToken, TOKEN_BY_ROLE } from "../../support/auth-tokens.ts";
import { replaceFile } from "../../support/certificates.ts";
import { captureRejection } from "../../support/outcomes.ts";
import { openRpc, openSession } from "../../support/raw-grpc.ts";
import { createTempDirectory } from "../../support/subprocess.ts";
import { waitUntil } from "../../support/wait-until.ts";

test("tokens can be rotated without a failed call, and the streams of removed tokens are closed", async () => {
  const newTokenByRole = { client: createToken(), peer: createToken() };
  const demotedToken = createToken();
  const oldTokenList = `peer ${TOKEN_BY_ROLE.peer}; client ${TOKEN_BY_ROLE.client}; client,peer ${demotedToken}`;
  const newTokenList = `peer ${newTokenByRole.peer}; client ${newTokenByRole.client}`;
  const tokensFile = join(createTempDirectory({ tokens: `${oldTokenList}; ${newTokenList}` }), "tokens");
  let currentToken = TOKEN_BY_ROLE.client;
  const cluster = await startCluster({
    entities: [counter],
    security: { tokensFile },
    clientOptions: { token: () => currentToken },
  });
  const staleClient = await cluster.connect({ token: TOKEN_BY_ROLE.client, timeoutMs: 600_000 });
  const openExchange = (token: string) =>
    openRpc(openSession(cluster.nodes[0].address), exchangeMethod.path, token);
  const streams = [openExchange(TOKEN_BY_ROLE.peer), openExchange(demotedToken)];
  await waitUntil(() => streams.every(({ messages }) => messages.length > 0));
  const replaceTokens = (tokenList: string, expectedLogMessage: string) => {
    cluster.logs.length = 0;
    replaceFile(tokensFile, tokenList);
    return waitUntil(() => cluster.logs.filter((log) => log.message === expectedLogMessage).length === 2);
  };

  let callCount = 0;
  let isDone = false;
  const traffic = (async () => {
    while (!isDone) expect(await cluster.client.entity(counter, "a").add(1)).toBe(++callCount);
  })();
  await replaceTokens(`${newTokenByRole.client} invalid`, "reload failed; keeping the old tokens");
  expect(JSON.stringify(cluster.logs)).not.toContain(newTokenByRole.client);
  expect(await staleClient.entity(counter, "stale").add(1)).toBe(1);
  currentToken = newTokenByRole.client;
  await replaceTokens(`${newTokenList}; client ${demotedToken}`, "reloaded the tokens");

  expect(await Promise.all(streams.map((stream) => stream.status))).toEqual([
    status.UNAUTHENTICATED,
    status.UNAVAILABLE,
  ]);
  expect((await captureRejection(staleClient.entity(counter, "stale").add(1))).code).toBe("unauthenticated");
  expect(await cluster.client.entity(counter, "stale").count()).toBe(1);
  isDone = true;
  await traffic;
});
