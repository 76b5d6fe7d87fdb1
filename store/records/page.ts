/**
 * An immutable node of a tree, stored under a child key of its entity. Its first line is its height. Each further line is
 * an entry: a key as JSON, a tab and a value, in ascending order of key in a B+tree. The values of a page above height 0 are the ids
 * of its children. At height 1 of a sorted map, a tab and deferred writes can follow an id (collections/deferred-writes.ts).
 * A page is searched and edited as text, since decoding it would cost more than reading it.
 */
import { createUnreadableError } from "../unreadable-error.ts";
import { CHILD_PREFIX } from "./keys.ts";

/** Positive, and unique within an entity's page epoch. */
export type PageId = number;

/** The root of an empty tree. */
export const NO_PAGE: PageId = 0;

/** Parallel arrays. No value contains a newline. */
export interface PageEntries {
  readonly keys: readonly string[];
  readonly values: readonly string[];
}

export function getPageKey(entityPath: string, epoch: string, id: PageId): string {
  return `${CHILD_PREFIX}${entityPath}/${epoch}.${id}`;
}

/** Returns the `entityPath` of a page's key. */
export const getPageOwnerPath = (key: string) => key.slice(CHILD_PREFIX.length, key.lastIndexOf("/"));

export const encodeLine = (key: string, value: string) => `${JSON.stringify(key)}\t${value}\n`;

/** `value` is from a page above height 0. */
export const parseChildId = (value: string): PageId => Number.parseInt(value);

export const encodePageOfLines = (height: number, lines: string) => `${height}\n${lines}`;

export function encodePage(height: number, { keys, values }: PageEntries): string {
  return encodePageOfLines(height, keys.map((key, index) => encodeLine(key, values[index]!)).join(""));
}

/** `subject` names the page in errors. The store's checksum has covered the rest of `text`. */
export function decodePage(text: string, subject: string): Page {
  if (!/^\d+\n/.test(text) || !text.endsWith("\n"))
    throw createUnreadableError(subject, "it is not a height followed by lines");
  return new Page(text);
}

/** An entry is identified by the offset of its line in `text`. */
export class Page implements PageEntries {
  readonly text: string;
  readonly height: number;
  /** The offsets of the first entry, and after the last. */
  readonly start: number;
  readonly end: number;
  private decodedKeys: string[] | undefined;
  private decodedValues: string[] | undefined;

  constructor(text: string) {
    this.text = text;
    this.height = Number.parseInt(text);
    this.start = text.indexOf("\n") + 1;
    this.end = text.length;
  }

  /** Decoded on first use, which about doubles the page's memory. */
  get keys(): string[] {
    return (this.decodedKeys ??= this.listOffsets().map((offset) => this.readKey(offset)));
  }

  get values(): string[] {
    return (this.decodedValues ??= this.listOffsets().map((offset) => this.readValue(offset)));
  }

  listOffsets(start = this.start, end = this.end): number[] {
    const offsets: number[] = [];
    for (let offset = start; offset < end; offset = this.getNextOffset(offset)) offsets.push(offset);
    return offsets;
  }

  getNextOffset(offset: number): number {
    return this.text.indexOf("\n", offset) + 1;
  }

  readKey(offset: number): string {
    const json = this.text.slice(offset, this.text.indexOf("\t", offset));
    return json.includes("\\") ? (JSON.parse(json) as string) : json.slice(1, -1);
  }

  readValue(offset: number): string {
    return this.text.slice(this.text.indexOf("\t", offset) + 1, this.text.indexOf("\n", offset));
  }

  /** Returns the offset of the first entry whose key is at least `key`, or `end`. */
  findOffset(key: string): number {
    let [low, high] = [this.start, this.end];
    while (low < high) {
      const middle = this.getLineOffset((low + high) >>> 1);
      if (this.readKey(middle) < key) low = this.getNextOffset(middle);
      else high = middle;
    }
    return low;
  }

  hasKeyAt(offset: number, key: string): boolean {
    return offset < this.end && this.readKey(offset) === key;
  }

  /** In a B+tree each key is the lowest of its child. A key below that of the first child belongs to that child. */
  findChildOffset(key: string): number {
    const offset = this.findOffset(key);
    return offset === this.start || this.hasKeyAt(offset, key) ? offset : this.getLineOffset(offset - 1);
  }

  /** Returns the offset of the line that contains `index`. */
  getLineOffset(index: number): number {
    return this.text.lastIndexOf("\n", index - 1) + 1;
  }
}
