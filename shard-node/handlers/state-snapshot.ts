import { decodeValue, isDevalueEncoded } from "../../core/codec/value-codec.ts";
import type { CollectionSet } from "../collections/collection-set.ts";
import type { PageSet } from "../pages/page-set.ts";

/** Below this length, decoding again costs less than retaining the objects. */
const MIN_CACHED_LENGTH = 512;

function deepFreeze<Value>(value: Value): Value {
  if (typeof value !== "object" || value === null || Object.isFrozen(value) || ArrayBuffer.isView(value))
    return value;
  Object.freeze(value);
  for (const item of value instanceof Map || value instanceof Set ? value.values() : Object.values(value))
    deepFreeze(item);
  return value;
}

/** One committed state, which queries share. */
export class StateSnapshot {
  /** Encoded. Undefined if the entity does not exist. */
  readonly state: string | undefined;
  /** Identifies the `LoadedRecord` within its incarnation. */
  readonly loadNumber: number;
  /** How many states that record had committed. */
  readonly commitCount: number;
  readonly collections: CollectionSet | undefined;
  readonly pageSet: PageSet | undefined;
  private decodedState: unknown;

  constructor(
    state: string | undefined,
    loadNumber: number,
    commitCount: number,
    collections?: CollectionSet,
    pageSet?: PageSet,
  ) {
    this.collections = collections;
    this.pageSet = pageSet;
    this.state = state;
    this.loadNumber = loadNumber;
    this.commitCount = commitCount;
  }

  get isCached(): boolean {
    return this.decodedState !== undefined;
  }

  /** Returns a frozen value. `text` is `state`, or the initial state if the entity does not exist. */
  decode(text: string): unknown {
    if (this.decodedState !== undefined) return this.decodedState;
    const state = deepFreeze(decodeValue(text));
    // Freezing does not protect a Map, Set, Date or byte array, so each query gets its own copy of those.
    if (this.state !== undefined && text.length >= MIN_CACHED_LENGTH && !isDevalueEncoded(text))
      this.decodedState = state;
    return state;
  }
}

/** For user code that has no entity state to read. */
export const EMPTY_SNAPSHOT = new StateSnapshot(undefined, 0, 0);
