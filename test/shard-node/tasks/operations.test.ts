import { expect, test } from "vitest";
import { defineTask } from "../../../entity/index.ts";
import { defineInvoice } from "../../fixtures/invoice.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { createEmptyStore, createStores, exportToText, importFromText } from "../../support/backups.ts";
import { sendHttpRequest } from "../../support/http-requests.ts";
import { waitUntil } from "../../support/wait-until.ts";
import { openTestStore } from "../../store/test-store.ts";
import { startInvoiceCluster } from "./start-invoice-cluster.ts";

const INVOICE = { type: "invoice", id: "a" };

test("a stuck task shows in status, the log, inspect and pending, and an operator can skip and replay it", async () => {
  const { cluster, provider, getInvoice, getState } = await startInvoiceCluster();
  provider.isDown = true;
  await cluster.runUntil(getInvoice().pay({ retryAfterMs: 100_000 }));
  await cluster.advance(65_000);
  const { idempotencyKey } = provider.attempts[0]!;
  const error = expect.stringContaining("the provider is down");
  expect((await cluster.runAdminOperation("status")).health.findings).toMatchObject([
    { kind: "stuck-tasks", type: "invoice", method: "charge", count: 1, cause: error },
  ]);
  expect(cluster.logEntries).toContainEqual(
    expect.objectContaining({ message: "a task failed; retrying", task: "charge", attempt: 1, error }),
  );
  expect((await cluster.runAdminOperation("inspect", INVOICE)).outbox).toMatchObject([
    { kind: "task", method: "charge", idempotencyKey, failures: 1, error },
  ]);
  expect((await cluster.runAdminOperation("listPendingWork")).rows).toMatchObject([
    { kind: "task", method: "charge", lastError: error },
  ]);

  await cluster.runAdminOperation("resolvePendingItem", { ...INVOICE, action: "skip", sequence: 1 });
  expect(await cluster.listDeadLetters()).toMatchObject([{ kind: "task", subject: idempotencyKey, error }]);
  provider.isDown = false;
  await cluster.runAdminOperation("resolveDeadLetters", { ...INVOICE, action: "replay" });
  await cluster.advance(100);
  expect((await getState()).receipts).toEqual([idempotencyKey]);
});

test("a final failure without onError is a dead letter", async () => {
  const { cluster, getInvoice } = await startInvoiceCluster();
  await cluster.runUntil(getInvoice().payWithoutOnError({ isDeclined: true }));
  await cluster.advance(100);
  expect(await cluster.listDeadLetters()).toMatchObject([
    {
      ...INVOICE,
      kind: "task",
      method: "charge",
      input: { isDeclined: true },
      error: expect.stringContaining("CardDeclined"),
    },
  ]);
});

test("a task that the code no longer has is reported, and runs once it is deployed again", async () => {
  const { cluster, invoice, getInvoice, getState } = await startInvoiceCluster();
  await cluster.runUntil(getInvoice().pay({ failureCount: 1, retryAfterMs: 3000 }));
  await cluster.replaceNode({ entities: [invoice] });
  await cluster.advance(6000);
  expect((await cluster.runAdminOperation("status")).health.findings).toMatchObject([
    { kind: "missing-method", method: "charge", cause: expect.stringContaining("no such task") },
  ]);
  await cluster.replaceNode();
  await cluster.advance(1000);
  expect((await getState()).receipts).toHaveLength(1);
});

test.for([1, 2])("stopping 1 of %i nodes does not abort or repeat a 15 s attempt", async (nodeCount) => {
  const { cluster, provider, getInvoice, getState } = await startInvoiceCluster();
  await cluster.runUntil(getInvoice().pay({ durationMs: 15_000 }));
  if (nodeCount === 2) await cluster.addNode();
  const stopped = cluster.listServers("node")[0]!.stop();
  await cluster.advance(1000);
  expect((await cluster.runUntil(getInvoice().getState(undefined, { timeoutMs: 100 }))).receipts).toEqual([]);
  await cluster.runUntil(stopped);
  if (nodeCount === 1) await cluster.addNode();
  await cluster.advance(2000);
  expect((await getState()).receipts).toHaveLength(1);
  expect(provider.attempts.map(({ signal }) => signal.aborted)).toEqual([false]);
});

test("an attempt that outlasts drainTimeoutMs is aborted, and repeated without counting as a failure", async () => {
  const { cluster, provider, getInvoice } = await startInvoiceCluster({}, { drainTimeoutMs: 2000 });
  await cluster.runUntil(getInvoice().pay({ durationMs: 50_000 }));
  await cluster.replaceNode();
  await cluster.advance(2000);
  expect(provider.attempts.map(({ signal, attempt }) => [signal.aborted, attempt])).toEqual([
    [true, 1],
    [false, 1],
  ]);
});

test("a task that kills its node is quarantined on its entity, and other tasks still run", async () => {
  const { invoice } = defineInvoice();
  const cluster = await startFixedLatencyCluster({ nodeCount: 0, hasPoisonGuard: true });
  let deathCount = 0;
  const defineCharge = (name: string) =>
    defineTask({
      name: "charge",
      async run({ entity }) {
        if (entity.id !== "poison") return "receipt";
        deathCount++;
        cluster.killServer(cluster.servers.get(name)!);
        cluster.runtime.setTimeout(500, () => startNode(name));
        return new Promise(() => {});
      },
    });
  const startNode = (name: string) => cluster.startNode({ name, entities: [invoice, defineCharge(name)] });
  for (const name of ["a", "b", "c"]) await cluster.runUntil(startNode(name).started);
  await cluster.advance(5000);
  await cluster.runUntil(cluster.client.entity(invoice, "poison").pay({}, { timeoutMs: 60_000 }));
  await cluster.advance(20_000);
  expect((await cluster.runAdminOperation("listQuarantine")).bans).toMatchObject([
    { id: "poison", method: "task:charge" },
  ]);
  await cluster.runUntil(cluster.client.entity(invoice, "other").pay({}));
  await cluster.advance(1000);
  expect((await cluster.runUntil(cluster.client.entity(invoice, "other").getState())).receipts).toEqual([
    "receipt",
  ]);
  expect(deathCount).toBe(3);
});

test("an unfinished task shows in metrics, and keeps its key through an export and an import", async () => {
  const { provider, invoice, entities } = defineInvoice({
    retry: { maxAttempts: Infinity, maxDelayMs: 100 },
  });
  provider.isDown = true;
  const source = await startCluster({ entities, nodeOptions: { http: "127.0.0.1:0" } });
  await source.client.entity(invoice, "a").pay({});
  const readMetrics = async (): Promise<string> =>
    (await sendHttpRequest(source.nodes[0].httpAddress!, "/metrics", { method: "GET" })).body;
  await waitUntil(async () =>
    /node_task_attempts_total{task="charge",outcome="retried"} [1-9]/.test(await readMetrics()),
  );
  expect(await readMetrics()).toContain('shardling_node_pending_work{kind="task"} 1');
  const backup = await exportToText(createStores(await openTestStore(source.storeUrl)));
  await source.nodes[0].stop();

  const target = await createEmptyStore();
  await importFromText(target.stores, backup);
  provider.isDown = false;
  const { client } = await startCluster({ entities, storeUrl: target.url });
  const getReceipts = async () => (await client.entity(invoice, "a").getState()).receipts;
  await waitUntil(async () => (await getReceipts()).length > 0);
  expect(await getReceipts()).toEqual([provider.attempts[0]!.idempotencyKey]);
});
