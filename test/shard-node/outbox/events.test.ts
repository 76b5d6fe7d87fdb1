import { expect, test } from "vitest";
import type { DomainEvent } from "../../../entity/index.ts";
import { reporter } from "../../fixtures/reporter.ts";
import { START_MS, startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { MINUTE_MS } from "../../support/durations.ts";
import { captureRejection } from "../../support/outcomes.ts";

async function setUpCluster(handleEvent: (event: DomainEvent) => unknown = () => {}) {
  const events: DomainEvent[] = [];
  const onEvent = (event: DomainEvent) => (events.push(event), handleEvent(event));
  const cluster = await startFastForwardCluster({ entities: [reporter], onEvent });
  return { cluster, events, entity: cluster.client.entity(reporter, "a") };
}

test("a sink receives each event in order, after it is committed", async () => {
  const wasCommitted: boolean[] = [];
  const { cluster, events, entity } = await setUpCluster(({ sequence }) =>
    wasCommitted.push(cluster.records.readEntity("reporter", "a").lastSequence >= sequence),
  );
  await Promise.all([
    entity.report([1, new Set([2n])]),
    captureRejection(entity.report([3, "retracted"])),
    entity.resign(),
  ]);
  await cluster.advance(MINUTE_MS);
  expect(events.map(({ event }) => event)).toEqual([1, new Set([2n]), "resigned"]);
  expect(events[0]).toMatchObject({ entity: { type: "reporter", id: "a" }, sequence: 1, at: START_MS });
  expect(new Set(events.map(({ id }) => id)).size).toBe(3);
  expect([wasCommitted, cluster.records.listPendingWorkIndex()]).toEqual([[true, true, true], []]);
});

test.for([
  ["throws", () => Promise.reject(new Error("down"))],
  ["hangs", () => new Promise(() => {})],
] as const)(
  "a sink that %s receives the same event again, also from the next owner",
  async ([, failDelivery]) => {
    let isDown = true;
    const { cluster, events, entity } = await setUpCluster(
      ({ event }) => isDown && event === 2 && failDelivery(),
    );
    await entity.report([1, 2, 3]);
    await cluster.client.entity(reporter, "b").report(["other entity"]);
    await cluster.advance(2 * MINUTE_MS);
    expect(events.filter(({ event }) => event === 2).length).toBeGreaterThan(1);
    expect(new Set(events.map(({ event }) => event))).toEqual(new Set([1, 2, "other entity"]));

    await cluster.stopNode();
    isDown = false;
    await cluster.addNode();
    await cluster.runtime.settle();
    expect(events.slice(-2).map(({ event }) => event)).toEqual([2, 3]);
    expect(new Set(events.map(({ id }) => id)).size).toBe(4);
  },
);

test("ctx.emit rejects the command if there is no publisher or the event is not serializable", async () => {
  const clusterWithoutSink = await startFastForwardCluster({ entities: [reporter] });
  expect(await captureRejection(clusterWithoutSink.client.entity(reporter, "a").report([1]))).toMatchObject({
    code: "invalid_input",
    message: expect.stringContaining("has no event sink; export an onEvent function"),
  });
  const { cluster, entity } = await setUpCluster();
  const cyclicArray: unknown[] = [];
  cyclicArray.push(cyclicArray);
  expect((await captureRejection(entity.report([1, cyclicArray]))).message).toContain(
    "cannot contain a circular reference",
  );
  expect([
    clusterWithoutSink.records.readRawEntity("reporter", "a"),
    cluster.records.readRawEntity("reporter", "a"),
  ]).toEqual([undefined, undefined]);
});
