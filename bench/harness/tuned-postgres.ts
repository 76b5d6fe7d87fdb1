import { type PostgresServer, startPostgres } from "../../test/support/postgres.ts";

const SETTINGS = ["fsync=on", "synchronous_commit=on", "shared_buffers=512MB", "max_wal_size=4GB"];

/** Starts a server that syncs each commit, and runs no checkpoint during a benchmark. */
export async function startTunedPostgres(): Promise<PostgresServer> {
  const server = await startPostgres();
  await server.restartCleanly(SETTINGS);
  return server;
}
