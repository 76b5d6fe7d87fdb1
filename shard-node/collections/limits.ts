export const MAX_COLLECTION_KEY_BYTES = 1024;
export const MAX_ENTRY_BYTES = 256 * 1024;
/** Of all changes of 1 command, as the record stores them. */
export const MAX_COMMAND_CHANGE_BYTES = 4 * 1024 * 1024;
export const MAX_RANGE_ENTRIES = 10_000;
/** In UTF-16 code units of keys and encoded values. */
export const MAX_RANGE_LENGTH = 8 * 1024 * 1024;

/** Every write of the record includes the buffered changes, so they are kept near this size. */
export const DEFAULT_FLUSH_THRESHOLD_BYTES = 2 * 1024;
/** This far above its threshold, an entity runs no command until a flush has moved changes into pages. */
export const MAX_FLUSH_BACKLOG_BYTES = 256 * 1024;
