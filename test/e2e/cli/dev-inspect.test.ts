import { once } from "node:events";
import { symlinkSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../../client/index.ts";
import { CLI, type Server, spawnServer } from "../../../examples/local-cluster.ts";
import { openStore } from "../../../store/open-store.ts";
import { MEMBER_PREFIX } from "../../../store/records/keys.ts";
import { runCli } from "../../support/cli.ts";
import { DebuggerSession } from "../../support/debugger-session.ts";
import { createTempDirectory, REPOSITORY_ROOT } from "../../support/subprocess.ts";
import { waitUntil } from "../../support/wait-until.ts";

/** Exceeds the default `blockTimeoutMs`, after which the watchdog stops renewing leases. */
const PAUSE_MS = 9000;
const BREAKPOINT_LINE = 8;

const createModule = (factor: number) => `import { defineEntity } from "shardling";
  enum Factor { Value = ${factor} }
  export const counter = defineEntity({
    name: "counter",
    initial: () => 0,
    commands: {
      add(ctx, amount: number) {
        const scaled: number = amount * Factor.Value;
        return (ctx.state += scaled);
      },
      crash: () => JSON.parse("{"),
    },
  });`;

function createProject() {
  const directory = createTempDirectory({
    "package.json": '{ "type": "module" }',
    "app.ts": createModule(1),
    "node_modules/.keep": "",
  });
  symlinkSync(REPOSITORY_ROOT, join(directory, "node_modules/shardling"));
  const modulePath = join(directory, "app.ts");
  const storeUrl = `file:${directory}/store`;
  return { modulePath, storeUrl, args: ["dev", modulePath, "--store", storeUrl, "--listen", "127.0.0.1:0"] };
}

async function startDev(args: string[]) {
  const server = await spawnServer(args);
  onTestFinished(async () => {
    await server.stop("SIGKILL");
  });
  const client = await connect({ routers: [server.address], timeoutMs: 50_000 });
  onTestFinished(() => client.close());
  return { server, counter: client.entity<any>("counter", "a") };
}

/** Attaches to the inspector that was announced `index`-th, and sets the breakpoint. */
async function attachDebugger({ log }: Server, index: number) {
  const listUrls = () => log.flatMap((line) => /^Debugger listening on (.+)/.exec(line)?.[1] ?? []);
  await waitUntil(() => listUrls().length > index);
  const url = listUrls()[index]!;
  const session = await DebuggerSession.attach(url);
  await session.setBreakpoint("app.ts", BREAKPOINT_LINE);
  return { session, host: new URL(url).host };
}

test("dev hits a breakpoint in TypeScript, keeps its leases while paused, and does so again after a reload", async () => {
  const { modulePath, storeUrl, args } = createProject();
  const { server, counter } = await startDev([CLI, ...args, "--inspect-port", "0"]);
  await expect(counter.crash()).rejects.toMatchObject({ stack: expect.stringContaining("app.ts:11:") });
  const first = await attachDebugger(server, 0);
  const firstReply = counter.add(5);
  expect(await first.session.evaluateAtBreakpoint("scaled")).toBe(5);

  const store = await openStore(storeUrl);
  onTestFinished(() => store.close());
  const readNodeRevisions = async () => {
    const { entries } = await store.list(MEMBER_PREFIX, 10);
    return entries.filter(({ value }) => value.includes("node-")).map(({ revision }) => revision);
  };
  await sleep(PAUSE_MS);
  const revisions = await readNodeRevisions();
  expect(revisions).toHaveLength(3);
  await waitUntil(async () => (await readNodeRevisions()).every((revision) => !revisions.includes(revision)));
  await first.session.post("Debugger.resume");
  expect(await firstReply).toBe(5);

  writeFileSync(modulePath, createModule(10));
  await first.session.closed;
  const second = await attachDebugger(server, 1);
  expect(second.host).toBe(first.host);
  const secondReply = counter.add(5);
  expect(await second.session.evaluateAtBreakpoint("scaled")).toBe(50);
  await second.session.post("Debugger.resume");
  expect(await secondReply).toBe(55);
  expect(await server.stop()).toBe(0);
});

test("node --inspect passes its address to the nodes of dev", async () => {
  const { server, counter } = await startDev(["--inspect=127.0.0.1:0", CLI, ...createProject().args]);
  const { session } = await attachDebugger(server, 1);
  const reply = counter.add(5);
  expect(await session.evaluateAtBreakpoint("scaled")).toBe(5);
  await session.post("Debugger.resume");
  expect(await reply).toBe(5);
});

test("dev exits if the inspector's port is in use", async () => {
  await using listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address() as AddressInfo;
  expect(await runCli([...createProject().args, "--inspect-port", `${port}`])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`error: cannot open the inspector on 127.0.0.1:${port}`),
  });
});
