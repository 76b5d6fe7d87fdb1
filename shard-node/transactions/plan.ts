/** Validates a transaction's input and runs its `entities` function. Both are user code. */
import { describeValue } from "../../core/describe-value.ts";
import { ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { type EncodedId, encodeId } from "../../core/ids.ts";
import { quote } from "../../core/text.ts";
import { type EntityDefinition, isEntityDefinition, type Method } from "../../entity/definition.ts";
import { hashShardKey } from "../../placement/ring.ts";
import { BUILT_IN_PREFIX, getShardKey, parseId } from "../../placement/type-catalog.ts";
import type { ActivationTable } from "../activation/activation-table.ts";
import { EntityIdentity } from "../activation/entity-identity.ts";
import { HandlerContext } from "../handlers/context.ts";
import { isThenable } from "../handlers/execute-handler.ts";
import type { Execution } from "../handlers/execution.ts";
import type { HandlerCall } from "../handlers/handler-call.ts";
import { MAX_PARTICIPANTS } from "./limits.ts";

export interface TransactionPlan {
  /** The output of the schema. */
  readonly input: unknown;
  /** An entity that is declared twice is 1 participant. */
  readonly entities: readonly EntityIdentity[];
  /** The result of the `entities` function, with indexes into `entities`. */
  readonly indexesByName: readonly [name: string, indexes: number | number[]][];
}

export interface PlanCall extends HandlerCall {
  plan: TransactionPlan | undefined;
}

class EntityDeclaration {
  readonly definition: unknown;
  readonly id: unknown;

  constructor(definition: unknown, id: unknown) {
    this.definition = definition;
    this.id = typeof id === "object" && id !== null && !Array.isArray(id) ? { ...id } : id;
  }
}

const declareEntity = (definition: unknown, id: unknown) => new EntityDeclaration(definition, id);

function getHostedDefinition({ services }: Execution, declared: unknown): EntityDefinition {
  if (!isEntityDefinition(declared))
    throwInvalidInput(`entity() takes an entity definition; got ${describeValue(declared)}`);
  const { name } = declared;
  const definition = services.entityRegistry.findType(name)?.definition;
  if (!definition || name.startsWith(BUILT_IN_PREFIX))
    throw new ShardlingError("unknown_type", `the node does not host ${quote(name)}; export its definition`);
  if (!definition.durable)
    throwInvalidInput(`${name} is volatile (durable: false), so it cannot take part in a transaction`);
  return definition;
}

/** The identity of an activation saves parsing and hashing the id. */
function resolveIdentity(
  activations: ActivationTable,
  definition: EntityDefinition,
  encodedId: EncodedId,
): EntityIdentity {
  const activation = activations.findByEncodedId(definition, encodedId);
  if (activation) return activation.entity;
  const id = Object.freeze(parseId(definition.name, definition.placement, encodedId));
  return new EntityIdentity(
    definition,
    encodedId.id,
    id,
    hashShardKey(getShardKey(definition.placement, id)),
  );
}

function createPlan(
  activations: ActivationTable,
  execution: Execution,
  input: unknown,
  declared: unknown,
): TransactionPlan {
  if (isThenable(declared)) declared.then(undefined, () => {});
  const isRecord = typeof declared === "object" && declared !== null && !Array.isArray(declared);
  if (!isRecord || isThenable(declared) || declared instanceof EntityDeclaration)
    throwInvalidInput("entities must synchronously return an object, such as { from: entity(account, id) }");
  const entities: EntityIdentity[] = [];
  const addEntity = (name: string, value: unknown) => {
    if (!(value instanceof EntityDeclaration))
      throwInvalidInput(
        `entities returned ${describeValue(value)} for ${quote(name)}; expected entity(definition, id) or an array of them`,
      );
    const definition = getHostedDefinition(execution, value.definition);
    const encodedId = encodeId(value.id);
    const index = entities.findIndex(
      (other) => other.idText === encodedId.id && other.definition === definition,
    );
    if (index >= 0) return index;
    if (entities.push(resolveIdentity(activations, definition, encodedId)) > MAX_PARTICIPANTS)
      throw new ShardlingError(
        "too_large",
        `entities returned more than ${MAX_PARTICIPANTS} distinct entities`,
      );
    return entities.length - 1;
  };
  const indexesByName = Object.entries(declared).map(([name, value]): [string, number | number[]] => [
    name,
    Array.isArray(value) ? Array.from(value, (item) => addEntity(name, item)) : addEntity(name, value),
  ]);
  return { input, entities, indexesByName };
}

/** Returns the method that sets the `plan` of its `PlanCall`. */
export function createPlanMethod(
  activations: ActivationTable,
  { name, schema, transaction }: Method,
): Method {
  const run = (ctx: HandlerContext, input: unknown) => {
    const execution = HandlerContext.getExecution(ctx);
    const declared = transaction!.entities(input, declareEntity);
    try {
      (execution.handlerCall as PlanCall).plan = createPlan(activations, execution, input, declared);
    } catch (error) {
      throw execution.toFrameworkError(error);
    }
  };
  // With the name of `run`, surviving this step would clear an input that is suspected of crashing nodes.
  return { name: `${name}.entities`, kind: "query", schema, run };
}
