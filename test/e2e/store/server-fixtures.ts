/** A `test` whose fixtures release their resources in reverse order when the test ends. Concurrent tests can use them. */
import pg from "pg";
import { test as baseTest } from "vitest";
import type { ChecksummedStore } from "../../../store/checksummed-store.ts";
import { openStore, type OpenStoreOptions } from "../../../store/open-store.ts";
import { type NatsCluster, type NatsOptions, startNatsCluster } from "../../support/nats.ts";
import { type PostgresOptions, type PostgresServer, startPostgres } from "../../support/postgres.ts";
import { TcpProxy } from "../../support/tcp-proxy.ts";
import { TickClock } from "../../support/tick-clock.ts";

export interface ServerFixtures {
  resources: AsyncDisposableStack;
  clock: TickClock;
  /** The store's timeouts follow `clock`. */
  connectStore: (url: string, options?: OpenStoreOptions) => Promise<ChecksummedStore>;
  connectSqlClient: (url: string) => Promise<pg.Client>;
  createNats: (options?: NatsOptions, serverCount?: number) => Promise<NatsCluster>;
  createPostgres: (options?: PostgresOptions) => Promise<PostgresServer>;
  /** `url` is the URL of `server` through the proxy. */
  createPostgresProxy: (server: PostgresServer) => Promise<{ proxy: TcpProxy; url: string }>;
}

export const test = baseTest.extend<ServerFixtures>({
  // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's dependencies from this pattern.
  resources: async ({}, use) => {
    const resources = new AsyncDisposableStack();
    await use(resources);
    await resources.disposeAsync();
  },
  // oxlint-disable-next-line no-empty-pattern
  clock: ({}, use) => use(new TickClock()),
  connectStore: ({ resources, clock }, use) =>
    use(async (url, options) =>
      resources.adopt(await openStore(url, { tickRuntime: clock.runtime, ...options }), (store) =>
        store.close(),
      ),
    ),
  connectSqlClient: ({ resources }, use) =>
    use(async (url) => {
      const client = new pg.Client(url).on("error", () => {});
      await client.connect();
      return resources.adopt(client, () => client.end());
    }),
  createNats: ({ resources }, use) =>
    use(async (options, serverCount = 1) =>
      resources.adopt(await startNatsCluster(serverCount, options), (nats) => nats.stop()),
    ),
  createPostgres: ({ resources }, use) =>
    use(async (options) => resources.adopt(await startPostgres(options), (server) => server.stop())),
  createPostgresProxy: ({ resources }, use) =>
    use(async ({ port, url }) => {
      const proxy = resources.adopt(await TcpProxy.open(port), (opened) => opened.close());
      return { proxy, url: url.replace(`127.0.0.1:${port}`, proxy.address) };
    }),
});
