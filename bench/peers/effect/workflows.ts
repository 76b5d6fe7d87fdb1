/** The cluster's only runner is in the load generator's process, so a run starts with no network hop. */
import { join } from "node:path";
import { NodeCrypto } from "@effect/platform-node";
import { PgClient } from "@effect/sql-pg";
import { SqliteClient } from "@effect/sql-sqlite-node";
import { Effect, Layer, ManagedRuntime, Redacted, References, Schema } from "effect";
import { ClusterWorkflowEngine, SingleRunner } from "effect/cluster";
import { SqlClient } from "effect/sql";
import { Activity, Workflow } from "effect/workflow";
import { startTunedPostgres } from "../../harness/tuned-postgres.ts";
import { computeStep, type WorkflowEngine } from "../../workflows/engine.ts";

const CONNECTION_COUNT = 16;

const pipeline = Workflow.make("pipeline", {
  payload: { id: Schema.String, seed: Schema.Number, stepCount: Schema.Number },
  success: Schema.Number,
  idempotencyKey: ({ id }) => id,
});

const pipelineLayer = pipeline.toLayer(
  Effect.fnUntraced(function* ({ seed, stepCount }) {
    let value = seed;
    for (let index = 0; index < stepCount; index++) {
      const previous = value;
      const execute = Effect.sync(() => computeStep(previous, index));
      value = yield* Activity.make({ name: `step-${index}`, success: Schema.Number, execute });
    }
    return value;
  }),
);

async function startRunner(sqlLayer: Layer.Layer<SqlClient.SqlClient, unknown>): Promise<WorkflowEngine> {
  const runnerLayer = SingleRunner.layer({
    runnerStorage: "memory",
    shardingConfig: { maxResidentEntities: "unbounded", simulateRemoteSerialization: false },
  });
  const layer = pipelineLayer.pipe(
    Layer.provideMerge(ClusterWorkflowEngine.layer),
    Layer.provide(runnerLayer),
    Layer.provide([sqlLayer, NodeCrypto.layerDigest]),
    Layer.provideMerge(Layer.succeed(References.TracerEnabled, false)),
  );
  const runEffect = Effect.runPromiseWith(await ManagedRuntime.make(layer).context());
  return { runPipeline: (id, input) => runEffect(pipeline.execute({ id, ...input })) };
}

export function startEffectWorkflowsOnSqlite(directory: string): Promise<WorkflowEngine> {
  const enableSync = SqlClient.SqlClient.use((sql) => sql`PRAGMA synchronous = FULL`);
  const sqlLayer = SqliteClient.layer({ filename: join(directory, "workflows.db") });
  return startRunner(Layer.provideMerge(Layer.effectDiscard(enableSync), sqlLayer));
}

export async function startEffectWorkflowsOnPostgres(): Promise<WorkflowEngine> {
  const url = Redacted.make((await startTunedPostgres()).url);
  return startRunner(PgClient.layer({ url, maxConnections: CONNECTION_COUNT, multiplex: true }));
}
