/** Definitions that the runner and the client share. */
import { join } from "node:path";
import { NodeClusterSocket } from "@effect/platform-node";
import { SqliteClient } from "@effect/sql-sqlite-node";
import { Layer, References, Schema } from "effect";
import { ClusterSchema, Entity, type ShardingConfig } from "effect/cluster";
import { Rpc } from "effect/rpc";

export const CounterEntity = Entity.make("Counter", [
  Rpc.make("add", { payload: { amount: Schema.Number }, success: Schema.Number }),
]).annotate(ClusterSchema.ClientTracingEnabled, false);

/** The client discovers the runner through this database, which is not on the call path. */
export const createClusterLayer = (
  directory: string,
  options: { clientOnly?: boolean; shardingConfig?: Partial<ShardingConfig.ShardingConfig["Service"]> },
) =>
  NodeClusterSocket.layer({ ...options, serialization: "ndjson" }).pipe(
    Layer.provide(SqliteClient.layer({ filename: join(directory, "cluster.db") })),
    Layer.provideMerge(Layer.succeed(References.TracerEnabled, false)),
  );
