/** Reads the exports of a user's entity module. For a CommonJS module, they are under `default`. */
import { describeValue } from "../../core/describe-value.ts";
import { throwInvalidInput } from "../../core/errors.ts";
import {
  type EntityDefinition,
  isEntityDefinition,
  isTaskDefinition,
  isTransactionDefinition,
  isWorkflowDefinition,
  type TaskDefinition,
} from "../../entity/definition.ts";
import type { EventSink } from "../../entity/events.ts";
import type { Middleware } from "../../entity/middleware.ts";
import { lockEntity, lockTicketEntity } from "../../entity/system/lock.ts";
import { BUILT_IN_PREFIX } from "../../placement/type-catalog.ts";
import { indexEntity } from "../indexes/index-entity.ts";
import type { NodeOptions } from "../options.ts";
import { defineTransactionEntity } from "../transactions/transaction-entity.ts";
import { defineRunEntities } from "../workflows/run-entity.ts";

function listExportedValues(entities: NodeOptions["entities"]): unknown[] {
  const { default: defaultExport } = entities as { default?: unknown };
  return [
    ...Object.values(entities),
    ...(typeof defaultExport === "object" ? Object.values(defaultExport ?? {}) : []),
  ];
}

/** Returns the module's tasks, by name. */
export function collectTasks(entities: NodeOptions["entities"]): Map<string, TaskDefinition> {
  const tasksByName = new Map<string, TaskDefinition>();
  for (const task of listExportedValues(entities).filter(isTaskDefinition))
    if (tasksByName.getOrInsert(task.name, task) !== task)
      throwInvalidInput(`two different tasks are named ${task.name}`);
  return tasksByName;
}

/** Returns the module's definitions, followed by the system entities that every node hosts. */
export function collectDefinitions(entities: NodeOptions["entities"]): EntityDefinition[] {
  const exportedValues = listExportedValues(entities);
  const definitionsByName = new Map<string, EntityDefinition>();
  for (const definition of exportedValues.filter(isEntityDefinition)) {
    const { name } = definition;
    if (name.startsWith(BUILT_IN_PREFIX))
      throwInvalidInput(
        `${name} needs another name; the prefix "${BUILT_IN_PREFIX}" is reserved for built-in types`,
      );
    if (definitionsByName.getOrInsert(name, definition) !== definition)
      throwInvalidInput(`two different entities are named ${name}`);
  }
  const runEntities = defineRunEntities(exportedValues.filter(isWorkflowDefinition));
  if (definitionsByName.size + runEntities.length === 0)
    throwInvalidInput("there are no entities to host; export what defineEntity returns");
  const transactionEntity = defineTransactionEntity(exportedValues.filter(isTransactionDefinition));
  return [
    ...definitionsByName.values(),
    lockEntity,
    lockTicketEntity,
    indexEntity,
    transactionEntity,
    ...runEntities,
  ];
}

/** Returns the option's list followed by the module's, so that an option cannot turn off the module's authorization. */
export function collectMiddleware({ entities, middleware }: NodeOptions): Middleware[] {
  const module = entities as { middleware?: unknown; default?: { middleware?: unknown } };
  const lists = new Set([middleware, module.middleware ?? module.default?.middleware]);
  return [...lists].flatMap((list = []) => {
    if (Array.isArray(list) && list.every((item) => typeof item === "function")) return list as Middleware[];
    throwInvalidInput(`middleware must be an array of functions; got ${describeValue(list)}`);
  });
}

export function findEventSink(entities: NodeOptions["entities"]): EventSink | undefined {
  const module = entities as { onEvent?: unknown; default?: { onEvent?: unknown } };
  const sink = module.onEvent ?? module.default?.onEvent;
  return typeof sink === "function" ? (sink as EventSink) : undefined;
}
