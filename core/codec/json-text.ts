import type { Codec, Fields } from "./codec.ts";
import { DecodeError } from "./decode-error.ts";

export function encodeJson<Value>(codec: Codec<Value>, value: NoInfer<Value>): string {
  return JSON.stringify(codec.encode(value));
}

/** Returns a faster equivalent of `encodeJson` with `codec.object(fields)`, for a few fields. It builds no second object. */
export function createObjectEncoder<Value>(fields: Fields<Value>): (value: Value) => string {
  const entries = Object.entries(fields as Fields<Record<string, unknown>>).map(
    ([property, [storedName, codec]]) => ({
      property: property as keyof Value,
      firstPrefix: `{${JSON.stringify(storedName)}:`,
      prefix: `,${JSON.stringify(storedName)}:`,
      codec,
    }),
  );
  return (value) => {
    let text = "";
    for (const { property, firstPrefix, prefix, codec } of entries) {
      const field = value[property];
      if (field !== undefined)
        text += (text === "" ? firstPrefix : prefix) + JSON.stringify(codec.encode(field));
    }
    return text === "" ? "{}" : `${text}}`;
  };
}

/** Throws `DecodeError`. */
export function decodeJson<Value>(codec: Codec<Value>, text: string): Value {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    // The SyntaxError's message quotes `text`.
    throw new DecodeError("valid JSON");
  }
  return codec.decode(json);
}
