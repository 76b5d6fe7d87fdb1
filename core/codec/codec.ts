/**
 * Combinators that convert typed values to and from JSON. Every stored name is spelled out, so renaming a property
 * does not change the stored format, and a codec stops compiling when its type gains, loses or renames a property.
 */
import { DecodeError, decodeChild } from "./decode-error.ts";

/** The members are properties rather than methods, so that the compiler checks `Value` in both directions. */
export interface Codec<Value, Decoded = Value> {
  readonly encode: (value: Value) => unknown;
  /** Throws `DecodeError`. */
  readonly decode: (json: unknown) => Decoded;
}

export type Fields<Value> = {
  [Property in keyof Value]-?: [storedName: string, codec: Codec<Value[Property]>];
};

type JsonObject = Record<string, unknown>;

function requireObject(json: unknown): JsonObject {
  if (typeof json === "object" && json !== null && !Array.isArray(json)) return json as JsonObject;
  throw new DecodeError("an object");
}

function primitive<Value>(expected: string, isValid: (json: unknown) => boolean): Codec<Value> {
  return {
    encode: (value) => value,
    decode(json) {
      if (isValid(json)) return json as Value;
      throw new DecodeError(expected);
    },
  };
}

export const string = primitive<string>("a string", (json) => typeof json === "string");
export const number = primitive<number>("a finite number", Number.isFinite);
export const boolean = primitive<boolean>("a boolean", (json) => typeof json === "boolean");

export function literal<const Values extends (string | boolean)[]>(...values: Values): Codec<Values[number]> {
  const expected = values.map((value) => JSON.stringify(value)).join(" or ");
  return primitive(expected, (json) => (values as unknown[]).includes(json));
}

/** Stores the values that satisfy `isPlain` unchanged, and all others with `codec`. */
function plainOr<Plain>(isPlain: (value: unknown) => value is Plain) {
  return <Value, Decoded>(codec: Codec<Value, Decoded>): Codec<Value | Plain, Decoded | Plain> => ({
    encode: (value) => (isPlain(value) ? value : codec.encode(value)),
    decode: (json) => (isPlain(json) ? json : codec.decode(json)),
  });
}

export const optional = plainOr((value) => value === undefined);
export const nullable = plainOr((value) => value === null);
export const stringOr = plainOr((value) => typeof value === "string");

export function array<Item>(codec: Codec<Item>): Codec<readonly Item[], Item[]> {
  return {
    encode: (items) => items.map((item) => codec.encode(item)),
    decode(json) {
      if (!Array.isArray(json)) throw new DecodeError("an array");
      return json.map((item, index) => decodeChild(codec, item, index));
    },
  };
}

export function tuple<Items extends unknown[]>(
  ...codecs: { [Index in keyof Items]: Codec<Items[Index]> }
): Codec<Items> {
  return {
    encode: (items) => codecs.map((codec, index) => codec.encode(items[index])),
    decode(json) {
      if (!Array.isArray(json) || json.length !== codecs.length)
        throw new DecodeError(`an array of length ${codecs.length}`);
      return codecs.map((codec, index) => decodeChild(codec, json[index], index)) as Items;
    },
  };
}

/** Its keys may be user data, so an error's path has "*" instead. */
export function dictionary<Item>(codec: Codec<Item>): Codec<Record<string, Item>> {
  const mapValues = <From, To>(source: Record<string, From>, convert: (item: From) => To) =>
    Object.fromEntries(Object.entries(source).map(([key, item]) => [key, convert(item)]));
  return {
    encode: (items) => mapValues(items, codec.encode),
    decode: (json) => mapValues(requireObject(json), (item) => decodeChild(codec, item, "*")),
  };
}

/** Encodes only `fields`, in their order. Decoding ignores other fields. Both omit undefined values. */
export function object<Value>(fields: Fields<Value>): Codec<Value> {
  const entries = Object.entries(fields as Fields<JsonObject>).map(([property, [storedName, codec]]) => ({
    property,
    storedName,
    codec,
  }));
  return {
    encode(value) {
      const json: JsonObject = {};
      for (const { property, storedName, codec } of entries) {
        const field = (value as JsonObject)[property];
        if (field !== undefined) json[storedName] = codec.encode(field);
      }
      return json;
    },
    decode(json) {
      const source = requireObject(json);
      const value: JsonObject = {};
      for (const { property, storedName, codec } of entries) {
        const field = decodeChild(codec, source[storedName], storedName);
        if (field !== undefined) value[property] = field;
      }
      return value as Value;
    },
  };
}

type VariantFields<Value, Tag extends keyof Value, Name> = Value extends unknown
  ? Name extends Value[Tag]
    ? Fields<Omit<Value, Tag>>
    : never
  : never;

export type Variants<Value extends Record<Tag, string>, Tag extends string> = {
  [Name in Value[Tag]]: VariantFields<Value, Tag, Name>;
};

/** A union that the property `tag` discriminates. `variants` has the other fields for each value of `tag`. */
export function union<Value extends Record<Tag, string>, Tag extends string>(
  tag: Tag,
  storedTag: string,
  variants: Variants<Value, Tag>,
): Codec<Value> {
  const tagCodec = literal(...Object.keys(variants));
  const codecs = new Map(
    Object.entries<object>(variants).map(([name, fields]) => [
      name,
      object<Value>({ [tag]: [storedTag, tagCodec], ...fields } as Fields<Value>),
    ]),
  );
  return {
    encode: (value) => codecs.get(value[tag])!.encode(value),
    decode: (json) =>
      codecs.get(decodeChild(tagCodec, requireObject(json)[storedTag], storedTag))!.decode(json),
  };
}
