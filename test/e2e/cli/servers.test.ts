import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../../client/index.ts";
import { listMembers } from "../../../cluster/membership/member-records.ts";
import { dialAdmin } from "../../../transport/grpc/client.ts";
import { counter } from "../../fixtures/counter.ts";
import { expectOneLineError, startCliServer, runCli } from "../../support/cli.ts";
import { startCluster, startTcpProxy } from "../../harness/in-process-cluster.ts";
import { reservePorts } from "../../support/reserve-ports.ts";
import { createTempDirectory, REPOSITORY_ROOT } from "../../support/subprocess.ts";
import { runConcurrently, createSequence } from "../../support/sequence.ts";
import { waitUntil } from "../../support/wait-until.ts";

const MODULE_PATH = join(REPOSITORY_ROOT, "test/fixtures/module.ts");
const createEmptyStoreEnvironment = () => ({
  SHARDLING_STORE: `file:${createTempDirectory()}`,
  SHARDLING_LISTEN: "127.0.0.1:0",
});
/** Long enough that no node is evicted on a loaded machine. */
const LONG_LEASE = { SHARDLING_LEASE_MS: "10000" };

async function connectClient(...routers: string[]) {
  const client = await connect({ routers });
  onTestFinished(() => client.close());
  return client;
}

test("dev runs 1 router and 3 nodes, exits 0 on SIGTERM or SIGINT, and keeps its state", async () => {
  const env = createEmptyStoreEnvironment();
  for (const [index, signal] of (["SIGTERM", "SIGINT"] as const).entries()) {
    const dev = await startCliServer(["dev", MODULE_PATH], env);
    expect(await (await connectClient(dev.address)).entity(counter, "a").add()).toBe(index + 1);
    const admin = dialAdmin(dev.address);
    const { nodes, routers }: any = await admin
      .runOperation("status", {}, 20_000)
      .finally(() => admin.close());
    expect([nodes.length, routers.length]).toEqual([3, 1]);
    expect(await dev.stop(signal)).toBe(0);
  }
});

test("node and router take their flags from variables, and drain on SIGTERM without failing a call", async () => {
  const cluster = await startCluster({ entities: [counter] });
  const storeEnvironment = { SHARDLING_STORE: cluster.storeUrl };
  const [node, router] = await Promise.all([
    startCliServer(["node", MODULE_PATH], {
      ...storeEnvironment,
      SHARDLING_NAME: "from-env",
      SHARDLING_WEIGHT: "3",
      ...LONG_LEASE,
    }),
    startCliServer(["router", "--name", "from-flag"], {
      ...storeEnvironment,
      SHARDLING_NAME: "ignored",
      SHARDLING_LISTEN: "127.0.0.1:0",
    }),
  ]);
  await cluster.waitUntilStable();
  expect(node.address).toMatch(/^127\.0\.0\.1:/);
  expect(await cluster.getStatus()).toMatchObject({
    nodes: [{ name: "node-1" }, { name: "from-env", shards: 192 }],
    routers: [{ name: "from-flag" }, { name: "router-1" }],
  });

  const client = await connectClient(router.address, cluster.routers[0].address);
  let exitCodes: unknown;
  for (let round = 1; !exitCodes; round++) {
    expect(await runConcurrently(50, (id) => client.entity(counter, `${id}`).add())).toEqual(
      createSequence(50).map(() => round),
    );
    if (round === 1) void Promise.all([node.stop(), router.stop()]).then((codes) => (exitCodes = codes));
  }
  expect(exitCodes).toEqual([0, 0]);
  expect(await cluster.getStatus()).toMatchObject({
    nodes: [{ shards: 256 }],
    routers: [{ name: "router-1" }],
  });
});

test("2 simultaneous signals, as from Ctrl-C under npx, start a drain, and a later signal exits immediately", async () => {
  const cluster = await startCluster({ entities: [counter] });
  const node = await startCliServer(
    ["node", MODULE_PATH, "--store", cluster.storeUrl, "--name", "leaving"],
    LONG_LEASE,
  );
  await cluster.waitUntilStable();
  // The coordinator cannot hand off the shards, so the drain does not finish.
  cluster.storeSpy.blockOperations("put", "cluster/table");
  const signalTimeMs = performance.now();
  // A suspended process receives both signals together, whatever the delay between them.
  node.child.kill("SIGSTOP");
  const exitCode = node.stop("SIGINT");
  node.child.kill("SIGTERM");
  node.child.kill("SIGCONT");
  await waitUntil(async () =>
    (await listMembers(cluster.store)).some((member) => "state" in member && member.state === "draining"),
  );
  await waitUntil(() => !node.child.kill("SIGINT"));
  expect(await exitCode).toBe(1);
  expect(performance.now() - signalTimeMs).toBeGreaterThanOrEqual(500);
});

test("a node prints its listen address, and status lists its advertised address", async () => {
  const cluster = await startCluster({ entities: [counter], nodeCount: 0 });
  const listenAddress = `127.0.0.1:${(await reservePorts(1))[0]}`;
  const startNode = (...flags: string[]) =>
    startCliServer(["node", MODULE_PATH, "--store", cluster.storeUrl, ...flags], LONG_LEASE);
  const proxy = await startTcpProxy(listenAddress);
  expect((await startNode("--listen", listenAddress, "--advertise", proxy.address)).address).toBe(
    listenAddress,
  );
  const { address } = await startNode("--advertise", "localhost");
  expect(address).toMatch(/^127\.0\.0\.1:[1-9]/);
  expect((await cluster.getStatus()).nodes).toMatchObject([
    { address: proxy.address },
    { address: address.replace("127.0.0.1", "localhost") },
  ]);
});

test.for([
  ["named.cts", 'export const counter = defineEntity({ name: "counter", ...spec });'],
  ["assigned.cts", 'export = defineEntity({ name: "counter", ...spec });'],
  ["default.cts", 'export default [defineEntity({ name: "counter", ...spec })];'],
])("dev hosts the CommonJS TypeScript module %s", async ([name, exportStatement]) => {
  const directory = createTempDirectory({
    [name]: `import { defineEntity, ShardlingError } from "shardling";
      const checkErrorClass = (ctx: any) => ctx.call({ name: "none", methods: new Map() }, "a").get().catch((error: unknown) =>
        [error instanceof ShardlingError, new Error() instanceof ShardlingError]);
      const spec = { initial: (): number => 0, commands: { add: (ctx: any) => ++ctx.state }, queries: { checkErrorClass } };
      ${exportStatement}`,
  });
  mkdirSync(join(directory, "node_modules"));
  symlinkSync(REPOSITORY_ROOT, join(directory, "node_modules/shardling"));
  const { address } = await startCliServer(["dev", join(directory, name)], createEmptyStoreEnvironment());
  const entity = (await connectClient(address)).entity<any>("counter", "a");
  expect(await entity.add()).toBe(1);
  expect(await entity.checkErrorClass()).toEqual([true, false]);
});

test("a router listens on loopback by default", async () => {
  expect((await runCli(["router", "--help"])).stdout).toMatch(/--listen[^]*?default:\s+"127\.0\.0\.1:7400"/);
});

test.for([["router"], ["node", MODULE_PATH], ["dev", MODULE_PATH]])(
  "%s prints a one-line error if its port is in use",
  async (command) => {
    const [{ address }] = (await startCluster({ entities: [counter], nodeCount: 0 })).routers;
    const result = await runCli([...command, "--listen", address], createEmptyStoreEnvironment());
    expectOneLineError(result, address);
    expect(result.stderr).toMatch(/in use/);
  },
);

test.for<[string, string[]]>([
  ["a store URL is file:DIR", ["router", "--store", "nonsense"]],
  ["cannot open store", ["node", MODULE_PATH, "--store", `file:${MODULE_PATH}/below-a-file`]],
  ['"7400" is not an address', ["router", "--listen", "7400"]],
  ["must be 1 to 253 letters, digits", ["router", "--name", "a\nb"]],
  ["needs one other than 0", ["node", MODULE_PATH, "--advertise", "127.0.0.1:7401"]],
  ["there is no module at missing.ts", ["node", "missing.ts"]],
])("prints a one-line error and exits with 1: %s", async ([message, args]) => {
  expectOneLineError(await runCli(args, createEmptyStoreEnvironment()), message);
});

test.for([
  ["there are no entities to host", "node", "empty.mjs", "export const one = 1;"],
  ["there are no entities to host", "dev", "empty.ts", "export const one: number = 1;"],
  ["broken.ts:1", "node", "broken.ts", "export const = ;"],
  ["throws.mjs: no database", "dev", "throws.mjs", 'throw new Error("no\\ndatabase");'],
])("an invalid module is a one-line error: %s (%s %s)", async ([message, command, name, text]) => {
  expectOneLineError(
    await runCli([command, join(createTempDirectory({ [name]: text }), name)], createEmptyStoreEnvironment()),
    message,
  );
});
