import { expect, test } from "vitest";
import { compositeIdEntity, EDGE_CASE_IDS, stringIdEntity } from "../fixtures/edge-case-ids.ts";
import { startFastForwardCluster } from "../harness/simulated/start-cluster.ts";
import { MINUTE_MS } from "../support/durations.ts";

test("edge-case ids stay distinct in timers, calls, sends, events, live queries and dead letters", async () => {
  const events: unknown[] = [];
  const cluster = await startFastForwardCluster({
    entities: [stringIdEntity, compositeIdEntity],
    onEvent: ({ entity, event }) => events.push([entity.id, event]),
  });
  const { client } = cluster;
  const ids = EDGE_CASE_IDS.map(({ id }) => id);
  await Promise.all(EDGE_CASE_IDS.map(({ type, id }) => client.entity(type, id).plan(id.a ?? id)));
  // The next owner can find them only through the pending-work index.
  await cluster.replaceNode();
  await cluster.advance(MINUTE_MS);
  expect(new Set(events)).toEqual(new Set(ids.map((id) => [id, id])));

  const watches = EDGE_CASE_IDS.map(({ type, id }) => client.watch(type, id, "notes"));
  const readNextValues = () => Promise.all(watches.map(async (watch) => (await watch.next()).value));
  expect(await readNextValues()).toEqual(ids.map((id) => [id]));
  await Promise.all(EDGE_CASE_IDS.map(({ type, id }, index) => client.entity(type, id).note(index)));
  expect(await readNextValues()).toEqual(ids.map((id, index) => [id, index]));

  const deadLetters = await cluster.listDeadLetters();
  expect(new Set(deadLetters.map(({ id }) => id))).toEqual(new Set(ids));
  for (const { type, id } of deadLetters)
    expect(await cluster.runAdminOperation("resolveDeadLetters", { type, id, action: "drop" })).toEqual({
      count: 1,
    });
  await cluster.advance(MINUTE_MS);
  expect(cluster.records.listPendingWorkIndex()).toEqual([]);
});
