/**
 * Creates a cluster's schema, or upgrades that of release 0.1 while 0.1 processes may still be using it.
 *
 * One transaction holds an advisory lock throughout and creates the functions last, so their existence indicates completion. An
 * upgrade adds the column and builds the index on a second connection, since neither may block writers for long. After
 * a crash, the next process repeats those steps.
 */
import type { Client } from "pg";
import { iterateAttempts } from "../../core/retry.ts";
import { type Log, systemRuntime } from "../../core/runtime.ts";
import { Connection, getSqlState } from "./connection.ts";
import { type Connector, OPEN_TIMEOUT_MS } from "./connector.ts";
import { defineFunctions, defineHashColumn, defineHashIndex, defineTables } from "./schema.ts";

/** Other requests queue behind a waiting ALTER TABLE, and release 0.1 fails them after 1,500 ms. */
const ALTER_LOCK_TIMEOUT_MS = 200;
const UPGRADE_BACKOFF = { initialDelayMs: 50, maxDelayMs: 1000 };
const LOCK_NOT_AVAILABLE = "55P03";

interface SchemaState {
  hasSchema: boolean;
  hasTables: boolean;
  hasColumn: boolean;
  hasValidIndex: boolean;
  hasFunctions: boolean;
  /** The server continues an index build after its client has died. */
  isBuildingIndex: boolean;
}

async function readState(client: Client, schema: string): Promise<SchemaState> {
  const table = `to_regclass('${schema}.records')`;
  const { rows } = await client.query<SchemaState>(`SELECT
    to_regnamespace('${schema}') IS NOT NULL AS "hasSchema",
    ${table} IS NOT NULL AS "hasTables",
    EXISTS (SELECT FROM pg_attribute WHERE attrelid = ${table} AND attname = 'key_hash') AS "hasColumn",
    EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass('${schema}.records_key_hash') AND indisvalid)
      AS "hasValidIndex",
    EXISTS (SELECT FROM pg_proc WHERE proname = 'commit_v2' AND pronamespace = to_regnamespace('${schema}'))
      AS "hasFunctions",
    EXISTS (SELECT FROM pg_stat_progress_create_index WHERE relid = ${table} AND datname = current_database())
      AS "isBuildingIndex"`);
  return rows[0]!;
}

/** Returns false if the table's lock was not available. */
async function addHashColumn(client: Client, schema: string): Promise<boolean> {
  try {
    await client.query(`SET LOCAL lock_timeout = ${ALTER_LOCK_TIMEOUT_MS}; ${defineHashColumn(schema)}`);
    return true;
  } catch (error) {
    if (getSqlState(error) === LOCK_NOT_AVAILABLE) return false;
    throw error;
  }
}

async function buildHashIndex(client: Client, schema: string): Promise<boolean> {
  await client.query(`DROP INDEX CONCURRENTLY IF EXISTS ${schema}.records_key_hash`);
  await client.query(defineHashIndex(schema, "CONCURRENTLY"));
  return true;
}

/** Returns false if the upgrade must be retried. */
async function upgradeTable(connector: Connector, schema: string, state: SchemaState): Promise<boolean> {
  if (state.isBuildingIndex) return false;
  const connection = new Connection(connector);
  try {
    if (
      !state.hasColumn &&
      !(await connection.runTask((client) => addHashColumn(client, schema), OPEN_TIMEOUT_MS))
    )
      return false;
    // The duration depends on the table's size. TCP keepalives detect an unreachable server.
    return (
      state.hasValidIndex || (await connection.runTask((client) => buildHashIndex(client, schema), Infinity))
    );
  } finally {
    connection.disconnect();
  }
}

/** Returns false if another process holds the lock. Waiting for it would hold a snapshot, which blocks the index build. */
async function beginLockedTransaction(client: Client, schemaName: string): Promise<boolean> {
  await client.query(
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0",
  );
  const { rows } = await client.query<{ isLocked: boolean }>(
    `SELECT pg_try_advisory_xact_lock(hashtext('${schemaName}')) AS "isLocked"`,
  );
  return rows[0]!.isLocked;
}

export async function prepareSchema(connector: Connector, schemaName: string, log: Log): Promise<void> {
  const schema = `"${schemaName}"`;
  const connection = new Connection(connector);
  const runTask = <Result>(task: (client: Client) => Promise<Result>) =>
    connection.runTask(task, OPEN_TIMEOUT_MS);

  /** Returns the statements that complete the schema, or undefined if the attempt must be retried. */
  async function planCompletion(): Promise<string[] | undefined> {
    const state = await runTask((client) => readState(client, schema));
    if (state.hasFunctions) return [];
    const functions = defineFunctions(schemaName);
    if (state.hasTables) return (await upgradeTable(connector, schema, state)) ? [functions] : undefined;
    // `IF NOT EXISTS` would need the CREATE privilege on the database even if the schema exists.
    const creation = state.hasSchema ? [] : [`CREATE SCHEMA ${schema}`];
    return [
      ...creation,
      defineTables(schema),
      defineHashColumn(schema),
      defineHashIndex(schema, ""),
      functions,
    ];
  }

  const { hasTables, hasFunctions } = await runTask((client) => readState(client, schema));
  if (hasTables && !hasFunctions)
    log.info(
      { schema: schemaName },
      "upgrading the PostgreSQL schema; this waits for older transactions to end",
    );
  if (!hasFunctions) {
    for await (const _attempt of iterateAttempts(systemRuntime, UPGRADE_BACKOFF)) {
      const isLocked = await runTask((client) => beginLockedTransaction(client, schemaName));
      const statements = isLocked ? await planCompletion() : undefined;
      await runTask((client) => client.query([...(statements ?? []), "COMMIT"].join(";")));
      if (statements) break;
    }
  }
  connection.disconnect();
}
