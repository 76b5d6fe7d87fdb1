import type { Client } from "../../../client/types.ts";
import { defineEntity } from "../../../entity/index.ts";
import type { SimulatedCluster } from "../simulated-cluster.ts";
import { cpuResource } from "./cpu-resource.ts";
import { sleepResource } from "./sleep-resource.ts";

/** Defines a counter for load tests. `overrides` must have a name; by default the counter is not durable. */
export function defineCounter(overrides: { name: string; [option: string]: unknown }): any {
  return defineEntity({
    durable: false,
    initial: () => ({ count: 0 }),
    commands: {
      add: (ctx: any) => ++ctx.state.count,
      compute: (ctx: any, durationMs: number) => ctx.use(cpuResource)(durationMs),
      sleep: (ctx: any, durationMs: number) => ctx.use(sleepResource)(durationMs),
    },
    queries: { count: (ctx: any) => ctx.state.count },
    ...overrides,
  } as any);
}

export const itemEntity = defineCounter({ name: "item" });

/** The documents of one tenant share a shard key. */
export const documentEntity = defineCounter({ name: "document", id: ["tenant", "n"], shardKey: ["tenant"] });

export function getItem(client: Client, id: string | number): any {
  return client.entity(itemEntity, String(id) as never);
}

export function incrementItem(client: Client, id: string | number): Promise<number> {
  return getItem(client, id).add();
}

/** Returns the first `idCount` ids of the form k0, k1 and so on whose items the named node owns. */
export async function findItemIdsOnNode(cluster: SimulatedCluster, nodeName: string, idCount: number) {
  const ids: string[] = [];
  for (let index = 0; ids.length < idCount; index++) {
    const { node } = await cluster.runAdminOperation("locate", { type: itemEntity.name, id: `k${index}` });
    if (node === nodeName) ids.push(`k${index}`);
  }
  return ids;
}
