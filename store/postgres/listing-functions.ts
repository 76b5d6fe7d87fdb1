/** SQL functions for listings, which continue past corrupt heap blocks and TOAST values. See schema.ts. */
import { MAX_PAGE_LENGTH } from "../store.ts";

/** Finding one key takes about 9 index scans per byte, so a page reports few. */
const MAX_CORRUPT_ROWS_PER_PAGE = 8;
const ZERO_BYTE = "decode('00', 'hex')";

/** Returns whether reading the rows from `first_key` to `last_key`, inclusive, fails. */
const defineIsRangeCorrupt = (schema: string) => `
  CREATE FUNCTION ${schema}.is_range_corrupt_v2(first_key bytea, last_key bytea) RETURNS boolean
  LANGUAGE plpgsql SET max_parallel_workers_per_gather = 0 AS $$
  BEGIN
    PERFORM sum(octet_length(value || '')) FROM ${schema}.records WHERE key >= first_key AND key <= last_key;
    RETURN false;
  EXCEPTION WHEN data_corrupted OR index_corrupted THEN
    RETURN true;
  END $$`;

/**
 * Returns the first key from `start_key` whose row is corrupt. SQL cannot read a key from the index without its row,
 * so each byte is found by binary search on the end of a range. Returns NULL if the index itself is corrupt, which
 * also fails the empty range just after the result.
 */
const defineFindCorruptKey = (schema: string) => `
  CREATE FUNCTION ${schema}.find_corrupt_key_v2(start_key bytea) RETURNS bytea LANGUAGE plpgsql AS $$
  DECLARE
    prefix bytea := '';
    low int;
    high int;
  BEGIN
    WHILE NOT ${schema}.is_range_corrupt_v2(start_key, prefix) LOOP
      low := 0;
      high := 255;
      WHILE low < high LOOP
        IF ${schema}.is_range_corrupt_v2(start_key, prefix || set_byte(decode('00ff', 'hex'), 0, (low + high) / 2))
        THEN high := (low + high) / 2;
        ELSE low := (low + high) / 2 + 1;
        END IF;
      END LOOP;
      IF low = 255 THEN RETURN NULL; END IF;
      prefix := prefix || set_byte(${ZERO_BYTE}, 0, low);
    END LOOP;
    IF ${schema}.is_range_corrupt_v2(prefix || ${ZERO_BYTE}, prefix || ${ZERO_BYTE}) THEN RETURN NULL; END IF;
    RETURN prefix;
  END $$`;

/**
 * Lists the keys from `start_key` and below `end_key`. Returns rows of ("entry", key, revision, value) and
 * ("damaged", key, reason), then ("cursor", NULL, the next start_key in hex) unless the range is exhausted.
 * A loop prefetches rows, so after an error it fetches 1 row at a time to find the one that fails.
 */
const defineList = (schema: string) => `
  CREATE FUNCTION ${schema}.list_v2(start_key bytea, end_key bytea, row_limit bigint)
  RETURNS TABLE (row_kind text, row_key bytea, detail text, row_value bytea) LANGUAGE plpgsql AS $$
  DECLARE
    has_standby boolean := ${schema}.begin_v2();
    is_stepping boolean := false;
    byte_count bigint := 0;
    corrupt_count int := 0;
  BEGIN
    <<page>> WHILE corrupt_count < ${MAX_CORRUPT_ROWS_PER_PAGE} LOOP
      BEGIN
        FOR row_kind, row_key, detail, row_value IN SELECT 'entry', key, revision, value FROM ${schema}.records
          WHERE key >= start_key AND key < end_key ORDER BY key
          LIMIT CASE WHEN is_stepping THEN 1 ELSE row_limit + 1 END
        LOOP
          EXIT page WHEN row_limit = 0 OR byte_count >= ${MAX_PAGE_LENGTH};
          -- The concatenation reads a TOASTed value here, where its error is caught.
          row_value := row_value || '';
          RETURN NEXT;
          byte_count := byte_count + octet_length(row_value);
          row_limit := row_limit - 1;
          start_key := row_key || ${ZERO_BYTE};
        END LOOP;
        IF NOT (FOUND AND is_stepping) THEN RETURN; END IF;
      EXCEPTION WHEN data_corrupted OR index_corrupted THEN
        EXIT page WHEN row_limit = 0;
        IF is_stepping THEN
          SELECT 'damaged', ${schema}.find_corrupt_key_v2(start_key), SQLERRM, NULL
            INTO row_kind, row_key, detail, row_value;
          IF row_key IS NULL THEN RAISE; END IF;
          RETURN NEXT;
          corrupt_count := corrupt_count + 1;
          row_limit := row_limit - 1;
          start_key := row_key || ${ZERO_BYTE};
        END IF;
        is_stepping := true;
      END;
    END LOOP;
    RETURN QUERY SELECT 'cursor', NULL::bytea, encode(start_key, 'hex'), NULL::bytea;
  END $$`;

export const LISTING_FUNCTIONS = [defineIsRangeCorrupt, defineFindCorruptKey, defineList];
