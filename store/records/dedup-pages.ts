/**
 * The pages that hold an entity's overflow entries. A segment is a leaf page of entries by name. A directory lists
 * segments, newest first, and then its child directories. docs/stored-format.md describes both.
 */
import { hash } from "node:crypto";
import * as codec from "../../core/codec/codec.ts";
import { encodeLine, encodePage, type Page, type PageId } from "./page.ts";
import { NEVER, type WakeupRequirement } from "./pending-work-index.ts";

const CHILDREN_PER_DIRECTORY = 16;
const SEGMENT_PREFIX = "#";
const CHILD_PREFIX = "/";

/** A trie of directories, which is removed as a whole once all its entries have expired. */
export interface DedupGeneration {
  readonly root: PageId;
  /** That of each of its entries. */
  readonly retentionMs: number;
  /** From this wall time on, new entries go to a new generation. */
  readonly closesAt: number;
  readonly expiresAt: number;
}

export const generationsCodec = codec.array(
  codec.object<DedupGeneration>({
    root: ["root", codec.number],
    retentionMs: ["retentionMs", codec.number],
    closesAt: ["closesAt", codec.number],
    expiresAt: ["expiresAt", codec.number],
  }),
);

export function getNextExpiry(generations: readonly DedupGeneration[]): number {
  return generations.reduce((earliest, { expiresAt }) => Math.min(earliest, expiresAt), NEVER);
}

/** The entity is woken to remove each generation, even if nobody calls it again. */
export function requireExpiryWakeup(
  requirement: WakeupRequirement,
  generations: readonly DedupGeneration[] | undefined,
): WakeupRequirement {
  if (!generations?.length) return requirement;
  return { ...requirement, dueAt: Math.min(requirement.dueAt, getNextExpiry(generations)) };
}

export interface SegmentReference {
  readonly id: PageId;
  /** Of its names and entries, in UTF-16 code units. */
  readonly length: number;
  /** The concatenated `getFilterToken` of its entries. */
  readonly filter: string;
}

export interface ChildReference {
  readonly id: PageId;
  /** The most segments that this directory or any descendant has. */
  readonly maxSegmentCount: number;
}

export interface Directory {
  segments: SegmentReference[];
  readonly childrenByIndex: Map<number, ChildReference>;
}

/** It is cryptographic, so that no choice of idempotency keys makes a trie deep. */
export const hashEntryName = (name: string) => hash("sha256", name, "buffer");

export const getChildIndex = (digest: Buffer, depth: number) => digest[depth]! % CHILDREN_PER_DIRECTORY;

/** 24 bits, so a search of a filter with 200 entries has a false match about once in 20,000 times. */
export const getFilterToken = (digest: Buffer) => digest.toString("base64url", 29);

export function encodeDirectory({ segments, childrenByIndex }: Directory): string {
  const keys = segments.map(({ length, filter }) => `${SEGMENT_PREFIX}${length}:${filter}`);
  const values = segments.map(({ id }) => String(id));
  for (const [index, { id, maxSegmentCount }] of childrenByIndex) {
    keys.push(`${CHILD_PREFIX}${index}:${maxSegmentCount}`);
    values.push(String(id));
  }
  // Height 1 tells the page collector that every child is a leaf.
  return encodePage(childrenByIndex.size > 0 ? 2 : 1, { keys, values });
}

export function decodeDirectory(page: Page): Directory {
  const directory: Directory = { segments: [], childrenByIndex: new Map() };
  for (const [key, value] of listLines(page)) {
    const id = Number(value);
    const separatorIndex = key.indexOf(":");
    const [number, suffix] = [Number(key.slice(1, separatorIndex)), key.slice(separatorIndex + 1)];
    if (key.startsWith(SEGMENT_PREFIX)) directory.segments.push({ id, length: number, filter: suffix });
    else directory.childrenByIndex.set(number, { id, maxSegmentCount: Number(suffix) });
  }
  return directory;
}

/** Returns the segments of a directory that may hold the name, newest first. It is cheaper than `decodeDirectory`. */
export function findCandidateSegments(directory: Page, filterToken: string): PageId[] {
  const ids: PageId[] = [];
  for (let index = directory.start; (index = directory.text.indexOf(filterToken, index)) >= 0;) {
    const offset = directory.getLineOffset(index);
    if (directory.readKey(offset).startsWith(SEGMENT_PREFIX)) ids.push(Number(directory.readValue(offset)));
    index = directory.getNextOffset(index);
  }
  return ids;
}

export function findChildDirectory(directory: Page, childIndex: number): PageId | undefined {
  const id = directory.height > 1 ? findLineValue(directory, `"${CHILD_PREFIX}${childIndex}:`) : undefined;
  return id === undefined ? undefined : Number(id);
}

export const findSegmentEntry = (segment: Page, name: string) =>
  findLineValue(segment, encodeLine(name, "").slice(0, -1));

/** Unlike `Page.keys`, the result is not retained by the cached page. */
export function listLines(page: Page): [key: string, value: string][] {
  return page.listOffsets().map((offset) => [page.readKey(offset), page.readValue(offset)]);
}

function findLineValue(page: Page, linePrefix: string): string | undefined {
  const index = page.text.indexOf(`\n${linePrefix}`);
  return index < 0 ? undefined : page.readValue(index + 1);
}
