import { describe, expect, test } from "vitest";
import { getMemberKey, listMembers } from "../../../../cluster/membership/member-records.ts";
import { defineEntity } from "../../../../entity/index.ts";
import type { Store } from "../../../../store/store.ts";
import { startCluster } from "../../../harness/in-process-cluster.ts";
import { runConcurrently } from "../../../support/sequence.ts";
import { runNodeJs } from "../../../support/subprocess.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { startFaultyCluster } from "./faulty-cluster.ts";

const UNHANDLED_PATTERN = /unhandled/;

/** An evicted node aborts its running handlers, and then rejoins. */
function evictNode(store: Store) {
  return waitUntil(async () => {
    const { incarnation, revision } = (await listMembers(store)).find(({ role }) => role === "node")!;
    return (await store.remove(getMemberKey(incarnation), revision)).outcome === "accepted";
  });
}

describe.concurrent("an uncaught error", () => {
  test("is logged with its entity, and ends the process only if no handler caused it", async (context) => {
    const { expect } = context;
    const { cluster, getEntity, startHostProgram } = await startFaultyCluster(context);
    const host = await startHostProgram();
    const errorsByMethod = {
      leakRejection: "from a promise",
      leakRejectionLater: "from a later promise",
      throwFromTimer: "from a timer",
      throwFromMicrotask: "from a microtask",
      throwOnAbort: "from an abort listener",
    };
    for (const [method, error] of Object.entries(errorsByMethod)) {
      const call = getEntity(method)[method]();
      if (method === "throwOnAbort") {
        await host.waitForLogRecord(/awaiting the abort/);
        await evictNode(cluster.store);
      }
      await call;
      expect(await host.waitForLogRecord(/threw|unhandled/, { method })).toMatchObject({
        type: "faulty",
        id: method,
        error,
        stack: expect.stringContaining("faulty-entities.js"),
      });
      expect(await getEntity(method).increment()).toBe(1);
    }
    await getEntity("alice").leakFailingCall();
    expect(await host.waitForLogRecord(UNHANDLED_PATTERN, { method: "leakFailingCall" })).toMatchObject({
      id: "alice",
    });

    await runConcurrently(1000, (index) => getEntity(`id-${index}`).leakRejection());
    expect(await getEntity("bob").increment()).toBe(1);

    host.sendSignal("SIGHUP");
    expect(await host.waitForExit()).toBe(1);
    expect(host.log).toContain("Error: from the host program");
    expect(host.findLogRecords(UNHANDLED_PATTERN).length).toBeLessThanOrEqual(40);
  });

  test("is attributed through an async context that does not retain the call's input", async (context) => {
    const { getEntity, startHostProgram } = await startFaultyCluster(context);
    const host = await startHostProgram();
    const measureHeap = async (index: number) => {
      host.sendSignal("SIGINT");
      return (await host.waitForLogRecord(/heap size/, { index })).heapBytes as number;
    };
    const input = "x".repeat(400_000);
    const callCount = 40;
    await getEntity("alice").leakTimer(input);
    const initialHeapBytes = await measureHeap(0);
    for (let index = 0; index < callCount; index++) await getEntity("alice").leakTimer(input);
    context.expect((await measureHeap(1)) - initialHeapBytes).toBeLessThan((callCount * input.length) / 2);
  });
});

test("a client call that is not awaited rejects in the async context of its caller", async () => {
  const script = `
    import { AsyncLocalStorage } from "node:async_hooks";
    import { connect } from "shardling/client";
    const client = await connect({ routers: [process.argv[1]] });
    const callerName = new AsyncLocalStorage();
    process.on("unhandledRejection", ({ code }) => console.log(callerName.getStore(), code));
    const entity = client.entity("target", "a");
    await entity.ping();
    callerName.run("first", () => void entity.missing());
    callerName.run("second", () => void entity.hang(undefined, { timeoutMs: 100 }));
    await client.close();`;
  const queries = { ping: () => 1, hang: () => new Promise(() => {}) };
  const { routers } = await startCluster({
    entities: [defineEntity({ name: "target", initial: () => ({}), queries })],
  });
  const { code, stdout } = await runNodeJs(["--input-type=module", "--eval", script, routers[0].address]);
  expect(code).toBe(0);
  expect(stdout.trim().split("\n").sort()).toEqual(["first unknown_method", "second timeout"]);
});
