/** Bounds a frame's decoded size before decoding it, because every 2 bytes of a frame can become an object. */
import protobuf from "protobufjs/minimal.js";

/** The protobuf tags of `Frame.calls` and `Frame.replies`, whose nested fields are counted too. */
const TABLE_TAGS = [0x0a, 0x12];
/** The tags of their packed columns, which count as 1 field per 8 bytes. A test checks this list against the schema. */
const PACKED_COLUMN_TAGS = [0x12, 0x1a, 0x32, 0x3a, 0x42, 0x4a];

/** Throws if `frame` is malformed. */
export function exceedsFieldCount(frame: Uint8Array, maxFieldCount: number): boolean {
  const reader = protobuf.Reader.create(frame);
  for (let fieldCount = 1, tableEnd = 0; reader.pos < reader.len; fieldCount++) {
    const tag = reader.uint32();
    const valueStart = reader.pos;
    if (valueStart > tableEnd && TABLE_TAGS.includes(tag)) tableEnd = reader.uint32() + reader.pos;
    else reader.skipType(tag & 7);
    if (valueStart <= tableEnd && PACKED_COLUMN_TAGS.includes(tag))
      fieldCount += (reader.pos - valueStart) >> 3;
    if (fieldCount > maxFieldCount) return true;
  }
  return false;
}
