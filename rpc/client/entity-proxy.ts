/** Entity references: proxies that validate a method call's arguments and pass them to an `RpcClient`. */
import { decodeValue, encodeValue } from "../../core/codec/value-codec.ts";
import { getErrorMessage, ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { checkIdText, encodeId } from "../../core/ids.ts";
import { describeValue } from "../../core/describe-value.ts";
import { checkKnownOptions } from "../../core/validate-options.ts";
import { isTransactionDefinition } from "../../entity/definition.ts";
import { type CallOptions, RESERVED_METHOD_NAMES } from "../../entity/reference.ts";
import { encodeMetadata } from "../call-metadata.ts";
import type { CallTarget } from "../calls.ts";
import { checkName, checkTimeout } from "../validation.ts";
import type { RpcCallOptions, RpcClient } from "./rpc-client.ts";

export type MethodInvoker = (method: string, input: unknown, options: unknown) => unknown;

const EMPTY_OPTIONS: CallOptions = {};
export const CALL_OPTION_NAMES = ["idempotencyKey", "timeoutMs", "signal", "caller", "metadata"];

const METHOD_PROXY_HANDLER: ProxyHandler<{ invoke: MethodInvoker }> = {
  get(target, name) {
    if (typeof name === "symbol" || RESERVED_METHOD_NAMES.has(name))
      return Reflect.get(Object.prototype, name);
    return (input: unknown, options: unknown) => target.invoke(name, input, options);
  },
  ownKeys: () => [],
};

/** Returns an object that passes every method call to `invoke`. The entity's node checks that the method exists. */
export function createMethodProxy(invoke: MethodInvoker): object {
  return new Proxy({ invoke }, METHOD_PROXY_HANDLER);
}

export function createCallTarget(type: string, id: unknown): CallTarget {
  checkName(type, "type");
  const encodedId = encodeId(id);
  return { type, id: encodedId.id, composite: encodedId.composite };
}

/** The option `metadata` overrides the entries of `inheritedMetadata`, which is encoded. */
export function parseCallOptions(options: unknown, inheritedMetadata = ""): RpcCallOptions {
  if (options === undefined) return EMPTY_OPTIONS;
  if (typeof options !== "object" || options === null) {
    // The value is probably application data, so the message has only its type.
    throwInvalidInput(
      `call options must be an object; got ${options === null ? "null" : `a ${typeof options}`}. ` +
        "A method takes one argument, then call options; pass several values as an object",
    );
  }
  checkKnownOptions(options, CALL_OPTION_NAMES, "call option");
  const { idempotencyKey, timeoutMs, signal, caller, metadata } = options as CallOptions;
  if (idempotencyKey !== undefined) checkIdText(idempotencyKey, "idempotencyKey");
  if (caller !== undefined) checkIdText(caller, "caller");
  if (timeoutMs !== undefined) checkTimeout(timeoutMs);
  if (signal !== undefined && !(signal instanceof AbortSignal))
    throwInvalidInput(`signal must be an AbortSignal; got ${describeValue(signal)}`);
  return metadata === undefined
    ? options
    : { ...options, encodedMetadata: encodeMetadata(metadata, inheritedMetadata) };
}

/** Neither this function nor the proxy's methods throw: every error, including an invalid `id`, rejects the call. */
export function createEntityProxy(rpcClient: RpcClient, type: string, id: unknown): object {
  let target: CallTarget | undefined;
  // The application may mutate the object for its next id.
  const idCopy = typeof id === "object" && id !== null && !Array.isArray(id) ? { ...id } : id;
  return createMethodProxy((method, input, options) => {
    try {
      target ??= createCallTarget(type, idCopy);
      checkName(method, "method");
      const encodedInput = encodeValue(input, "argument");
      return rpcClient.call(target, method, encodedInput, parseCallOptions(options), decodeValue);
    } catch (error) {
      return rejectCall(error);
    }
  });
}

/** It never throws. `transaction` is a definition or a name. */
export function callTransaction(
  rpcClient: RpcClient,
  transaction: unknown,
  input: unknown,
  options: unknown,
): Promise<unknown> {
  try {
    const name = isTransactionDefinition(transaction) ? transaction.name : transaction;
    if (typeof name !== "string")
      throwInvalidInput(
        `runTransaction takes a transaction definition or its name; got ${describeValue(name)}`,
      );
    const callOptions = parseCallOptions(options);
    const target = rpcClient.getTransactionTarget(name, callOptions.idempotencyKey);
    return rpcClient.call(target, name, encodeValue(input, "argument"), callOptions, decodeValue);
  } catch (error) {
    return rejectCall(error);
  }
}

function rejectCall(error: unknown): Promise<never> {
  return Promise.reject(
    error instanceof ShardlingError
      ? error
      : new ShardlingError("invalid_input", getErrorMessage(error), { cause: error }),
  );
}
