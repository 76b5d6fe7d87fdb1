import type { ServerEnvironment } from "../../server/environment.ts";
import type { StartedServer } from "../../server/options.ts";
import type { NodeSettings } from "../settings.ts";
import { ShardNode } from "./shard-node.ts";

/** Starts a node and its HTTP server in any environment, real or simulated. */
export async function runNode(
  environment: ServerEnvironment,
  settings: NodeSettings,
): Promise<StartedServer> {
  const node = new ShardNode(environment, settings);
  await using rollback = new AsyncDisposableStack();
  rollback.defer(() => node.shutDown());
  // It starts first, so that a node that waits for its store passes its liveness probe.
  const httpListener =
    settings.http === undefined
      ? undefined
      : await (await import("./monitoring.ts")).serveNodeHttp(environment, settings.http, node);
  rollback.defer(() => httpListener?.close());
  const address = await node.start();
  rollback.move();
  return {
    name: node.identity.name,
    address,
    httpAddress: httpListener?.address,
    stop: () => node.stop().finally(() => httpListener?.close()),
  };
}
