/** Each transfer is 1 call of a stored function, by a prepared statement, in its own synced transaction. */
import pg from "pg";
import { startTunedPostgres } from "../harness/tuned-postgres.ts";
import { ACCOUNT_COUNT, type Bank, INITIAL_CENTS } from "./bank.ts";

const CONNECTION_COUNTS = [2, 4, 8, 16, 48];

/** The fill factor keeps updates on their page, so they touch no index. Updating in id order prevents deadlocks. */
const SCHEMA = `
  CREATE TABLE accounts (id integer PRIMARY KEY, cents bigint NOT NULL CHECK (cents >= 0)) WITH (fillfactor = 50);
  INSERT INTO accounts SELECT generate_series(0, ${ACCOUNT_COUNT - 1}), ${INITIAL_CENTS};
  ANALYZE accounts;
  CREATE FUNCTION transfer(source integer, target integer, amount bigint) RETURNS void LANGUAGE plpgsql AS $$
  BEGIN
    IF source < target THEN
      UPDATE accounts SET cents = cents - amount WHERE id = source;
      UPDATE accounts SET cents = cents + amount WHERE id = target;
    ELSE
      UPDATE accounts SET cents = cents + amount WHERE id = target;
      UPDATE accounts SET cents = cents - amount WHERE id = source;
    END IF;
  END $$`;

interface Connection {
  client: pg.Client;
  inFlightCount: number;
}

export async function startPostgresBank(): Promise<Bank> {
  const server = await startTunedPostgres();
  await server.runSql(SCHEMA);
  let connections: Connection[] = [];

  /** They are pipelined, unlike those of `pg.Pool`, so that a backend never waits for its client. */
  async function openConnections(count: number): Promise<void> {
    await Promise.all(connections.map(({ client }) => client.end()));
    connections = Array.from({ length: count }, () => ({
      client: new pg.Client({ connectionString: server.url, pipeline: true }),
      inFlightCount: 0,
    }));
    await Promise.all(connections.map(({ client }) => client.connect()));
  }

  return {
    async transfer(from, to, cents) {
      const connection = connections.reduce((best, other) =>
        other.inFlightCount < best.inFlightCount ? other : best,
      );
      connection.inFlightCount++;
      await connection.client.query({
        name: "transfer",
        text: "SELECT transfer($1, $2, $3)",
        values: [from, to, cents],
      });
      connection.inFlightCount--;
    },
    readBalances: async () =>
      (await server.runSql("SELECT cents FROM accounts ORDER BY id")).map(({ cents }) => Number(cents)),
    prepareHotPair: async () => [0, 1],
    configurations: CONNECTION_COUNTS.map((count) => ({
      name: `${count} connections`,
      apply: () => openConnections(count),
    })),
  };
}
