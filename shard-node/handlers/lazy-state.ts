/**
 * Decodes each large top-level field of a state only if a handler reads it, and encodes it again only then. So a command
 * costs what it uses, not what the entity holds. The fields are accessors of a plain object, because `structuredClone`
 * would reject a proxy.
 */
import { inspect } from "node:util";
import { checkSize, isJsonSafe } from "../../core/codec/value-codec.ts";
import { hasSymbolKey } from "../../core/codec/value-validator.ts";

/** Below these lengths, decoding everything is faster. */
const MIN_STATE_LENGTH = 1024;
const MIN_LAZY_FIELD_LENGTH = 256;
/** An object with more fields is a dictionary, which 1 `JSON.stringify` encodes faster. */
const MAX_FIELD_COUNT = 64;
/**
 * Accessors make a command that reads every large field about 20% slower. After this many such commands in a row, only
 * 1 command in this many gets them, to detect when they pay again.
 */
const PROBE_INTERVAL = 8;

interface FieldRange {
  readonly name: string;
  readonly start: number;
  readonly end: number;
}

/** Where the large fields are in an encoded state. It is not stored. */
export interface StateLayout {
  readonly text: string;
  /** `text` with 0 as the value of each large field. */
  readonly outline: string;
  readonly largeFields: readonly FieldRange[];
  /** How many of the latest commands in a row left no field undecoded. */
  readonly fullReadCount: number;
}

/** A large field of 1 handler's state. It holds either its text or its value. */
class LazyField {
  text: string | undefined;
  private value: unknown;
  /** Its identity shows that the handler has not deleted or redefined the field. */
  readonly getter = (): unknown => {
    if (this.text !== undefined) this.setValue(JSON.parse(this.text));
    return this.value;
  };

  constructor(text: string) {
    this.text = text;
  }

  setValue(value: unknown): void {
    this.text = undefined;
    this.value = value;
  }

  /**
   * Replaces `value` by its encoding `text`, if the field holds it. V8 allocates accessors in the old generation, so
   * every object that one still refers to would be copied there too, and would stay until a full garbage collection.
   */
  releaseValue(value: unknown, text: string): void {
    if (this.value !== value) return;
    this.text = text;
    this.value = undefined;
  }
}

function copyFields(this: object): object {
  return { ...this };
}

function createSetter(name: string, field: LazyField): (value: unknown) => void {
  // Its receiver may be a copy of the state, or inherit from it. Only a sealed one keeps the accessor.
  return function (this: object, value) {
    if (!Reflect.defineProperty(this, name, { value, writable: true, enumerable: true, configurable: true }))
      field.setValue(value);
  };
}

/** One handler's copy of a state. */
export class LazyState {
  readonly value: object;
  readonly fields = new Map<string, LazyField>();
  private readonly previousFullReadCount: number;

  constructor({ text, outline, largeFields, fullReadCount }: StateLayout) {
    this.previousFullReadCount = fullReadCount;
    this.value = JSON.parse(outline) as object;
    for (const { name, start, end } of largeFields) {
      const field = new LazyField(text.slice(start, end));
      this.fields.set(name, field);
      Object.defineProperty(this.value, name, { get: field.getter, set: createSetter(name, field) });
    }
    // Otherwise `console.log` would print "[Getter/Setter]".
    if (largeFields.length > 0) Object.defineProperty(this.value, inspect.custom, { value: copyFields });
  }

  /** Returns the `fullReadCount` of the next state. */
  countFullReads(): number {
    for (const { text } of this.fields.values()) if (text !== undefined) return 0;
    return this.previousFullReadCount + 1;
  }
}

/** Whether `encodeFields` is likely to pay for the successor of the encoded state `text`. */
export const isLargeObject = (text: string) => text.length >= MIN_STATE_LENGTH && text.startsWith("{");

/**
 * The result's `text` equals that of `encodeValue`. It is undefined unless `state` is a plain object that JSON preserves.
 * `lazyState` is what the handler started with. A later read of one of its fields may return a new copy.
 * `hasOtherReader` means that the result is also decoded by code whose reads are not counted.
 */
export function encodeFields(
  state: unknown,
  lazyState: LazyState | undefined,
  hasOtherReader = false,
): StateLayout | undefined {
  if (typeof state !== "object" || state === null || Object.getPrototypeOf(state) !== Object.prototype)
    return undefined;
  const fullReadCount = hasOtherReader ? 0 : (lazyState?.countFullReads() ?? 0);
  const isEager = fullReadCount > PROBE_INTERVAL && fullReadCount % PROBE_INTERVAL !== 0;
  if (isEager && lazyState!.fields.size === 0)
    return isJsonSafe(state) ? createEagerLayout(JSON.stringify(state), fullReadCount) : undefined;
  const layout = encodeEachField(state, lazyState, fullReadCount);
  return layout && isEager ? createEagerLayout(layout.text, fullReadCount) : layout;
}

/** Returns a layout without lazy fields. */
function createEagerLayout(text: string, fullReadCount: number): StateLayout {
  checkSize(text, "state");
  return { text, outline: text, largeFields: [], fullReadCount };
}

function encodeEachField(
  state: object,
  lazyState: LazyState | undefined,
  fullReadCount: number,
): StateLayout | undefined {
  const names = Object.keys(state);
  if (names.length > MAX_FIELD_COUNT || hasSymbolKey(state)) return undefined;
  const unreadTexts = names.map((name) => {
    const field = lazyState?.fields.get(name);
    return field?.text !== undefined && Object.getOwnPropertyDescriptor(state, name)!.get === field.getter
      ? field.text
      : undefined;
  });
  const values = names.map((name, index) =>
    unreadTexts[index] ? 0 : (state as Record<string, unknown>)[name],
  );
  if (!isJsonSafe(values)) return undefined;

  const largeFields: FieldRange[] = [];
  let [text, outline] = ["{", "{"];
  for (const [index, name] of names.entries()) {
    const prefix = `${index > 0 ? "," : ""}${JSON.stringify(name)}:`;
    const fieldText = unreadTexts[index] ?? JSON.stringify(values[index]);
    const isLarge = fieldText.length >= MIN_LAZY_FIELD_LENGTH;
    text += prefix + fieldText;
    outline += prefix + (isLarge ? "0" : fieldText);
    if (isLarge) largeFields.push({ name, start: text.length - fieldText.length, end: text.length });
  }
  text += "}";
  checkSize(text, "state");
  for (const { name, start, end } of largeFields)
    lazyState?.fields.get(name)?.releaseValue(values[names.indexOf(name)], text.slice(start, end));
  return { text, outline: `${outline}}`, largeFields, fullReadCount };
}
