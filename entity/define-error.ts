import type { StandardSchemaV1 } from "@standard-schema/spec";
import { describeValue } from "../core/describe-value.ts";
import { isObject } from "../core/error-stack.ts";
import { ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { formatSchemaIssues } from "../core/schema-issues.ts";

/** The data shares `cause` with these fields. */
const RESERVED_FIELDS = ["name", "message"] as const;

type ErrorData = object & { name?: never; message?: never };

/** What a handler throws and a caller catches. */
export interface DeclaredError<Name extends string = string, Data = unknown> extends ShardlingError {
  readonly code: "rejected";
  readonly cause: Data & { name: Name; message: string };
}

/** The result of `defineError`. */
export interface ErrorDefinition<Name extends string = string, Input = {}, Data = Input> {
  /** `message` defaults to the error's name. */
  new (
    ...args: {} extends Input ? [data?: Input, message?: string] : [data: Input, message?: string]
  ): DeclaredError<Name, Data>;
  readonly name: Name;
  /** Tests a caught error, the `error` of a `SendFailure`, or the `error` of an HTTP response. */
  readonly is: (error: unknown) => error is DeclaredError<Name, Data>;
}

/** A `rejected` error that is not declared has an `errorId`, so one that merely has the same name does not match. */
export function isDeclaredError(error: unknown): error is DeclaredError {
  if (!isObject(error) || error.code !== "rejected" || error.errorId !== undefined) return false;
  const { cause } = error;
  return (
    isObject(cause) &&
    !Error.isError(cause) &&
    RESERVED_FIELDS.every((field) => typeof cause[field] === "string")
  );
}

function parseErrorData(name: string, schema: StandardSchemaV1 | undefined, input: unknown): object {
  const result = schema ? schema["~standard"].validate(input) : { value: input };
  if ("then" in result) throw new TypeError(`the schema of ${name} must be synchronous`);
  if (result.issues)
    throw new TypeError(`the data of ${name} is not valid: ${formatSchemaIssues(result.issues)}`);
  const data = result.value;
  if (!isObject(data) || Array.isArray(data))
    throw new TypeError(`the data of ${name} must be an object; got ${describeValue(data)}`);
  const reservedField = RESERVED_FIELDS.find((field) => field in data);
  if (reservedField) throw new TypeError(`the data of ${name} has the reserved field "${reservedField}"`);
  return data;
}

/**
 * Declares a business error. Its data reaches the caller whole, and it is not logged. `schema` is a Standard Schema.
 *
 * @example
 * export const SeatTaken = defineError("SeatTaken", z.object({ seat: z.string() }));
 * throw new SeatTaken({ seat: "14C" }); // in a handler
 * if (SeatTaken.is(error)) console.log(error.cause.seat); // in a caller
 */
export function defineError<Name extends string>(
  name: Name,
): ErrorDefinition<Name, Record<string, never>, {}>;
export function defineError<Name extends string, Input, Data extends ErrorData>(
  name: Name,
  schema: StandardSchemaV1<Input, Data>,
): ErrorDefinition<Name, Input, Data>;
export function defineError<Data extends ErrorData>(name: string): ErrorDefinition<string, Data>;
export function defineError(name: string, schema?: StandardSchemaV1): unknown {
  if (typeof name !== "string" || !/^[A-Za-z][\w.-]{0,99}$/.test(name))
    throwInvalidInput(
      `an error's name must be a letter and then up to 99 letters, digits and _ . -; got ${describeValue(name)}`,
    );
  if (schema !== undefined && typeof schema?.["~standard"]?.validate !== "function")
    throwInvalidInput(`the schema of ${name} must be a Standard Schema; got ${describeValue(schema)}`);
  const is = (error: unknown) => isDeclaredError(error) && error.cause.name === name;
  const definition = class extends ShardlingError {
    static readonly is = is;
    // So that `assert.rejects` and `toThrow` accept the definition, although a caller's error is not its instance.
    static override readonly [Symbol.hasInstance] = is;

    constructor(data: unknown = {}, message = name) {
      super("rejected", message, {
        cause: { name, message: String(message), ...parseErrorData(name, schema, data) },
      });
    }
  };
  return Object.defineProperty(definition, "name", { value: name });
}
