import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../../client/index.ts";
import { listMembers } from "../../../cluster/membership/member-records.ts";
import { openStore } from "../../../store/open-store.ts";
import { dialAdmin } from "../../../transport/grpc/client.ts";
import { expectOneLineError, runCli, startCliServer } from "../../support/cli.ts";
import { sendHttpRequest } from "../../support/http-requests.ts";
import { reservePorts } from "../../support/reserve-ports.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";
import { createTempDirectory } from "../../support/subprocess.ts";
import { retryUntilSuccess } from "../../support/wait-until.ts";

const MODULE_PATH = join(import.meta.dirname, "workers-module.js");
const ENTITY_COUNT = 40;

const sendGet = (address: string | undefined, path: string) =>
  sendHttpRequest(address!, path, { method: "GET" });
const waitUntilReady = (address: string | undefined) =>
  retryUntilSuccess(async () => expect((await sendGet(address, "/readyz")).status).toBe(200));

test("workers serve behind 1 address, are restarted, and drain when their supervisor is stopped or killed", async () => {
  const env = {
    SHARDLING_STORE: `file:${createTempDirectory()}`,
    SHARDLING_LISTEN: "127.0.0.1:0",
    SHARDLING_HTTP: "127.0.0.1:0",
    SHARDLING_WORKERS: "2",
    // Long enough that no node is evicted on a loaded machine.
    SHARDLING_LEASE_MS: "20000",
  };
  const [node, router] = await Promise.all([
    startCliServer(["node", MODULE_PATH, "--name", "n", "--zone", "east"], env),
    startCliServer(["router", "--name", "r"], env),
  ]);
  const admin = dialAdmin(router.address);
  onTestFinished(() => admin.close());
  const status = await retryUntilSuccess(async () => {
    const result: any = await admin.runOperation("status", {}, 20_000);
    expect(result).toMatchObject({ health: { ready: true }, nodes: [{ shards: 128 }, { shards: 128 }] });
    return result;
  });
  expect(status.nodes.map(({ name, zone }) => `${name} ${zone}`).sort()).toEqual(["n-1 east", "n-2 east"]);
  expect(status.routers).toMatchObject(["r-1", "r-2"].map((name) => ({ name, address: router.address })));

  await using client = await connect({ routers: [router.address] });
  const expectIncrementsTo = async (count: number) =>
    expect(await runConcurrently(ENTITY_COUNT, (id) => client.entity<any>("counter", `${id}`).add())).toEqual(
      createSequence(ENTITY_COUNT).map(() => count),
    );
  await expectIncrementsTo(1);
  for (const [{ httpAddress }, role] of [
    [node, "node"],
    [router, "router"],
  ] as const) {
    await waitUntilReady(httpAddress);
    await retryUntilSuccess(async () => {
      // Each connection goes to the router's next worker.
      await using otherClient = await connect({ routers: [router.address] });
      await otherClient.entity<any>("counter", "1").getPid();
      const { body } = await sendGet(httpAddress, "/metrics");
      const pattern = new RegExp(`^shardling_${role}_calls_total.*outcome="ok",worker="\\d"} [1-9]`, "gm");
      const busyWorkers = new Set(body.match(pattern).map((line: string) => /worker="\d"/.exec(line)![0]));
      expect(busyWorkers.size).toBe(2);
    });
  }

  const workerPid = Number(await client.entity<any>("counter", "1").getPid());
  process.kill(workerPid, "SIGTERM");
  await retryUntilSuccess(async () =>
    expect((await sendGet(node.httpAddress, "/metrics")).body).toMatch(
      /^shardling_worker_restarts_total\S+ 1$/m,
    ),
  );
  await waitUntilReady(node.httpAddress);
  expect(node.log.join("\n")).toContain(`"pid":${workerPid},"status":0`);
  await expectIncrementsTo(2);

  // `stop` resolves when every process that shares the supervisor's output has exited.
  expect(await Promise.all([node.stop("SIGTERM"), router.stop("SIGKILL")])).toEqual([0, null]);
  const store = await openStore(env.SHARDLING_STORE);
  onTestFinished(() => store.close());
  expect(await listMembers(store)).toEqual([]);
}, 120_000);

test("a node's workers drain when their supervisor is killed", async () => {
  const storeUrl = `file:${createTempDirectory()}`;
  const node = await startCliServer(["node", MODULE_PATH, "--workers", "1", "--store", storeUrl]);
  await node.stop("SIGKILL");
  const store = await openStore(storeUrl);
  onTestFinished(() => store.close());
  expect(await listMembers(store)).toEqual([]);
});

test("a startup error of every worker is printed once", async () => {
  const [port] = await reservePorts(1);
  await using _listener = createServer().listen(port, "127.0.0.1");
  const flags = ["--listen", `127.0.0.1:${port}`, "--store", `file:${createTempDirectory()}`];
  expectOneLineError(await runCli(["router", "--workers", "2", ...flags]), "EADDRINUSE");
  expectOneLineError(
    await runCli(["router", "--workers", "1.5"]),
    'It must be a positive integer, or "auto"',
  );
});
