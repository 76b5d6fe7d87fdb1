import { join } from "node:path";
import { Effect, ManagedRuntime, Option } from "effect";
import { spawnServer } from "../../../examples/local-cluster.ts";
import { reservePorts } from "../../../test/support/reserve-ports.ts";
import type { CounterFactory } from "../counter.ts";
import { createClusterLayer, CounterEntity } from "./cluster.ts";

export async function startEffectCluster(
  directory: string,
  storage: "none" | "row" | "batched",
): Promise<CounterFactory> {
  const [port] = await reservePorts(1);
  await spawnServer([join(import.meta.dirname, "runner.ts"), directory, `${port}`, storage]);
  const runtime = ManagedRuntime.make(
    createClusterLayer(directory, { clientOnly: true, shardingConfig: { runnerAddress: Option.none() } }),
  );
  const runEffect = Effect.runPromiseWith(await runtime.context());
  const createClient = await runEffect(CounterEntity.client);
  return (key) => {
    const client = createClient(key);
    return (amount) => runEffect(client.add({ amount }));
  };
}
