/** A snapshot is a listing inside one REPEATABLE READ transaction, on a dedicated connection. */
import type { Client } from "pg";
import { ShardlingError } from "../../core/errors.ts";
import type { Page } from "../store.ts";
import { COMMIT, Connection } from "./connection.ts";
import type { Connector } from "./connector.ts";
import { decodeListing, encodeListing } from "./listing.ts";
import { runPipeline, type Statement } from "./pipeline.ts";

const PAGE_ROW_COUNT = 1000;
/** A page of a table that is not cached takes up to `PAGE_ROW_COUNT` random disk reads. */
const PAGE_TIMEOUT_MS = 30_000;

/** The consumer may pause between pages for any time. `transaction_timeout` exists from PostgreSQL 17. */
const DISABLE_TIMEOUTS = `SELECT FROM pg_settings, set_config(name, '0', true)
  WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout', 'statement_timeout')`;

/** `waitForStandby` resolves once the synchronous standby has every commit that was visible when it was called. */
export async function* readSnapshotPages(
  connector: Connector,
  schemaName: string,
  prefix: string,
  waitForStandby: () => Promise<unknown>,
): AsyncGenerator<Page> {
  const connection = new Connection(connector);
  let transactionClient: Client | undefined;
  const runStatements = (...statements: Statement[]) =>
    connection.runTask((client) => {
      if (client === (transactionClient ??= client)) return runPipeline(client, statements);
      throw new ShardlingError("unavailable", "PostgreSQL: the connection was lost during the snapshot");
    }, PAGE_TIMEOUT_MS);
  try {
    const rows = await runStatements(
      { text: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" },
      { text: DISABLE_TIMEOUTS },
      { text: `SELECT "${schemaName}".begin_v2()::text` },
    );
    // This transaction's own commit also waits, but only after the last page.
    if (rows.at(-1)![0] === "true") await waitForStandby();
    let cursor: string | undefined;
    do {
      const statement = encodeListing(schemaName, prefix, PAGE_ROW_COUNT, cursor);
      const { cursor: nextCursor, ...page } = decodeListing(await runStatements(statement));
      cursor = nextCursor;
      yield page;
    } while (cursor !== undefined);
    await runStatements(COMMIT);
  } finally {
    connection.disconnect();
  }
}
