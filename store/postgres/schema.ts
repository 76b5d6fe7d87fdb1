/**
 * One cluster's tables and functions. Requests call the functions, whose plans the server caches per backend, so no
 * prepared statement or other session state is needed. A changed function gets a new suffix, so that processes of the
 * previous release keep working. `write_v1` belongs to release 0.1.
 *
 * Keys and values are UTF-8 in `bytea`, so they may contain NUL and depend on no encoding or collation.
 * Revisions come from one sequence. A crash can roll it back only over numbers that no commit has used.
 */
import { MAX_PAGE_LENGTH } from "../store.ts";
import { REQUEST_TIMEOUT_MS } from "./connection.ts";
import { LISTING_FUNCTIONS } from "./listing-functions.ts";
import { UNSAFE_SERVER_REASON } from "./server-checks.ts";

export const getSchemaName = (cluster: string) => `shardling_${cluster}`;

/** `records.key_hash` finds a row whose `key` is damaged. It is NULL until a row of release 0.1 is rewritten. */
const hashKey = (key: string) => `substr(sha256(${key}), 1, 16)`;

/** The tables as release 0.1 created them. */
export const defineTables = (schema: string) => `
  CREATE TABLE ${schema}.records (key bytea PRIMARY KEY, revision bigint NOT NULL, value bytea NOT NULL)
    WITH (fillfactor = 70);
  CREATE TABLE ${schema}.watched (key bytea PRIMARY KEY);
  CREATE SEQUENCE ${schema}.revisions MAXVALUE ${Number.MAX_SAFE_INTEGER}`;

export const defineHashColumn = (schema: string) =>
  `ALTER TABLE ${schema}.records ADD COLUMN IF NOT EXISTS key_hash bytea`;

export const defineHashIndex = (schema: string, mode: "" | "CONCURRENTLY") =>
  `CREATE UNIQUE INDEX ${mode} records_key_hash ON ${schema}.records (key_hash)`;

/**
 * Starts every request, and returns whether a synchronous standby is configured. Its settings last until the
 * transaction ends. `lock_timeout` ends a statement before the client abandons it. A plan is cached while the table
 * grows, so it must use an index. A custom plan would read the first or last row for its estimates, which may be corrupt.
 *
 * A commit whose wait for the standby was interrupted (cancel, terminate, restart) is visible but not replicated. The
 * logical message makes this transaction write WAL, so its own commit waits until the standby has all that it saw.
 */
const defineBegin = (schema: string) => `
  CREATE FUNCTION ${schema}.begin_v2() RETURNS boolean LANGUAGE plpgsql AS $$
  DECLARE
    reason text := ${UNSAFE_SERVER_REASON};
    ignored text;
  BEGIN
    IF reason IS NOT NULL THEN RAISE '%', reason; END IF;
    ignored := set_config('lock_timeout', '${REQUEST_TIMEOUT_MS - 500}', true) || set_config('jit', 'off', true) ||
      set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true) ||
      set_config('plan_cache_mode', 'force_generic_plan', true);
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
      ignored := set_config('synchronous_commit', 'on', true);
    END IF;
    IF current_setting('client_min_messages') = 'error' THEN
      ignored := set_config('client_min_messages', 'warning', true);
    END IF;
    IF current_setting('synchronous_standby_names') = '' THEN RETURN false; END IF;
    PERFORM pg_logical_emit_message(true, 'shardling', '');
    RETURN true;
  END $$`;

/**
 * Runs the steps of commit-steps.ts in the order given. The first 3 arrays describe the runs, and the others the steps.
 * Returns a JSON array with each step's resulting revision, or null if that step or an earlier one of its commit conflicted.
 *
 * One statement applies a bulk run, and gives its rows the same revision. The loop handles only a run in which it missed
 * a row. The join has no equality, so its only plan is an index lookup for each step in turn, which locks keys in order.
 *
 * An absent key is locked by inserting and deleting a row: other inserts of the key wait for this transaction.
 * A row that is found only by `key_hash` exists, and a write that expects its revision replaces it.
 * An update leaves the indexed columns unchanged once `key_hash` is set, so it is heap-only (HOT).
 */
const defineCommit = (schema: string, channel: string) => `
  CREATE FUNCTION ${schema}.commit_v2(
    commit_ids int[], kinds text[], step_counts int[], keys bytea[], new_values bytea[], expected_revisions bigint[]
  ) RETURNS text LANGUAGE plpgsql AS $$
  DECLARE
    has_standby boolean := ${schema}.begin_v2();
    run record;
    first_step int;
    last_step int := 0;
    step_key bytea;
    result bigint;
    results bigint[] := '{}';
    conflicted_id int;
    checked_id int;
    bulk_revision bigint;
    updated_count int;
  BEGIN
    PERFORM pg_notify('${channel}', encode(key, 'hex')) FROM ${schema}.watched
      WHERE key >= '' AND array_position(keys, key) > 0;
    FOR run IN SELECT unnest(commit_ids) AS commit_id, unnest(kinds) AS kind, unnest(step_counts) AS step_count LOOP
      first_step := last_step + 1;
      last_step := last_step + run.step_count;
      IF run.kind = 'bulk' THEN
        bulk_revision := nextval('${schema}.revisions');
        UPDATE ${schema}.records SET value = new_value, revision = bulk_revision,
            key_hash = coalesce(key_hash, ${hashKey("key")})
          FROM (SELECT unnest(keys[first_step:last_step]) AS updated_key,
            unnest(new_values[first_step:last_step]) AS new_value,
            unnest(expected_revisions[first_step:last_step]) AS expected) AS steps
          WHERE key BETWEEN updated_key AND updated_key AND revision - expected = 0;
        GET DIAGNOSTICS updated_count = ROW_COUNT;
        IF updated_count = run.step_count THEN
          results := results || array_fill(bulk_revision, ARRAY[updated_count]);
          CONTINUE;
        END IF;
      END IF;
      FOR step IN first_step .. last_step LOOP
        step_key := keys[step];
        result := NULL;
        IF run.kind = 'bulk' THEN
          SELECT revision INTO result FROM ${schema}.records WHERE key = step_key AND revision = bulk_revision;
        END IF;
        IF result IS NOT NULL OR run.commit_id = conflicted_id THEN
          NULL;
        ELSIF run.kind IN ('update', 'bulk') THEN
          UPDATE ${schema}.records SET value = new_values[step], revision = nextval('${schema}.revisions'),
              key_hash = coalesce(key_hash, ${hashKey("step_key")})
            WHERE key = step_key AND revision = expected_revisions[step] RETURNING revision INTO result;
          IF NOT FOUND THEN
            UPDATE ${schema}.records SET value = new_values[step], revision = nextval('${schema}.revisions'), key = step_key
              WHERE key_hash = ${hashKey("step_key")} AND revision = expected_revisions[step] RETURNING revision INTO result;
          END IF;
        ELSIF run.kind = 'insert' THEN
          INSERT INTO ${schema}.records (key, revision, value, key_hash)
            VALUES (step_key, nextval('${schema}.revisions'), new_values[step], ${hashKey("step_key")})
            ON CONFLICT DO NOTHING RETURNING revision INTO result;
        ELSIF run.kind = 'delete' THEN
          DELETE FROM ${schema}.records WHERE key = step_key AND revision = expected_revisions[step] RETURNING 0 INTO result;
          IF NOT FOUND THEN
            DELETE FROM ${schema}.records WHERE key_hash = ${hashKey("step_key")} AND revision = expected_revisions[step]
              RETURNING 0 INTO result;
          END IF;
        ELSIF run.kind = 'check' THEN
          checked_id := run.commit_id;
          SELECT expected_revisions[step] INTO result WHERE expected_revisions[step] = coalesce(
            (SELECT revision FROM ${schema}.records WHERE key = step_key),
            (SELECT revision FROM ${schema}.records WHERE key_hash = ${hashKey("step_key")}), 0);
        ELSE
          LOOP
            SELECT 0 INTO result FROM ${schema}.records WHERE key = step_key FOR UPDATE;
            EXIT WHEN FOUND;
            SELECT 0 INTO result FROM ${schema}.records WHERE key_hash = ${hashKey("step_key")} FOR UPDATE;
            INSERT INTO ${schema}.records (key, revision, value) VALUES (step_key, 0, '') ON CONFLICT DO NOTHING;
            CONTINUE WHEN NOT FOUND;
            DELETE FROM ${schema}.records WHERE key = step_key RETURNING 0 INTO result;
            EXIT;
          END LOOP;
        END IF;
        IF result IS NULL AND run.commit_id >= 0 AND run.commit_id IS DISTINCT FROM conflicted_id THEN
          -- A write fails after its check only if the commit reaches one damaged row by both key and key_hash.
          IF run.kind <> 'check' AND run.commit_id = checked_id THEN
            RAISE data_corrupted USING MESSAGE = '2 keys of the commit refer to the same damaged row';
          END IF;
          conflicted_id := run.commit_id;
        END IF;
        results := array_append(results, result);
      END LOOP;
    END LOOP;
    RETURN to_json(results);
  END $$`;

/**
 * Returns a row for each key that exists: its index in `keys`, the column that matched, its revision and its value.
 * The value is NULL if the preceding rows fill a page. `octet_length` does not read a TOASTed value.
 */
const defineRead = (schema: string) => `
  CREATE FUNCTION ${schema}.read_v2(keys bytea[])
  RETURNS TABLE (key_index text, row_match text, row_revision text, row_value bytea) LANGUAGE plpgsql AS $$
  DECLARE
    has_standby boolean := ${schema}.begin_v2();
  BEGIN
    RETURN QUERY SELECT (ordinal - 1)::text, matched_column, revision::text,
        CASE WHEN sum(octet_length(value)) OVER (ORDER BY ordinal) - octet_length(value) < ${MAX_PAGE_LENGTH} THEN value END
      FROM unnest(keys) WITH ORDINALITY AS requested(key, ordinal), LATERAL (
        SELECT 'key' AS matched_column, revision, value FROM ${schema}.records WHERE key = requested.key UNION ALL
        SELECT 'key_hash', revision, '' FROM ${schema}.records WHERE key_hash = ${hashKey("requested.key")} LIMIT 1
      ) AS matches;
  END $$`;

/** Reads every value in a range of heap blocks, and looks each row up in both indexes. Returns the problems. */
const defineCheckBlocks = (schema: string) => `
  CREATE FUNCTION ${schema}.check_blocks_v2(start_block bigint, end_block bigint) RETURNS SETOF text
  LANGUAGE plpgsql AS $$
  DECLARE
    has_standby boolean := ${schema}.begin_v2();
  BEGIN
    FOR block IN start_block .. end_block - 1 LOOP
      BEGIN
        RETURN QUERY SELECT format('row %s of ${schema}.records, with key %s, %s', tid, encode(key, 'escape'), problem)
          FROM (SELECT ctid AS tid, key, CASE
              WHEN octet_length(value || '') IS NULL THEN 'has no value'
              WHEN key_hash <> ${hashKey("key")} THEN 'has a key_hash that does not match its key'
              WHEN ctid IS DISTINCT FROM (SELECT ctid FROM ${schema}.records WHERE key = scanned.key LIMIT 1)
                THEN 'is missing from the index records_pkey'
              WHEN key_hash IS NOT NULL AND
                ctid IS DISTINCT FROM (SELECT ctid FROM ${schema}.records WHERE key_hash = scanned.key_hash LIMIT 1)
                THEN 'is missing from the index records_key_hash' END AS problem
            FROM ${schema}.records AS scanned
            WHERE ctid >= format('(%s,0)', block)::tid AND ctid < format('(%s,0)', block + 1)::tid
          ) AS checked WHERE problem IS NOT NULL;
      EXCEPTION WHEN data_corrupted OR index_corrupted THEN
        RETURN NEXT format('${schema}.records is corrupt: %s', SQLERRM);
      END;
    END LOOP;
  END $$`;

export function defineFunctions(schemaName: string): string {
  const definitions = [defineBegin, defineCommit, defineRead, defineCheckBlocks, ...LISTING_FUNCTIONS];
  return definitions.map((define) => define(`"${schemaName}"`, schemaName)).join(";");
}
