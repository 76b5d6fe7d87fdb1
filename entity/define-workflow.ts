import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isValidName } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import type { WorkflowDefinition } from "./definition.ts";
import { checkSchema, checkValue, NAME_REQUIREMENT, withErrorPrefix } from "./validate-spec.ts";
import type { WorkflowContext } from "./workflow-context.ts";

const DEFAULT_RETENTION_MS = 7 * 24 * 3_600_000;
/** A caller must be able to read the result before it is deleted. */
const MIN_RETENTION_MS = 1000;
/** The name is part of an entity type's name, which has at most 128 characters. */
const MAX_WORKFLOW_NAME_LENGTH = 100;
const OPTION_NAMES = ["name", "input", "signals", "version", "retentionMs", "run"];

type SignalSchemas = Readonly<Record<string, StandardSchemaV1>>;

type SignalValues<Schemas extends SignalSchemas, Side extends "input" | "output"> = [keyof Schemas] extends [
  never,
]
  ? Record<string, any>
  : { [Name in keyof Schemas]: NonNullable<Schemas[Name]["~standard"]["types"]>[Side] };

export interface WorkflowSpec<Name, Argument, Input, Result, Schemas extends SignalSchemas> {
  /** The workflow's name, unique in the cluster. Run ids are scoped to it. */
  name: Name;
  /** A Standard Schema, such as one from Zod, Valibot or ArkType, that validates the input when a run starts. */
  input?: StandardSchemaV1<Argument, Input>;
  /** A Standard Schema for the value of each signal, by name. Default: any name and value is accepted. */
  signals?: Schemas;
  /** A run keeps the version at which it started, as `ctx.version`. Default: 1. */
  version?: number;
  /** How long an ended run is stored. Its id can then be started again. Default: 7 days. `Infinity` keeps it. */
  retentionMs?: number;
  /** It is replayed from its start whenever the run is loaded, so it must be deterministic and await only `ctx`. */
  run: (ctx: WorkflowContext<SignalValues<NoInfer<Schemas>, "output">>, input: Input) => Result;
}

/**
 * Defines a durable workflow. Throws `invalid_input` if `spec` is invalid.
 *
 * @example
 * export const signUp = defineWorkflow({
 *   name: "signUp",
 *   async run(ctx, address: string) {
 *     await ctx.runStep("invite", ({ idempotencyKey }) => sendInvitation(address, idempotencyKey));
 *     await ctx.waitForSignal("confirmed", { timeoutMs: 86_400_000 });
 *     return ctx.callEntity("activate", user, address).activate();
 *   },
 * });
 */
export function defineWorkflow<
  const Name extends string,
  Result,
  Input = undefined,
  Argument = Input,
  Schemas extends SignalSchemas = {},
>(
  spec: WorkflowSpec<Name, Argument, Input, Result, Schemas>,
): WorkflowDefinition<Name, Argument, Awaited<Result>, SignalValues<Schemas, "input">>;
export function defineWorkflow(
  spec: WorkflowSpec<string, unknown, unknown, unknown, SignalSchemas>,
): WorkflowDefinition {
  return withErrorPrefix(`workflow ${quote(String(spec?.name))}`, () => {
    checkValue(isValidName(spec?.name), NAME_REQUIREMENT, spec?.name);
    checkKnownOptions(spec, OPTION_NAMES, "option");
    const { name, input: schema, signals, version = 1, retentionMs = DEFAULT_RETENTION_MS, run } = spec;
    checkValue(
      name.length <= MAX_WORKFLOW_NAME_LENGTH,
      `name may have at most ${MAX_WORKFLOW_NAME_LENGTH} characters`,
      name.length,
    );
    checkValue(typeof run === "function", "run must be a function", run);
    checkValue(
      Number.isSafeInteger(version) && version > 0,
      "version must be an integer of at least 1",
      version,
    );
    checkValue(
      typeof retentionMs === "number" && retentionMs >= MIN_RETENTION_MS,
      `retentionMs must be a number of at least ${MIN_RETENTION_MS}`,
      retentionMs,
    );
    checkSchema(schema);
    const signalSchemas = signals === undefined ? undefined : parseSignalSchemas(signals);
    return { kind: "shardling.workflow", name, schema, signalSchemas, version, retentionMs, run };
  });
}

function parseSignalSchemas(signals: SignalSchemas): Map<string, StandardSchemaV1> {
  checkValue(typeof signals === "object" && signals !== null, "signals must be an object", signals);
  const entries = Object.entries(signals);
  for (const [name, schema] of entries)
    checkValue(
      typeof schema?.["~standard"]?.validate === "function",
      `signal ${quote(name)} must have a Standard Schema`,
      schema,
    );
  return new Map(entries);
}
