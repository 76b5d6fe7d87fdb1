/** DBOS is a library, so it runs in the load generator's process, and a run starts with no network hop. */
import { DBOS } from "@dbos-inc/dbos-sdk";
import { startTunedPostgres } from "../../harness/tuned-postgres.ts";
import { computeStep, type PipelineInput, type WorkflowEngine } from "../../workflows/engine.ts";

const CONNECTION_COUNTS = [4, 16, 48];

const pipeline = DBOS.registerWorkflow(
  async ({ seed, stepCount }: PipelineInput) => {
    let value = seed;
    for (let index = 0; index < stepCount; index++) {
      const previous = value;
      value = await DBOS.runStep(async () => computeStep(previous, index), { name: `step-${index}` });
    }
    return value;
  },
  { name: "pipeline" },
);

export async function startDbosWorkflows(): Promise<WorkflowEngine> {
  const { url } = await startTunedPostgres();

  async function launchWithPool(connectionCount: number): Promise<void> {
    if (DBOS.isInitialized()) await DBOS.shutdown();
    DBOS.setConfig({
      name: "bench",
      systemDatabaseUrl: url,
      systemDatabasePoolSize: connectionCount,
      useListenNotify: false,
      tracingEnabled: false,
      logLevel: "error",
    });
    await DBOS.launch();
  }

  return {
    runPipeline: (id, input) => DBOS.withNextWorkflowID(id, () => pipeline(input)),
    configurations: CONNECTION_COUNTS.map((count) => ({
      name: `${count} connections`,
      apply: () => launchWithPool(count),
    })),
  };
}
