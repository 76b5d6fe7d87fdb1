import { expect, test } from "vitest";
import { counter } from "../../fixtures/counter.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { stores } from "../../support/stores.ts";
import { waitUntil } from "../../support/wait-until.ts";

test("load reports, the history and entity pagination work on NATS", async ({ skip }) => {
  const store = await stores.find(({ name }) => name === "NATS").url(skip);
  const cluster = await startCluster({ entities: [counter], nodeCount: 2, storeUrl: store });
  await Promise.all(["a.*", "a.*", ">", "c"].map((id) => cluster.client.entity(counter, id).add()));
  await waitUntil(async () =>
    (await cluster.runAdminOperation("hotspots")).entities.some(({ id }) => id === "a.*"),
  );
  await cluster.runAdminOperation("drain", { node: "node-2" });
  expect((await cluster.runAdminOperation("history")).entries.at(-1).causes).toEqual([
    { kind: "operator", command: "drain node-2" },
  ]);
  const firstPage = await cluster.runAdminOperation("entities", { type: "counter", limit: 2 });
  const secondPage = await cluster.runAdminOperation("entities", {
    type: "counter",
    cursor: firstPage.cursor,
  });
  expect(new Set([...firstPage.entities, ...secondPage.entities].map(({ id }) => id))).toEqual(
    new Set(["a.*", ">", "c"]),
  );
});
