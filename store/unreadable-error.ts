import { getErrorMessage, ShardlingError } from "../core/errors.ts";

export function createUnreadableError(subject: string, reason: string): ShardlingError {
  return new ShardlingError("unreadable", `${subject} cannot be used and was not modified: ${reason}`);
}

export function decodeOrThrowUnreadable<Value>(subject: string, decode: () => Value): Value {
  try {
    return decode();
  } catch (error) {
    // A parser's message quotes the text, which is the entity's private state.
    throw createUnreadableError(
      subject,
      `it is corrupt (${error instanceof SyntaxError ? "not valid JSON" : getErrorMessage(error)})`,
    );
  }
}
