import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isValidName } from "../core/ids.ts";
import { quote } from "../core/text.ts";
import { checkKnownOptions } from "../core/validate-options.ts";
import type { QueryContext } from "./context.ts";
import type { EntityDefinition, TransactionDefinition } from "./definition.ts";
import type { IdArgument, ParticipantReference } from "./reference.ts";
import { checkSchema, checkValue, NAME_REQUIREMENT, withErrorPrefix } from "./validate-spec.ts";

/** Names 1 entity that a transaction locks. */
export interface DeclaredEntity<Definition extends EntityDefinition = EntityDefinition> {
  readonly definition: Definition;
}

export type DeclareEntity = <Definition extends EntityDefinition>(
  definition: Definition,
  id: IdArgument<Definition>,
) => DeclaredEntity<Definition>;

export type DeclaredEntities = Readonly<Record<string, DeclaredEntity | readonly DeclaredEntity[]>>;

type Participant<Declared> =
  Declared extends DeclaredEntity<infer Definition>
    ? ParticipantReference<Definition>
    : { readonly [Index in keyof Declared]: Participant<Declared[Index]> };

/** The result of `entities`, with a reference in place of each declared entity. */
export type Participants<Declared> = { readonly [Name in keyof Declared]: Participant<Declared[Name]> };

/** The third argument of a transaction's `run`. */
export type TransactionContext = Pick<QueryContext<never>, "caller" | "metadata" | "now" | "signal" | "log">;

export interface TransactionSpec<Name, Input, Declared, Result> {
  /** The transaction's name, unique in the cluster. Idempotency keys are scoped to it. */
  name: Name;
  /** Names every entity that `run` may call: at most 100. It must be synchronous. */
  entities: (input: Input, entity: DeclareEntity) => Declared;
  /**
   * Calls the entities' commands and queries. If it throws or any call fails, nothing changes. It may run more than once,
   * and only 1 run commits.
   */
  run: (participants: Participants<Declared>, input: Input, ctx: TransactionContext) => Result;
}

/**
 * Defines a strictly serializable transaction over several entities. Throws `invalid_input` if `spec` is invalid.
 *
 * @example
 * export const transfer = defineTransaction({
 *   name: "transfer",
 *   input: z.object({ from: z.string(), to: z.string(), cents: z.int().positive() }),
 *   entities: ({ from, to }, entity) => ({ from: entity(account, from), to: entity(account, to) }),
 *   async run({ from, to }, { cents }) {
 *     await from.withdraw(cents);
 *     return to.deposit(cents);
 *   },
 * });
 */
export function defineTransaction<
  const Name extends string,
  Declared extends DeclaredEntities,
  Result,
  Input = undefined,
  Argument = Input,
>(
  spec: TransactionSpec<Name, Input, Declared, Result> & {
    /** A Standard Schema, such as one from Zod, Valibot or ArkType, that validates the argument. */
    input?: StandardSchemaV1<Argument, Input>;
  },
): TransactionDefinition<Name, Argument, Awaited<Result>>;
export function defineTransaction(
  spec: Pick<TransactionDefinition, "name" | "entities" | "run"> & { input?: StandardSchemaV1 },
): TransactionDefinition {
  return withErrorPrefix(`transaction ${quote(String(spec?.name))}`, () => {
    checkValue(isValidName(spec?.name), NAME_REQUIREMENT, spec?.name);
    checkKnownOptions(spec, ["name", "input", "entities", "run"], "option");
    const { name, input: schema, entities, run } = spec;
    checkValue(typeof entities === "function", "entities must be a function", entities);
    checkValue(typeof run === "function", "run must be a function", run);
    checkSchema(schema);
    return { kind: "shardling.transaction", name, schema, entities, run };
  });
}
