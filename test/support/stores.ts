import { onTestFinished } from "vitest";
import { createStoreDirectory } from "../store/test-store.ts";
import { isNatsAvailable, type NatsOptions, startNatsCluster } from "./nats.ts";
import { isPostgresAvailable, startPostgres } from "./postgres.ts";

type Skip = (condition: boolean, note: string) => void;

/** Inside a test: starts servers that stop when the test ends. */
export async function startTestNats(options?: NatsOptions, serverCount = 1) {
  const nats = await startNatsCluster(serverCount, options);
  onTestFinished(() => nats.stop());
  return nats;
}

export async function startTestPostgres(skip: Skip) {
  skip(!isPostgresAvailable, "PostgreSQL was not found");
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  return postgres;
}

/** For `test.for`. Inside a test, `url(skip)` returns the URL of an empty store. */
export const sqliteStore = { name: "SQLite", url: async () => `file:${createStoreDirectory()}` };
export const natsStore = {
  name: "NATS",
  async url(this: void, skip: Skip, options?: NatsOptions) {
    skip(!isNatsAvailable, "nats-server was not found");
    return (await startTestNats(options)).url;
  },
};
export const postgresStore = {
  name: "PostgreSQL",
  url: async (skip: Skip) => (await startTestPostgres(skip)).url,
};
export const stores = [sqliteStore, natsStore, postgresStore];
