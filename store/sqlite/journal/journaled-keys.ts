/** The records that every router reads and writes. */
const CLUSTER_KEY_PATTERN = /^(?:member|cluster|report|demand|history|crash|backfill)\//;

/**
 * Whether a key, or each key under a prefix, is written through the journal. Cluster records go directly to their rows, so
 * that a process that uses no others does not have to read every node's writes.
 */
export const isJournaled = (keyOrPrefix: string) => !CLUSTER_KEY_PATTERN.test(keyOrPrefix);
