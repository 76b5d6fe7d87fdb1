import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";

/** A dependency that all handlers on a node share through `ctx.use`, such as a connection pool or an API client. */
export interface Resource<Value = unknown> {
  /** Creates the value on its first use on a node. It may be async. */
  open(): Value;
  /** Disposes of the value when the node stops. */
  close?(value: Awaited<Value>): unknown;
}

/** Defines a resource. A test can replace it with the `resources` option of a node or test cluster. */
export function defineResource<Value>(resource: Resource<Value>): Resource<Value> {
  if (typeof resource?.open === "function") return resource;
  throwInvalidInput(
    `a resource needs an open function; open is ${describeValue((resource as { open?: unknown } | undefined)?.open)}`,
  );
}
