/** Names the invalid field and its expected type. It never includes the value, which may be user data. */
export class DecodeError extends Error {
  readonly expected: string;
  readonly path: readonly (string | number)[];

  constructor(expected: string, path: readonly (string | number)[] = []) {
    super(`${path.length === 0 ? "the value" : `field ${path.join(".")}`} must be ${expected}`);
    this.expected = expected;
    this.path = path;
  }
}

/** The path is built while the error propagates, so valid input does not pay for it. */
export function decodeChild<Value>(
  codec: { decode: (json: unknown) => Value },
  json: unknown,
  pathSegment: string | number,
): Value {
  try {
    return codec.decode(json);
  } catch (error) {
    throw error instanceof DecodeError
      ? new DecodeError(error.expected, [pathSegment, ...error.path])
      : error;
  }
}
