/** Usage: runner.ts DIRECTORY PORT none|row|batched */
import { join } from "node:path";
import { SqliteClient } from "@effect/sql-sqlite-node";
import { type Array, Effect, Layer, ManagedRuntime, Option, Schema } from "effect";
import { Entity, RunnerAddress } from "effect/cluster";
import { SqlClient, SqlResolver } from "effect/sql";
import { createClusterLayer, CounterEntity } from "./cluster.ts";

const [directory, port, storage] = process.argv.slice(2) as [string, string, string];

const volatileLayer = CounterEntity.toLayer(
  Effect.sync(() => {
    let count = 0;
    return { add: ({ payload }) => Effect.sync(() => (count += payload.amount)) };
  }),
);

const Row = Schema.Struct({ id: Schema.String, count: Schema.Number });

const durableLayer = Effect.gen(function* () {
  const sql = yield* SqlClient.SqlClient;
  yield* sql`PRAGMA synchronous = FULL`;
  yield* sql`CREATE TABLE counters (id TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID`;
  const writeRows = (rows: Array.NonEmptyArray<typeof Row.Type>) =>
    sql`INSERT INTO counters ${sql.insert(rows)} ON CONFLICT (id) DO UPDATE SET count = excluded.count`;
  const batchResolver = SqlResolver.void({ Request: Row, execute: writeRows });
  const isBatched = storage === "batched";
  const saveRow = (row: typeof Row.Type): Effect.Effect<unknown, unknown> =>
    isBatched ? SqlResolver.request(row, batchResolver) : writeRows([row]);

  const handlers = Effect.gen(function* () {
    const { entityId: id } = yield* Entity.CurrentAddress;
    const [storedRow] = yield* Effect.orDie(sql<typeof Row.Type>`SELECT * FROM counters WHERE id = ${id}`);
    let count = storedRow?.count ?? 0;
    return CounterEntity.of({
      add: ({ payload }) =>
        Effect.suspend(() =>
          saveRow({ id, count: (count += payload.amount) }).pipe(Effect.orDie, Effect.as(count)),
        ),
    });
  });
  // Calls to one entity can share a commit only if one can start while the previous one waits for its commit.
  return CounterEntity.toLayer(handlers, { concurrency: isBatched ? "unbounded" : 1 });
}).pipe(Layer.unwrap, Layer.provide(SqliteClient.layer({ filename: join(directory, "state.db") })));

const cluster = createClusterLayer(directory, {
  shardingConfig: {
    runnerAddress: Option.some(RunnerAddress.make("127.0.0.1", Number(port))),
    maxResidentEntities: "unbounded",
    entityMaxIdleTime: "1 day",
  },
});
await ManagedRuntime.make(
  Layer.provide(storage === "none" ? volatileLayer : durableLayer, cluster),
).context();
console.log(`listening on 127.0.0.1:${port}`);
