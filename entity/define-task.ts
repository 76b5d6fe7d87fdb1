import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isValidName } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import type { QueryContext } from "./context.ts";
import type { TaskDefinition } from "./definition.ts";
import { type AttemptOptions, parseAttemptOptions } from "./retry-options.ts";
import { checkSchema, checkValue, NAME_REQUIREMENT, withErrorPrefix } from "./validate-spec.ts";

const DEFAULT_CONCURRENCY = 100;

/** The first argument of a task's `run`. */
export interface TaskContext extends Pick<QueryContext<never>, "metadata" | "now" | "log" | "use" | "call"> {
  /** The same in every attempt of this task, and different from that of any other. Pass it to the provider. */
  readonly idempotencyKey: string;
  /** 1 plus the number of failed attempts. An attempt that a crash interrupted is repeated with the same number. */
  readonly attempt: number;
  /** The entity that enqueued the task. */
  readonly entity: { readonly type: string; readonly id: string | Readonly<Record<string, string>> };
  /** Aborts at `timeoutMs`, and when the node is evicted or stops waiting for the task. */
  readonly signal: AbortSignal;
}

export interface TaskSpec<Name, Input, Result> extends AttemptOptions {
  /** The task's name, unique in the cluster. Enqueued tasks are stored under it. */
  name: Name;
  /** The maximum number of attempts that run at once on each node. Default: 100. */
  concurrency?: number | undefined;
  /** Runs at least once. A declared error is final; any other error and a timeout are retried. */
  run: (ctx: TaskContext, input: Input) => Result;
}

/**
 * Defines a side effect that a command starts with `ctx.enqueueTask`. Throws `invalid_input` if `spec` is invalid.
 *
 * @example
 * export const charge = defineTask({
 *   name: "charge",
 *   run: (ctx, card: Card) => ctx.use(payments).charge(card, ctx.idempotencyKey, ctx.signal),
 * });
 */
export function defineTask<const Name extends string, Result, Input = undefined, Argument = Input>(
  spec: TaskSpec<Name, Input, Result> & {
    /** A Standard Schema, such as one from Zod, Valibot or ArkType, that validates the argument before each attempt. */
    input?: StandardSchemaV1<Argument, Input>;
  },
): TaskDefinition<Name, Argument, Awaited<Result>>;
export function defineTask(
  spec: TaskSpec<string, never, unknown> & { input?: StandardSchemaV1 },
): TaskDefinition {
  return withErrorPrefix(`task ${quote(String(spec?.name))}`, () => {
    checkValue(isValidName(spec?.name), NAME_REQUIREMENT, spec?.name);
    checkKnownOptions(spec, ["name", "input", "retry", "timeoutMs", "concurrency", "run"], "option");
    const { name, input: schema, concurrency = DEFAULT_CONCURRENCY, run } = spec;
    checkValue(typeof run === "function", "run must be a function", run);
    checkValue(
      Number.isSafeInteger(concurrency) && concurrency >= 1,
      "concurrency must be an integer of at least 1",
      concurrency,
    );
    checkSchema(schema);
    return {
      kind: "shardling.task",
      name,
      schema,
      concurrency,
      run,
      ...parseAttemptOptions(spec),
    } as TaskDefinition;
  });
}
