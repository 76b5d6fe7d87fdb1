/** One traversal of a value rejects what cannot be decoded as it was, and determines whether JSON would preserve it. */
import { ShardlingError } from "../errors.ts";
import { quote } from "../text.ts";
import { toLocalPrototype } from "./local-prototype.ts";

export const MAX_VALUE_BYTES = 512 * 1024;
export const MAX_VALUE_DEPTH = 100;
/** Up to this count, a linear search is faster than a `Set`, which gives each object a hash. */
const MAX_SEARCHED_OBJECTS = 256;

export class UnserializableValueError extends Error {
  path = "";
  code: "invalid_input" | "too_large" = "invalid_input";
}

export class ValueValidator {
  isJsonSafe = true;
  private readonly firstObjects: object[] = [];
  private visitedObjects: Set<object> | undefined;

  visit(value: unknown, depth: number): void {
    if (typeof value === "string" || typeof value === "boolean" || value === null) return;
    if (typeof value === "object") return this.visitObject(value, depth);
    if (typeof value === "function" || typeof value === "symbol")
      throw new UnserializableValueError(`is a ${typeof value}`);
    if (!Number.isFinite(value) || Object.is(value, -0)) this.isJsonSafe = false;
  }

  private visitObject(value: object, depth: number): void {
    if (this.isRepeated(value)) {
      this.isJsonSafe = false;
      return;
    }
    if (depth >= MAX_VALUE_DEPTH) {
      const error = new UnserializableValueError(`is more than ${MAX_VALUE_DEPTH} levels deep`);
      error.code = "too_large";
      throw error;
    }
    let prototype: unknown = Object.getPrototypeOf(value);
    if (prototype !== Object.prototype && prototype !== Array.prototype)
      prototype = toLocalPrototype(prototype as object | null);
    let key: string | number = 0;
    try {
      if (prototype === Array.prototype) {
        const items = value as unknown[];
        // A sparse array can be far longer than anything it holds.
        if (items.length > MAX_VALUE_BYTES)
          throw createTooLargeError("an array in it", `${items.length} items long`);
        for (let index = 0; index < items.length; index++) this.visit(items[(key = index)], depth + 1);
        // Counting is fast, and only holes or a named property can make the count differ.
        if (this.isJsonSafe && Object.values(items).length === items.length) return;
        key = Object.keys(items).at(-1) ?? "0";
        if (!/^(0|[1-9]\d{0,6})$/.test(key))
          throw new UnserializableValueError("is a named property of an array");
        return;
      }
      if (prototype === Object.prototype || prototype === null) {
        if (prototype === null) this.isJsonSafe = false;
        for (key in value) this.visit((value as Record<string, unknown>)[key], depth + 1);
        if (!hasSymbolKey(value)) return;
      } else if (prototype === Map.prototype || prototype === Set.prototype) {
        this.isJsonSafe = false;
        let index = 0;
        for (const [name, item] of (value as Map<unknown, unknown>).entries()) {
          key = prototype === Map.prototype && typeof name === "string" ? name : index++;
          if (name !== item) this.visit(name, depth + 1);
          this.visit(item, depth + 1);
        }
        return;
      }
    } catch (error) {
      if (error instanceof UnserializableValueError && error.code !== "too_large")
        error.path = formatPathSegment(key) + error.path;
      throw error;
    }
    if (prototype === Object.prototype || prototype === null)
      throw new UnserializableValueError("has a symbol as a key");
    if (
      prototype !== Date.prototype &&
      prototype !== Uint8Array.prototype &&
      prototype !== Buffer.prototype
    ) {
      throw new UnserializableValueError(
        `is an instance of ${(value.constructor as { name?: string })?.name || "a class"}`,
      );
    }
    this.isJsonSafe = false;
  }

  /** JSON would turn 2 references to an object into 2 objects. */
  private isRepeated(value: object): boolean {
    const { firstObjects } = this;
    if (firstObjects.length < MAX_SEARCHED_OBJECTS) {
      if (firstObjects.includes(value)) return true;
      firstObjects.push(value);
      return false;
    }
    this.visitedObjects ??= new Set(firstObjects);
    return this.visitedObjects.size === this.visitedObjects.add(value).size;
  }
}

/** Like a string key, a symbol that is not enumerable is not part of the value. */
export function hasSymbolKey(value: object): boolean {
  const symbols = Object.getOwnPropertySymbols(value);
  return symbols.some((symbol) => Object.getOwnPropertyDescriptor(value, symbol)!.enumerable);
}

function formatPathSegment(key: string | number): string {
  if (typeof key === "number") return `[${key}]`;
  return /^[A-Za-z_$][\w$]{0,80}$/.test(key) ? `.${key}` : `[${quote(key)}]`;
}

export function createTooLargeError(label: string, size: string): ShardlingError {
  return new ShardlingError(
    "too_large",
    `${label} is ${size}; the limit is ${MAX_VALUE_BYTES} bytes (512 KiB)`,
  );
}
