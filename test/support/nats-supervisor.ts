import type { NatsCluster } from "./nats.ts";

/**
 * Restarts every server, as an operator must after a full disk. nats-server accepts no write to a stream after a failed
 * file write. Version 2.15.1 sometimes also stops responding, and logs nothing, so its log cannot decide.
 */
export async function restartNatsServers({ servers }: NatsCluster): Promise<void> {
  await Promise.all(servers.map((server) => server.restart()));
}
