import type { List, Range } from "../../entity/collections.ts";
import { checkValue } from "../../entity/validate-spec.ts";
import { checkRange, type CollectionAccess, RANGE_OPTION_NAMES } from "./collection-handle.ts";
import { formatListKey, parseListKey } from "./collection-set.ts";

function checkIndex(name: string, index: number): void {
  checkValue(Number.isSafeInteger(index), `${name} must be an integer`, index);
}

/** An index outside the list is not an error, so that `get(length - 1)` works on an empty list. */
export class ListHandle implements List<unknown> {
  readonly #access: CollectionAccess;

  constructor(access: CollectionAccess) {
    this.#access = access;
  }

  static getEpoch(list: ListHandle): string {
    return list.#access.draft.epoch;
  }

  /** Visits the values from index `start` on, until `visit` returns false. It is static, so that handlers do not see it. */
  static scanValues(
    list: ListHandle,
    start: number,
    isReverse: boolean,
    visit: (value: unknown) => boolean,
  ): Promise<boolean> {
    const access = list.#access;
    const range = { start: formatListKey(list.#clampIndex(start)), end: undefined, isReverse };
    return access.runOperation("subscribe", () =>
      access.draft.scanRange(range, (_, text) => visit(access.decodeEntry(text))),
    );
  }

  get length(): number {
    return this.#access.draft.size;
  }

  get firstIndex(): number {
    return this.#access.draft.firstIndex;
  }

  get(index: number): Promise<unknown> {
    return this.#access.runOperation("get", async () => {
      checkIndex("index", index);
      if (index < this.firstIndex || index >= this.length) return undefined;
      return this.#access.decodeEntry((await this.#access.draft.readValue(formatListKey(index)))!);
    });
  }

  push(value: unknown): Promise<number> {
    return this.#access.runOperation("push", () => {
      this.#access.setEntry(formatListKey(this.length), value);
      return this.#access.draft.size++;
    });
  }

  trimBefore(index: number): Promise<void> {
    return this.#access.runOperation("trimBefore", () => {
      checkIndex("index", index);
      this.#access.assertWritable();
      this.#access.draft.firstIndex = this.#clampIndex(index);
    });
  }

  getRange(range: Range<number> = {}): Promise<[number, unknown][]> {
    return this.#access.runOperation("getRange", async () => {
      checkRange(range, RANGE_OPTION_NAMES);
      const { start = 0, end = this.length, reverse = false, limit } = range;
      checkIndex("start", start);
      checkIndex("end", end);
      const keyRange = {
        start: formatListKey(this.#clampIndex(start)),
        end: formatListKey(this.#clampIndex(end)),
        isReverse: reverse,
      };
      const entries = await this.#access.draft.readRange(keyRange, limit);
      return entries.map(([key, text]): [number, unknown] => [
        parseListKey(key),
        this.#access.decodeEntry(text),
      ]);
    });
  }

  #clampIndex(index: number): number {
    return Math.min(Math.max(index, this.firstIndex), this.length);
  }
}
