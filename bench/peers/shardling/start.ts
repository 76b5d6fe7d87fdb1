import { join } from "node:path";
// The target of `shardling/client`. Only the root package can import itself by name.
import { type Client, connect } from "../../../dist/client/index.js";
import { LocalCluster } from "../../../examples/local-cluster.ts";
import { provisionNats } from "../../../test/support/nats-binary.ts";
import { startNatsCluster } from "../../../test/support/nats.ts";
import { startPostgres } from "../../../test/support/postgres.ts";
import { type CounterDefinition, durableCounter, volatileCounter } from "../../entities.ts";
import { startTunedPostgres } from "../../harness/tuned-postgres.ts";
import type { WorkflowEngine } from "../../workflows/engine.ts";
import { pipeline, MODULE_PATH as PIPELINE_MODULE_PATH } from "../../workflows/pipeline.ts";
import type { CounterFactory } from "../counter.ts";

const MODULE_PATH = join(import.meta.dirname, "../../entities.ts");

interface ClusterOptions {
  direct?: boolean;
  flags?: string[];
}

async function startCluster(
  modulePath: string,
  store: string,
  { direct = false, flags = [] }: ClusterOptions = {},
): Promise<Client> {
  const cluster = new LocalCluster(modulePath, store);
  const [router] = await Promise.all([
    cluster.startRouter("router", ...flags),
    cluster.startNode("node", ...flags),
  ]);
  return connect({ routers: [router.address], direct });
}

async function startCounters(
  definition: CounterDefinition,
  store: string,
  options?: ClusterOptions,
): Promise<CounterFactory> {
  const client = await startCluster(MODULE_PATH, store, options);
  return (key) => {
    const reference = client.entity(definition, key);
    return (amount) => reference.add(amount);
  };
}

export const startVolatile = (directory: string, options: { direct: boolean }) =>
  startCounters(volatileCounter, `file:${directory}`, options);

export const startOnEmbedded = (directory: string, options: { direct: boolean }) =>
  startCounters(durableCounter, `file:${directory}`, options);

export async function startOnPostgres(directory: string): Promise<CounterFactory> {
  const { url } = await startPostgres();
  return startCounters(durableCounter, `file:${directory}`, { flags: ["--state-store", url] });
}

export async function startOnNats(): Promise<CounterFactory> {
  provisionNats();
  const { url } = await startNatsCluster(3);
  return startCounters(durableCounter, `${url}&replicas=3`);
}

export async function startWorkflows(directory: string, options?: ClusterOptions): Promise<WorkflowEngine> {
  const client = await startCluster(PIPELINE_MODULE_PATH, `file:${directory}`, options);
  return { runPipeline: async (id, input) => (await client.startWorkflow(pipeline, id, input)).getResult() };
}

export async function startWorkflowsOnPostgres(directory: string): Promise<WorkflowEngine> {
  const { url } = await startTunedPostgres();
  return startWorkflows(directory, { flags: ["--state-store", url] });
}
