/** SQL expressions that return the reason not to use the server, or NULL. */

/** Evaluated in every transaction, because a pooler can switch servers without closing the client's connection. */
export const UNSAFE_SERVER_REASON = `CASE
  WHEN pg_is_in_recovery() THEN 'the server is a standby; use the address of the primary'
  WHEN current_setting('fsync') <> 'on'
    THEN 'the server has "fsync = off", so a power failure would lose acknowledged writes; set "fsync = on"' END`;

/**
 * Evaluated on each new connection. A backend that waits for the standby outlives its client, so without this check
 * every retry would occupy another of the server's `max_connections`. Other programs' commits may wait for
 * other reasons, such as `remote_apply`.
 */
export const STALLED_REPLICATION_REASON = `CASE
  WHEN current_setting('synchronous_standby_names') = '' THEN NULL
  WHEN EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query_start < now() - interval '1.5 s'
    AND datname = current_database() AND application_name = current_setting('application_name'))
    THEN 'commits are waiting for a synchronous standby; restore it or change synchronous_standby_names' END`;
