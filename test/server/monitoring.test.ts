import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { counter } from "../fixtures/counter.ts";
import { startCluster } from "../harness/in-process-cluster.ts";
import { sendHttpRequest } from "../support/http-requests.ts";
import { waitUntil } from "../support/wait-until.ts";

const http = "127.0.0.1:0";
const sendGet = (address: string | undefined, path: string) =>
  sendHttpRequest(address!, path, { method: "GET" });
const readShardlingMetrics = async (address: string | undefined): Promise<string[]> =>
  (await sendGet(address, "/metrics")).body
    .split("\n")
    .filter((line: string) => line.startsWith("shardling_"));

test("metrics count calls, and neither entity ids nor unknown methods add series", async () => {
  const cluster = await startCluster({ entities: [counter], routerCount: 0, nodeOptions: { http } });
  const addresses = [cluster.nodes[0].httpAddress, (await cluster.addRouter({ http })).httpAddress];
  const client = await cluster.connect();
  const readSeriesNames = async () =>
    (await Promise.all(addresses.map(readShardlingMetrics)))
      .flat()
      .map((line) => line.split(" ")[0])
      .filter((name) => !/findings|cluster_up|desired_nodes/.test(name));
  await client.entity(counter, "first").add();
  const initialSeriesNames = await readSeriesNames();

  await Promise.all(Array.from({ length: 2000 }, (_, id) => client.entity(counter, `id-${id}`).add()));
  await Promise.allSettled(
    Array.from({ length: 50 }, (_, index) => client.entity(counter, "a")[`typo${index}`]()),
  );
  expect(await readSeriesNames()).toEqual(initialSeriesNames);
  expect(await readShardlingMetrics(addresses[0])).toEqual(
    expect.arrayContaining([
      'shardling_node_calls_total{type="counter",method="add",outcome="ok"} 2001',
      'shardling_node_call_seconds_bucket{type="counter",method="add",le="+Inf"} 2001',
      "shardling_node_entities 2001",
    ]),
  );
  expect(await readShardlingMetrics(addresses[1])).toEqual(
    expect.arrayContaining(['shardling_router_calls_total{outcome="refused"} 50', "shardling_nodes 1"]),
  );

  const exportedText = (await Promise.all(addresses.map((address) => sendGet(address, "/metrics"))))
    .map(({ body }) => body)
    .join("");
  // Only a supervisor exports the worker metrics: see test/e2e/cli/workers.test.ts.
  const alertMetricNames = readFileSync("deploy/alerts.yml", "utf8").match(
    /shardling_(?!worker_restarts_total)\w+/g,
  )!;
  for (const name of alertMetricNames)
    expect(exportedText).toContain(`# TYPE ${name.replace(/_bucket$/, "")} `);
});

test("a node is live but not ready while its lease is expired", async () => {
  const cluster = await startCluster({
    entities: [counter],
    routerCount: 0,
    nodeOptions: { http, leaseMs: 500 },
  });
  const getHttpStatus = async (path: string) => (await sendGet(cluster.nodes[0].httpAddress, path)).status;
  await waitUntil(async () => (await getHttpStatus("/readyz")) === 200);
  const blockedRenewals = cluster.storeSpy.blockOperations("put", "member/");
  await waitUntil(async () => (await getHttpStatus("/readyz")) === 503);
  expect(await getHttpStatus("/livez")).toBe(200);
  blockedRenewals.release();
  await waitUntil(async () => (await getHttpStatus("/readyz")) === 200);
});

test("a server fails to start if its HTTP address is in use or is not a loopback address", async () => {
  const cluster = await startCluster({ entities: [counter], routerCount: 0, nodeOptions: { http } });
  const addressInUse = cluster.nodes[0].httpAddress;
  await expect(cluster.addRouter({ http: addressInUse })).rejects.toThrow("EADDRINUSE");
  await expect(cluster.addNode({ http: addressInUse })).rejects.toThrow("EADDRINUSE");
  await expect(cluster.addRouter({ http: "0.0.0.0:0" })).rejects.toThrow("is not a loopback address");
});
