import { formatErrorStack, getErrorLogFields, isObject } from "../../core/error-stack.ts";
import { getErrorMessage } from "../../core/errors.ts";
import type { Log, LogFields } from "../../core/runtime.ts";
import type { EntityLog } from "../../entity/context.ts";

const isError = (value: unknown) => Error.isError(value) || value instanceof Error;

/** A logger's own serializer would drop an error, or else copy all of its nested objects. */
function toLogFields(value: unknown): LogFields {
  if (isError(value)) return getErrorLogFields(value);
  if (!isObject(value)) return value === undefined ? {} : { error: getErrorMessage(value) };
  const fields = { ...value };
  for (const name in fields) if (isError(fields[name])) fields[name] = formatErrorStack(fields[name]);
  return fields;
}

/** Returns `ctx.log`. */
export function createEntityLog(log: Log, entityFields: LogFields): EntityLog {
  const bindLevel = (level: keyof Log) => (first: unknown, second?: unknown) => {
    // `console` takes the message first, and pino takes it second.
    const [value, message] =
      typeof first === "string" && typeof second !== "string" ? [second, first] : [first, second];
    const text = getErrorMessage(message ?? (isError(value) ? value : ""));
    log[level]({ ...toLogFields(value), ...entityFields }, text);
  };
  return {
    debug: bindLevel("debug"),
    info: bindLevel("info"),
    warn: bindLevel("warn"),
    error: bindLevel("error"),
  };
}
