/**
 * By default each kind of fault has 1 origin, and `blockTimeoutMs` is short. With FULL_SIZE=1, each kind comes from both a
 * call and a timer, the nodes have default settings, and the results are printed.
 */
import { join } from "node:path";
import { describe, type TestContext, test } from "vitest";
import { CLI } from "../../../../examples/local-cluster.ts";
import { captureRejection } from "../../../support/outcomes.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { startFaultyCluster } from "./faulty-cluster.ts";

const IS_FULL_SIZE = process.env.FULL_SIZE === "1";
const NODE_OVERRIDES = {
  program: ["--max-old-space-size=128", CLI, "node", join(import.meta.dirname, "poison-entities.js")],
  flags: IS_FULL_SIZE ? [] : ["--block-timeout-ms", "2000"],
};
const ALL_KINDS = [
  "loop",
  "allocatingLoop",
  "heapExhaustion",
  "asyncHeapExhaustion",
  "nativeCall",
  "exit",
  "abort",
  "kill",
  "nativeCrash",
];
const KINDS_BY_ORIGIN = {
  call: IS_FULL_SIZE ? ALL_KINDS : ["loop", "nativeCall", "exit", "kill"],
  timer: IS_FULL_SIZE ? ALL_KINDS : ["heapExhaustion", "allocatingLoop", "abort"],
  event: ["(onEvent)"],
};
const OTHER_IDS = Array.from({ length: 30 }, (_, index) => `other-${index}`);

type Origin = keyof typeof KINDS_BY_ORIGIN;

async function startSupervisedNodes(context: TestContext) {
  const { cluster, processes, listQuarantine, logLines } = await startFaultyCluster(context);
  const nodes = await Promise.all(
    ["node-1", "node-2", "node-3"].map((name) => processes.startNode({ ...NODE_OVERRIDES, name })),
  );
  let isSupervising = true;
  const supervisors = nodes.map(async (node) => {
    for (await node.waitForExit(); isSupervising; await node.waitForExit()) {
      await node.start();
      if (!isSupervising) await node.kill();
    }
  });
  context.onTestFinished(async () => {
    isSupervising = false;
    await processes.killServers();
    await Promise.all(supervisors);
  });
  context.onTestFailed(() => console.error(logLines.filter((line) => line.startsWith("{")).join("\n")));
  const getAccount = (id: string) => cluster.client.entity<any>("account", id);
  return { nodes, processes, listQuarantine, logLines, getAccount };
}

async function poisonSupervisedNodes(context: TestContext, origins: Origin[]): Promise<void> {
  const { expect } = context;
  const { nodes, processes, listQuarantine, logLines, getAccount } = await startSupervisedNodes(context);
  let expectedCount = 0;
  for (const [origin, method] of origins.flatMap((name) =>
    KINDS_BY_ORIGIN[name].map((kind) => [name, kind]),
  )) {
    await waitUntil(async () => nodes.every((node) => node.isRunning), 40_000);
    const id = `poisoned-${expectedCount}`;
    const startedAt = performance.now();
    const previousDeathCount = processes.unexpectedExits.length;
    if (origin === "timer") await getAccount(id).schedulePoison(method);
    else if (origin === "event") await getAccount(id).emitPoison();
    else {
      const error = await captureRejection(getAccount(id)[method]("poison"));
      expect(error).toMatchObject({ code: "quarantined", applied: "unknown" });
      expect(error.message).toContain(`${method} on account "${id}" is quarantined`);
    }
    const entry = await waitUntil(
      async () => (await listQuarantine()).find((other) => other.id === id),
      40_000,
    );
    expect(entry).toMatchObject({ type: "account", method, scope: "entity" });
    await waitUntil(() =>
      logLines.some((line) => line.includes(`"id":"${id}"`) && /is quarantined on its entity/.test(line)),
    );

    const harmlessMethod = origin === "event" ? "exit" : method;
    const counts = await Promise.all(OTHER_IDS.map((otherId) => getAccount(otherId)[harmlessMethod]()));
    expect(new Set(counts)).toEqual(new Set([++expectedCount]));
    expect(await getAccount(id)[harmlessMethod === "loop" ? "exit" : "loop"]()).toBe(1);
    const deathCount = processes.unexpectedExits.length - previousDeathCount;
    const elapsedMs = Math.round(performance.now() - startedAt);
    if (IS_FULL_SIZE)
      console.log(JSON.stringify({ origin, method, cause: entry.cause, deathCount, elapsedMs }));
    expect(deathCount).toBeLessThanOrEqual(method === "nativeCrash" ? 3 : 2);
  }
  expect(await listQuarantine()).toHaveLength(expectedCount);
}

describe.concurrent("with 3 supervised nodes, a poisoned entity is named and the others are served", () => {
  const options = { timeout: IS_FULL_SIZE ? 400_000 : 120_000 };
  test("if a call takes its node down", options, (context) => poisonSupervisedNodes(context, ["call"]));
  test("if pending work takes its node down", options, (context) =>
    poisonSupervisedNodes(context, ["timer", "event"]),
  );
});

test.runIf(IS_FULL_SIZE)(
  "while calls to 1 entity leak memory, every call to the others succeeds",
  { timeout: 400_000 },
  async (context) => {
    const { processes, getAccount } = await startSupervisedNodes(context);
    const isLeaking = () => processes.unexpectedExits.length < 6;
    const leakMemory = async () => {
      while (isLeaking()) await getAccount("leaking").leak();
    };
    let maxRoundMs = 0;
    const callOthers = async () => {
      for (let round = 1; isLeaking(); round++) {
        const startedAt = performance.now();
        const counts = await Promise.all(OTHER_IDS.map((id) => getAccount(id).exit()));
        context.expect(new Set(counts)).toEqual(new Set([round]));
        maxRoundMs = Math.max(maxRoundMs, performance.now() - startedAt);
      }
    };
    const startedAt = performance.now();
    await Promise.all([leakMemory(), callOthers()]);
    console.log(JSON.stringify({ method: "leak", elapsedMs: performance.now() - startedAt, maxRoundMs }));
  },
);
