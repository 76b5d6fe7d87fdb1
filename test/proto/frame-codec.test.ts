import * as fc from "fast-check";
import { expect, test } from "vitest";
import { decodeFrame, encodeFrame } from "../../proto/frame-codec.ts";
import { createCall } from "../../rpc/calls.ts";
import { createReply } from "../../rpc/replies.ts";

const NON_DEFAULT_VALUES = {
  string: fc.string({ unit: "grapheme", minLength: 1 }),
  number: fc.integer({ min: 1, max: 4 }),
  boolean: fc.constant(true),
};

/** Generates rows that differ from `defaultRow` in 1 field, which exposes a field that the kind comparison omits. */
const generateRows = (defaultRow: object) =>
  fc.array(
    fc.oneof(
      ...Object.entries(defaultRow).map(([name, defaultValue]) =>
        NON_DEFAULT_VALUES[typeof defaultValue].map((value) => ({ ...defaultRow, [name]: value })),
      ),
    ),
    { maxLength: 40, size: "max" },
  );

test("encoding and decoding a frame preserves every field of its calls and replies, in order", async () => {
  const property = fc.property(
    generateRows(createCall({ type: "", id: "", composite: false }, "", "", "", 0)),
    generateRows(createReply(0, "")),
    fc.boolean(),
    (calls, replies, ping) => {
      expect(decodeFrame(encodeFrame({ calls, replies, ping }))).toMatchObject({ calls, replies, ping });
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
