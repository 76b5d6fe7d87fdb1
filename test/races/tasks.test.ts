import { expect } from "vitest";
import { defineInvoice } from "../fixtures/invoice.ts";
import { completeRequest } from "../harness/simulated/simulated-store.ts";
import { type RaceScenario, testRace } from "./race-scenario.ts";

const RECORD_WRITE_BY_A = { host: "a", kind: "put", keyPrefix: "entity/invoice/" } as const;
const { provider, invoice, entities } = defineInvoice({ concurrency: 1, retry: { maxDelayMs: 1 } });

const getInvoice = ({ cluster }: RaceScenario) => cluster.client.entity(invoice, "x");
const listAttemptKeys = () => provider.attempts.map(({ idempotencyKey }) => idempotencyKey);

function testTaskRace(title: string, script: (scenario: RaceScenario) => Promise<void>): void {
  const runScript = (scenario: RaceScenario) => {
    provider.attempts.length = 0;
    return script(scenario);
  };
  testRace(title, runScript, { otherEntities: entities });
}

testTaskRace("a node crashes before the write that enqueues a task commits", async (scenario) => {
  await getInvoice(scenario).pay({ durationMs: 300 });
  const write = scenario.store.captureNextRequest(RECORD_WRITE_BY_A);
  const call = getInvoice(scenario).pay({});
  await write;
  await scenario.sleep(500);
  scenario.crashNode("a");
  await call;
  await scenario.sleep(1000);
  expect(new Set(listAttemptKeys())).toEqual(new Set((await getInvoice(scenario).getState()).receipts));
});

testTaskRace("a shard moves while a task runs", async (scenario) => {
  await getInvoice(scenario).pay({ durationMs: 3000 });
  await scenario.moveShard("b");
  await scenario.sleep(3200);
  expect(provider.attempts).toHaveLength(1);
  expect((await getInvoice(scenario).getState()).receipts).toEqual(listAttemptKeys());
});

testTaskRace("a node drains while a task runs", async (scenario) => {
  await getInvoice(scenario).pay({ durationMs: 3000 });
  await scenario.getNode("a").stop();
  await scenario.sleep(100);
  expect((await getInvoice(scenario).getState()).receipts).toEqual(listAttemptKeys());
  expect(provider.attempts).toHaveLength(1);
});

testTaskRace("a node crashes while it runs the task of an entity that has moved", async (scenario) => {
  await getInvoice(scenario).pay({ durationMs: 2000 });
  await scenario.moveShard("b");
  scenario.crashNode("a");
  await scenario.sleep(6000);
  const [key] = listAttemptKeys();
  expect(listAttemptKeys()).toEqual([key, key]);
  expect((await getInvoice(scenario).getState()).receipts).toEqual([key]);
});

testTaskRace("a task gets a slot on a node that has been evicted", async (scenario) => {
  await getInvoice(scenario).pay({ durationMs: 4000 });
  await scenario.cluster.client.entity(invoice, "y").pay({});
  await scenario.evictNodeA();
  await scenario.sleep(8000);
  expect(provider.attempts.filter(({ entity }) => entity.id === "y")).toHaveLength(1);
});

testTaskRace("a task is due while the write that removes it is in flight", async (scenario) => {
  await getInvoice(scenario).pay({ durationMs: 100 });
  await getInvoice(scenario).pay({});
  const write = await scenario.store.captureNextRequest(RECORD_WRITE_BY_A);
  await scenario.sleep(200);
  completeRequest(write);
  await scenario.sleep(500);
  expect(provider.attempts).toHaveLength(2);
  expect((await getInvoice(scenario).getState()).receipts).toEqual(listAttemptKeys());
});
