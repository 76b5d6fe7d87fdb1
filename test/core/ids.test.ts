import { expect, test } from "vitest";
import { encodeId, formatEntityLabel } from "../../core/ids.ts";
import { captureThrownError } from "../support/outcomes.ts";

test("a string id of 1 to 512 bytes is encoded unchanged", () => {
  for (const id of ["a", "\0", "x".repeat(512), "é".repeat(256), "😀".repeat(128)])
    expect(encodeId(id)).toEqual({ id, composite: false });
});

test("attribute order and the type of an integer do not change a composite id", () => {
  expect(encodeId({ order: "o", line: 1 })).toEqual(encodeId({ line: "1", order: "o" }));
});

test.for<[string, unknown]>([
  ["id is empty", ""],
  ["id is 513 bytes long", "x".repeat(513)],
  ["id is 514 bytes long", "é".repeat(257)],
  ["id has a lone surrogate", "a\ud800"],
  ["id is of type number", 7],
  ["id is of type undefined", undefined],
  ["id is null", null],
  ["id is of type object", ["a"]],
  ["id is an object with no attributes", {}],
  ['id attribute "a" is empty', { a: "" }],
  ['id attribute "a" is of type undefined', { a: undefined }],
  ['id attribute "half" is of type number', { half: 1.5 }],
  ['id attribute "inexact" is of type number', { inexact: 2 ** 53 }],
  ["over all its attributes, is 513 bytes long", { a: "x".repeat(256), b: "x".repeat(257) }],
])("an invalid id is rejected: %s", ([message, id]) => {
  expect(captureThrownError(() => encodeId(id))).toMatchObject({
    code: "invalid_input",
    message: expect.stringContaining(message),
  });
});

test("an id in a message cannot control a terminal", () => {
  expect(formatEntityLabel("account", encodeId("\x1b[2J\u202e\n"))).toBe('account "\\u001b[2J\\u202e\\n"');
});
