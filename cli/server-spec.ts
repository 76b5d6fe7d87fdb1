import { setFlagsFromString } from "node:v8";
import type { RouterOptions } from "../router/router.ts";
import type { RunningServer, ServerOptions } from "../server/options.ts";
import { hashModuleGraph } from "../shard-node/fault-isolation/code-version.ts";
import type { NodeOptions } from "../shard-node/options.ts";
import { loadModule } from "./load-module.ts";

/** What `shardling node` or `shardling router` runs. It is JSON, so that a supervisor can pass it to a worker. */
export type ServerSpec =
  | { role: "node"; modulePath: string; options: Omit<NodeOptions, "entities"> }
  | { role: "router"; options: RouterOptions };

export type ServerAddresses = Pick<RunningServer, "name" | "address" | "httpAddress">;

export async function startServer(
  spec: ServerSpec,
  processOptions: Pick<ServerOptions, "log" | "monitoringDelegate">,
): Promise<RunningServer> {
  // In a burst, the objects of calls in flight survive a collection. V8 would then allocate all later ones in its old
  // generation, where they keep every young object that they refer to alive. That costs up to 15% of the throughput.
  setFlagsFromString("--no-allocation-site-pretenuring");
  if (spec.role === "router") {
    const { startRouter } = await import("../router/index.ts");
    return startRouter({ ...spec.options, ...processOptions });
  }
  const codeVersion = spec.options.codeVersion ?? hashModuleGraph(spec.modulePath);
  const entities = await loadModule(spec.modulePath);
  const { startNode } = await import("../shard-node/index.ts");
  return startNode({ ...spec.options, ...processOptions, entities, codeVersion });
}

export function formatAddresses({ address, httpAddress }: Omit<ServerAddresses, "name">): string {
  return `listening on ${address}${httpAddress === undefined ? "" : `, HTTP on ${httpAddress}`}`;
}
