import { ShardlingError } from "../../core/errors.ts";
import { exceedsBytes, quote } from "../../core/text.ts";
import type { Range, SortedMap } from "../../entity/collections.ts";
import { checkValue } from "../../entity/validate-spec.ts";
import { checkRange, type CollectionAccess, RANGE_OPTION_NAMES } from "./collection-handle.ts";
import { MAX_COLLECTION_KEY_BYTES } from "./limits.ts";

const OPTION_NAMES = [...RANGE_OPTION_NAMES, "prefix"];

function checkKey(key: string): void {
  checkValue(typeof key === "string", "key must be a string", key);
  if (!exceedsBytes(key, MAX_COLLECTION_KEY_BYTES)) return;
  const message = `key ${quote(key)} has ${Buffer.byteLength(key)} bytes; the limit is ${MAX_COLLECTION_KEY_BYTES}`;
  throw new ShardlingError("too_large", message);
}

/** Returns the lowest string above all that start with `prefix`, if there is one. */
function getPrefixEnd(prefix: string): string | undefined {
  // A regular expression that is anchored at the end would take quadratic time.
  let index = prefix.length - 1;
  while (prefix[index] === "\uffff") index--;
  return index < 0 ? undefined : prefix.slice(0, index) + String.fromCharCode(prefix.charCodeAt(index) + 1);
}

export class SortedMapHandle implements SortedMap<unknown> {
  readonly #access: CollectionAccess;

  constructor(access: CollectionAccess) {
    this.#access = access;
  }

  get size(): number {
    return this.#access.draft.size;
  }

  get(key: string): Promise<unknown> {
    return this.#access.runOperation("get", async () => {
      const text = await this.#readValue(key);
      return text === undefined ? undefined : this.#access.decodeEntry(text);
    });
  }

  has(key: string): Promise<boolean> {
    return this.#access.runOperation("has", async () => (await this.#readValue(key)) !== undefined);
  }

  set(key: string, value: unknown): Promise<void> {
    return this.#access.runOperation("set", async () => {
      if (!(await this.#replaceEntry(key, () => this.#access.setEntry(key, value))))
        this.#access.draft.size++;
    });
  }

  delete(key: string): Promise<boolean> {
    return this.#access.runOperation("delete", async () => {
      const hasExisted = await this.#replaceEntry(key, () => this.#access.deleteEntry(key));
      if (hasExisted) this.#access.draft.size--;
      return hasExisted;
    });
  }

  getRange(range: Range<string> & { prefix?: string } = {}): Promise<[string, unknown][]> {
    return this.#access.runOperation("getRange", async () => {
      checkRange(range, OPTION_NAMES);
      const { start = "", end, prefix = "", reverse = false, limit } = range;
      for (const [name, bound] of Object.entries({ start, end: end ?? "", prefix }))
        checkValue(typeof bound === "string", `${name} must be a string`, bound);
      const prefixEnd = getPrefixEnd(prefix);
      const keyRange = {
        start: start > prefix ? start : prefix,
        end: end === undefined || (prefixEnd !== undefined && prefixEnd < end) ? prefixEnd : end,
        isReverse: reverse,
      };
      const entries = await this.#access.draft.readRange(keyRange, limit);
      return entries.map(([key, text]): [string, unknown] => [key, this.#access.decodeEntry(text)]);
    });
  }

  #readValue(key: string): Promise<string | undefined> {
    checkKey(key);
    return this.#access.draft.readValue(key);
  }

  /** Stages the write before it waits, so that writes apply in call order. Resolves to whether the key existed. */
  async #replaceEntry(key: string, stageWrite: () => void): Promise<boolean> {
    const [oldText] = await Promise.all([this.#readValue(key), Promise.try(stageWrite)]);
    return oldText !== undefined;
  }
}
