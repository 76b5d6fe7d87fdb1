/** The system methods of every entity. They cannot collide with a user's method, whose name has no parentheses. */
export const RESOLVE_DEAD_LETTERS = "(resolveDeadLetters)";
export const RESOLVE_PENDING_ITEM = "(resolvePendingItem)";
/** Its argument is a `MethodRedirection`. */
export const REDIRECT_PENDING_WORK = "(redirectPendingWork)";
export const COMPLETE_TASK = "(completeTask)";
export const PURGE_ENTITY = "(purge)";
export const LIST_COMMANDS = "(listCommands)";
export const READ_RECORD = "(readRecord)";
export const READ_COLLECTION_PAGE = "(readCollectionPage)";
export const BACKFILL_INDEXES = "(backfillIndexes)";
/** Only the index entity has these 2. */
export const APPLY_INDEX_UPDATES = "(applyIndexUpdates)";
export const READ_INDEX_ROWS = "(readIndexRows)";

/** The argument of `RESOLVE_DEAD_LETTERS`. */
export interface DeadLetterResolution {
  action: "replay" | "drop";
  /** Selects 1 dead letter. Default: all dead letters of the entity. */
  sequence?: number | undefined;
}

/** The argument of `RESOLVE_PENDING_ITEM`. "skip" moves the item to the dead letters. */
export interface PendingItemResolution {
  action: "skip" | "drop";
  sequence: number;
}

/** The argument of `READ_COLLECTION_PAGE`. */
export interface CollectionPageRequest {
  name: string;
  /** A sorted map's key or a list's index. It is inclusive in both directions. */
  start?: string | number | undefined;
  reverse: boolean;
  limit: number;
}

/** The reply of `READ_COLLECTION_PAGE`, as JSON. */
export interface CollectionPage {
  entries: [key: string | number, encodedValue: string][];
  /** The `start` of the next page. Null on the last. */
  nextStart: string | number | null;
}

export const isSystemMethod = (method: string): boolean => method.startsWith("(");
