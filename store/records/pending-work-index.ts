/** One entry for each entity with pending work, in buckets by key hash, so that an owner can list those of its shards. */
import { getEntityPath, PENDING_WORK_INDEX_PREFIX } from "./keys.ts";

export const NEVER = Number.MAX_SAFE_INTEGER;

/** An entry may require an earlier wakeup than its record needs, and never a later one. */
export interface WakeupRequirement {
  dueAt: number;
  hasDeadLetters: boolean;
}

export const NO_WAKEUP_REQUIREMENT: WakeupRequirement = { dueAt: NEVER, hasDeadLetters: false };

export interface IndexEntry extends WakeupRequirement {
  type: string;
  idText: string;
  keyHash: number;
}

export const getIndexBucket = (keyHash: number) => keyHash >>> 24;

export function getIndexBucketPrefix(bucket: number): string {
  return `${PENDING_WORK_INDEX_PREFIX}${bucket.toString(16).padStart(2, "0")}/`;
}

export function getIndexKey({ type, idText, keyHash }: Omit<IndexEntry, keyof WakeupRequirement>): string {
  return getIndexBucketPrefix(getIndexBucket(keyHash)) + getEntityPath(type, idText);
}

export function satisfiesRequirement(entry: WakeupRequirement, required: WakeupRequirement): boolean {
  return entry.dueAt <= required.dueAt && (entry.hasDeadLetters || !required.hasDeadLetters);
}

export function encodeIndexEntry({ dueAt, hasDeadLetters, keyHash, type, idText }: IndexEntry): string {
  return JSON.stringify([dueAt, hasDeadLetters, keyHash, type, idText]);
}

/** Returns undefined if `text` is invalid. The entity's next change to its timers or outbox replaces it. */
export function decodeIndexEntry(text: string): IndexEntry | undefined {
  try {
    const [dueAt, hasDeadLetters, keyHash, type, idText] = JSON.parse(text) as [
      number,
      boolean,
      number,
      string,
      string,
    ];
    return Number.isFinite(dueAt) && typeof idText === "string"
      ? { dueAt, hasDeadLetters, keyHash, type, idText }
      : undefined;
  } catch {
    return undefined;
  }
}

export const requireImmediateWakeup = (requirement: WakeupRequirement) => ({ ...requirement, dueAt: 0 });
