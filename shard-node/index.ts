import { startWithSystemEnvironment } from "../server/environment.ts";
import type { RunningServer } from "../server/options.ts";
import { DEFAULT_STORE_URL } from "../store/open-store.ts";
import { runIsolatedNode } from "./fault-isolation/run-isolated-node.ts";
import type { NodeOptions } from "./options.ts";
import { resolveNodeSettings } from "./settings.ts";

export type { NodeOptions, RunningServer };

/** Resolves once the node has joined the cluster. It listens on a free loopback port by default. */
export async function startNode(options: NodeOptions): Promise<RunningServer> {
  const settings = resolveNodeSettings(options);
  const { store = DEFAULT_STORE_URL, cluster, insecure } = options;
  return startWithSystemEnvironment(options, (environment) =>
    runIsolatedNode(environment, settings, { url: store, cluster, insecure }),
  );
}
