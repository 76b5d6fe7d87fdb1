export const MAX_PARTICIPANTS = 100;
/** Of the records that 1 transaction has used, including its changes. */
export const MAX_TRANSACTION_BYTES = 4 * 1024 * 1024;

/** These keep a round within `MAX_COMMIT_OPERATIONS` and `MAX_COMMIT_BYTES`. Its records include the partitions. */
export const MAX_ROUND_RECORDS = 480;
export const MAX_ROUND_CLAIMS = 400;
export const MAX_ROUND_BYTES = 5 * 1024 * 1024;

/** An owner releases the locks of a coordinator that has been silent for this long. */
export const LOCK_EXPIRY_MS = 1500;
export const LOCK_RENEWAL_MS = 300;
