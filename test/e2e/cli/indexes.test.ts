import { expect, test, vi } from "vitest";
import { defineMember } from "../../fixtures/member.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { runCli } from "../../support/cli.ts";

test("indexes and listings are reachable by HTTP and the CLI", async () => {
  const member = defineMember();
  const cluster = await startCluster({ entities: [member] });
  const { address, httpAddress } = await cluster.addRouter({ http: "127.0.0.1:0" });
  const sendRequest = async (path: string, init?: RequestInit) => {
    const response = await fetch(`http://${httpAddress}/v1/${path}`, init);
    return { status: response.status, body: (await response.json()) as any };
  };
  const postJson = (path: string, input: object) =>
    sendRequest(`entities/${path}`, {
      method: "POST",
      body: JSON.stringify(input),
      headers: { "content-type": "application/json" },
    });
  await postJson("member/a/update", { team: 7, rank: 1, email: "a&b@example.com", note: "first" });
  await postJson("member/b/update", { team: 7, rank: 2 });
  const expected = { items: [{ id: "a", value: "first" }, { id: "b" }] };
  await vi.waitFor(
    async () => expect((await sendRequest("indexes/member/byTeam?key=7")).body).toEqual(expected),
    { timeout: 30_000 },
  );

  const { body: page } = await sendRequest("indexes/member/byTeam?key=7&reverse=true&limit=1");
  expect(page.items).toEqual([{ id: "b" }]);
  expect((await sendRequest("indexes/member/byEmail?key=a%26b%40example.com")).body.items).toEqual([
    expected.items[0],
  ]);
  expect((await sendRequest("entities/member")).body).toEqual({ items: [{ id: "a" }, { id: "b" }] });
  // A unary gRPC caller does not know the partition either.
  expect((await postJson("shardling.index/member%2FbyTeam/queryIndex", { key: 7 })).body).toEqual(expected);
  expect((await postJson("member/b/update", { email: "a&b@example.com" })).body.error).toMatchObject({
    code: "rejected",
    cause: { name: "DuplicateKeyError", index: "byEmail" },
  });
  for (const path of [
    "indexes/member/byTeam",
    "indexes/member/byTeam?key=7&cursor=x",
    "entities/member?limit=many",
  ])
    expect(await sendRequest(path)).toMatchObject({
      status: 400,
      body: { error: { code: "invalid_input" } },
    });

  const [query, list] = await Promise.all([
    runCli([
      "query-index",
      "member",
      "byTeam",
      "7",
      "--reverse",
      "--cursor",
      page.cursor,
      "--router",
      address,
    ]),
    runCli(["indexes", "--router", address]),
  ]);
  expect(JSON.parse(query.stdout)).toEqual({ items: [expected.items[0]] });
  expect(list.stdout).toMatch(/member +byTeam +ready/);
});
