import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { spawnServer } from "../../../examples/local-cluster.ts";
import { reservePorts } from "../../../test/support/reserve-ports.ts";
import { retryUntilSuccess } from "../../../test/support/wait-until.ts";
import type { WorkflowEngine } from "../../workflows/engine.ts";
import type { CounterFactory } from "../counter.ts";
import { createHttpClient } from "../http-client.ts";
import { spawnNativeServer } from "../native-server.ts";

const SERVER_PATH = createRequire(import.meta.url).resolve(
  `@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`,
);

/** Returns a function that calls a handler through the ingress. */
async function startRestate(directory: string) {
  const [fabric, admin, ingress] = (await reservePorts(3)).map((port) => `127.0.0.1:${port}`);
  const config = `
    base-dir = ${JSON.stringify(directory)}
    listen-mode = "tcp"
    bind-address = "${fabric}"
    advertised-address = "http://${fabric}"
    advertised-host = "127.0.0.1"
    disable-telemetry = true
    disable-prometheus = true
    rocksdb-disable-statistics = true
    rocksdb-perf-level = "disable"
    log-filter = "error,octocrab=off"
    default-num-partitions = 1
    admin.bind-address = "${admin}"
    admin.disable-web-ui = true
    ingress.bind-address = "${ingress}"
  `;
  writeFileSync(join(directory, "config.toml"), config);
  spawnNativeServer(SERVER_PATH, ["--no-logo", "--config-file", join(directory, "config.toml")]);
  const service = await spawnServer([join(import.meta.dirname, "service.ts")], { RESTATE_LOGGING: "ERROR" });
  await retryUntilSuccess(async () => {
    const response = await fetch(`http://${admin}/deployments`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ uri: `http://${service.address}` }),
    });
    if (!response.ok)
      throw new Error(
        `registering ${service.address} with Restate returned status ${response.status}: ${await response.text()}`,
      );
  });
  const sendRequest = createHttpClient(`http://${ingress}`);
  const callHandler = (path: string, input: unknown) =>
    sendRequest({ path, headers: { "content-type": "application/json" }, body: JSON.stringify(input) });
  await retryUntilSuccess(() => callHandler("/counter/ready/add", 0));
  return callHandler;
}

export async function startRestateCounters(directory: string): Promise<CounterFactory> {
  const callHandler = await startRestate(directory);
  return (key) => (amount) => callHandler(`/counter/${key}/add`, amount);
}

export async function startRestateWorkflows(directory: string): Promise<WorkflowEngine> {
  const callHandler = await startRestate(directory);
  return { runPipeline: (id, input) => callHandler(`/pipeline/${id}/run`, input) };
}
