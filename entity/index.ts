export { type ErrorCode, ShardlingError } from "../core/errors.ts";
export type { EntityId } from "../core/ids.ts";
export type { Log } from "../core/runtime.ts";
export {
  defineList,
  defineSortedMap,
  type List,
  type ReadonlyList,
  type ReadonlySortedMap,
  type SortedMap,
} from "./collections.ts";
export type { Caller, CommandContext, QueryContext, Schedule, SendFailure, TaskFailure } from "./context.ts";
export { type CacheDefinition, defineCache, type LoadContext } from "./define-cache.ts";
export { defineEntity } from "./define-entity.ts";
export { type DeclaredError, defineError, type ErrorDefinition } from "./define-error.ts";
export { defineTask, type TaskContext } from "./define-task.ts";
export { type DeclaredEntity, defineTransaction, type TransactionContext } from "./define-transaction.ts";
export { defineWorkflow } from "./define-workflow.ts";
export type {
  CollectionDefinition,
  EntityDefinition,
  TaskDefinition,
  TransactionDefinition,
  WorkflowDefinition,
} from "./definition.ts";
export type { DomainEvent, EventSink } from "./events.ts";
export { DuplicateKeyError, type IndexKey, type IndexSpec } from "./indexes.ts";
export type { Middleware, MiddlewareContext } from "./middleware.ts";
export type { CallOptions, EntityReference, Metadata, ParticipantReference } from "./reference.ts";
export { defineResource, type Resource } from "./resource.ts";
export type { RetryOptions } from "./retry-options.ts";
export { isSendFailure } from "./send-failure.ts";
export { RetryableError, type RetryableErrorOptions } from "./retryable-error.ts";
export type { StepContext, WorkflowContext } from "./workflow-context.ts";
export {
  type RunStatus,
  WorkflowNotFoundError,
  WorkflowPausedError,
  type WorkflowStatus,
  type WorkflowStep,
} from "./workflow-status.ts";
