import protobuf from "protobufjs";
import { expect, test } from "vitest";
import { exceedsFieldCount } from "../../proto/frame-size.ts";

const Frame = protobuf.loadSync("proto/shardling/v1/shardling.proto").resolveAll().lookupType("Frame");
const columns = Frame.fieldsArray.flatMap((table) =>
  table.resolvedType instanceof protobuf.Type ? table.resolvedType.fieldsArray : [],
);

test.for(columns.map((column) => [column.fullName, column] as const))(
  "the rows of %s count toward a frame's field limit",
  ([, column]) => {
    const table = Frame.fieldsArray.find(({ resolvedType }) => resolvedType === column.parent)!;
    const cell = column.resolvedType ? {} : column.type in protobuf.types.packed ? 1 : "";
    const encodeRows = (rowCount: number) =>
      Frame.encode({ [table.name]: { [column.name]: Array(rowCount).fill(cell) } }).finish();
    expect(exceedsFieldCount(encodeRows(50), 100)).toBe(false);
    expect(exceedsFieldCount(encodeRows(1000), 100)).toBe(true);
  },
);
