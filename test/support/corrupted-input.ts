/** Generators of nearly valid input, which reaches deeper into a decoder than random bytes do. */
import * as fc from "fast-check";
import { encodeValue } from "../../core/codec/value-codec.ts";

export const FUZZ_OPTIONS = { seed: 7, numRuns: 500 };

export const arbitraryText = fc.string({ unit: "binary" });

/** Each edit is an offset, a number of bytes to delete and the bytes to insert. */
const arbitraryEdits = fc.array(fc.tuple(fc.nat(), fc.nat(3), fc.uint8Array({ maxLength: 3 })), {
  minLength: 1,
  maxLength: 3,
});

/** Applies 1 to 3 small edits to each valid input. */
export function corruptBytes(validInput: fc.Arbitrary<Uint8Array | string>): fc.Arbitrary<Buffer> {
  return fc.tuple(validInput, arbitraryEdits).map(([original, edits]) =>
    edits.reduce((bytes: Buffer, [offset, deleteCount, insertedBytes]) => {
      const start = offset % (bytes.length + 1);
      return Buffer.concat([bytes.subarray(0, start), insertedBytes, bytes.subarray(start + deleteCount)]);
    }, Buffer.from(original)),
  );
}

/** Generates valid, corrupted and random text. */
export const mixWithInvalidText = (validText: fc.Arbitrary<string>) =>
  fc.oneof(validText, corruptBytes(validText).map(String), arbitraryText);

export const arbitraryEncodedValue = fc
  .anything({ withMap: true, withSet: true, withBigInt: true, maxDepth: 2, maxKeys: 3 })
  .map((value) => {
    try {
      return encodeValue(value, "value");
    } catch {
      return "";
    }
  });

export const arbitraryCompositeId = fc
  .record({ order: fc.string(), line: fc.jsonValue({ maxDepth: 1 }) })
  .map((id) => JSON.stringify(id));
