import { provisionNats } from "../../test/support/nats-binary.ts";
import { startNatsCluster } from "../../test/support/nats.ts";
import { startTunedPostgres } from "./tuned-postgres.ts";

/** Starts servers that `resources` owns. Returns the store URL and the flags for a `BenchCluster`. */
export type StartStore = (
  resources: AsyncDisposableStack,
) => Promise<{ storeUrl?: string; flags?: string[] }>;

export const startPostgresStore: StartStore = async (resources) => {
  const { url } = resources.adopt(await startTunedPostgres(), (server) => server.stop());
  return { flags: ["--state-store", url] };
};

export const startNatsStore: StartStore = async (resources) => {
  provisionNats();
  const { url } = resources.adopt(await startNatsCluster(3), (nats) => nats.stop());
  return { storeUrl: `${url}&replicas=3` };
};
