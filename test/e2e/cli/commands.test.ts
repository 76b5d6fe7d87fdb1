import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { CLI } from "../../../examples/local-cluster.ts";
import * as entities from "../../fixtures/module.ts";
import { expectOneLineError, parseJsonOutput, runCli } from "../../support/cli.ts";
import { useSharedCluster, startTcpProxy } from "../../harness/in-process-cluster.ts";
import { runNodeJs } from "../../support/subprocess.ts";

const { box, counter, line } = entities;
const cluster = useSharedCluster({ entities, nodeCount: 2 });
const runCommand = (...args: string[]) => runCli(args, { SHARDLING_ROUTER: cluster.routers[0].address });

test("status lists nodes and routers, as JSON or as a table", async () => {
  const status = parseJsonOutput(await runCommand("status", "--json"));
  expect(status.nodes).toMatchObject(
    cluster.nodes.map(({ name, address }) => ({ name, address, state: "active", shards: 128 })),
  );
  expect(status.routers).toMatchObject([{ name: "router-1", address: cluster.routers[0].address }]);
  expect((await runCommand("status")).stdout).toMatch(/^node-2 +active +128 +50\.0%/m);
});

test("locate prints the node that writes the entity, which is the node of its root", async () => {
  const location = parseJsonOutput(await runCommand("locate", "line", '{"order":"o7","line":1}', "--json"));
  const { shard, node } = await cluster.locateEntity(counter, "o7");
  expect(location).toMatchObject({ shard, node });
  const writes = cluster.storeSpy.recordOperations("put", "entity/line/", { server: location.node });
  await cluster.client.entity(line, { order: "o7", line: 1 }).add();
  expect(writes.keys).toHaveLength(1);
});

test("call prints the reply, and takes a negative number and an idempotency key", async () => {
  expect(await cluster.client.entity(counter, "a").add(-5, { idempotencyKey: "k" })).toBe(-5);
  expect(
    parseJsonOutput(await runCommand("call", "counter", "a", "add", "-5", "--idempotency-key", "k")),
  ).toBe(-5);
});

test("call rejects an argument that decoding has changed or would change", async () => {
  // Node.js passes only UTF-8 to a child, so the shell creates the Latin-1 byte.
  const script = `"$0" "$1" call counter a add 1 --router "$2" --idempotency-key "$(printf 'M\\374ller')"`;
  await expect(
    promisify(execFile)("sh", ["-c", script, process.execPath, CLI, cluster.routers[0].address]),
  ).rejects.toMatchObject({ code: 1, stderr: expect.stringContaining("--idempotency-key is not UTF-8") });
  expectOneLineError(
    await runCommand("call", "box", "a", "put", '{"to":1234567890123456789}'),
    "send it as a string",
  );
});

test("call passes metadata, and cannot run an internal command", async () => {
  const callAdd = (metadata: string) =>
    runCommand("call", "counter", "m", "add", "1", "--idempotency-key", "k", "--metadata", metadata);
  await cluster.client.entity(counter, "m").add(1, { idempotencyKey: "k", metadata: { userId: "alice" } });
  // A key's stored reply is replayed only to the same metadata.
  expect(parseJsonOutput(await callAdd('{"userId":"alice"}'))).toBe(1);
  expectOneLineError(await runCommand("call", "shardling.lock", "job", "step", "{}"), "internal command");
});

test("call reads a large argument from standard input, including a BOM and CRLF", async () => {
  const args = [CLI, "call", "box", "piped", "put", "-", "--router", cluster.routers[0].address];
  const text = "é".repeat(200_000);
  parseJsonOutput(await runNodeJs(args, { input: `\ufeff${JSON.stringify({ text })}\r\n` }));
  expectOneLineError(await runNodeJs(args, { input: Buffer.from("\ufeff1", "utf16le") }), "not UTF-8");
  expectOneLineError(await runNodeJs(args, { input: "" }), "standard input is empty");
  expect(await cluster.client.entity(box, "piped").get()).toEqual({ text });
});

test("call prints values as JSON, and escapes control characters", async () => {
  const text = "\x1b[2J\u009b\u202e";
  await cluster.client.entity(box, "{a}").put({ text, cents: 5n });
  const result = await runCommand("call", "box", "{a}", "get");
  expect(parseJsonOutput(result)).toEqual({ text, cents: "5" });
  expect(result.stdout).toMatch(/^[ -~\n]+$/);
});

test.for<[string, string[]]>([
  ['no entity type "bax"', ["call", "bax", "a", "get"]],
  ['no entity type "bax"', ["locate", "bax", "a"]],
  ['box has no method "putt"', ["call", "box", "a", "putt"]],
  ["line has a composite id", ["call", "line", "a", "add"]],
  ["id is empty", ["locate", "box", ""]],
  ["argument is not JSON", ["call", "box", "a", "put", "{\n"]],
  ["threw: two\\u000alines", ["call", "box", "a", "fail", '{"message":"two\\nlines"}']],
  ["must be a number greater than 0", ["call", "box", "a", "get", "--timeout-ms", "soon"]],
  ['"nonsense" is not an address', ["status", "--router", "nonsense"]],
])("prints a one-line error and exits with 1: %s (%#)", async ([message, args]) => {
  expectOneLineError(await runCommand(...args), message);
});

test("an unreachable router is a one-line error, and a flag overrides its variable", async () => {
  const proxy = await startTcpProxy(cluster.routers[0].address);
  proxy.disconnect();
  const result = await runCommand("call", "counter", "a", "add", "--router", proxy.address);
  expectOneLineError(result, `no response from ${proxy.address}`);
  expectOneLineError(await runCommand("health", proxy.address), `no response from ${proxy.address}`);
});
