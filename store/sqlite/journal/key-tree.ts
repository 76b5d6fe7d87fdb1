/**
 * Finds the journal's keys under a prefix without scanning the others. A node groups or sorts its keys only when a
 * listing reaches it, so adding a key costs 1 array element.
 */
import { compareKeys } from "../../key-order.ts";

/** Returns the segment of `key` that starts at `offset`, with its "/". Returns "" for the last segment. */
const getSegment = (key: string, offset: number) => key.slice(offset, key.indexOf("/", offset) + 1);

export class KeyTree {
  /** In the order of their addition. They share their first `prefixLength` characters. */
  private readonly keys: string[];
  private readonly prefixLength: number;
  private childrenBySegment: Map<string, KeyTree> | undefined;
  /** How many of `keys` the children have been given. */
  private groupedCount = 0;
  private sortedKeys: readonly string[] = [];

  constructor(keys: string[], prefixLength = 0) {
    this.keys = keys;
    this.prefixLength = prefixLength;
  }

  /** `key` must be new. */
  addKey(key: string): void {
    this.keys.push(key);
  }

  /** Returns the keys under `prefix`, in the order of their UTF-8 bytes. */
  getSortedKeys(prefix: string): readonly string[] {
    const { keys, prefixLength, sortedKeys } = this;
    if (prefix.length > prefixLength)
      return this.groupNewKeys().get(getSegment(prefix, prefixLength))?.getSortedKeys(prefix) ?? [];
    if (sortedKeys.length < keys.length)
      this.sortedKeys = sortedKeys.concat(keys.slice(sortedKeys.length)).sort(compareKeys);
    return this.sortedKeys;
  }

  private groupNewKeys(): Map<string, KeyTree> {
    const { keys, prefixLength } = this;
    const children = (this.childrenBySegment ??= new Map<string, KeyTree>());
    const createChild = (segment: string) => new KeyTree([], prefixLength + segment.length);
    for (; this.groupedCount < keys.length; this.groupedCount++) {
      const key = keys[this.groupedCount]!;
      const segment = getSegment(key, prefixLength);
      if (segment !== "") children.getOrInsertComputed(segment, createChild).addKey(key);
    }
    return children;
  }
}
