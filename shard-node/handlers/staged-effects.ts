import { encodedToJson } from "../../core/codec/json.ts";
import { checkSize, encodeValue, isDevalueEncoded } from "../../core/codec/value-codec.ts";
import { describeValue } from "../../core/describe-value.ts";
import { ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { checkIdText } from "../../core/ids.ts";
import { quote } from "../../core/text.ts";
import { checkKnownOptions } from "../../core/validate-options.ts";
import {
  type EntityDefinition,
  isTaskDefinition,
  type TaskDefinition,
  isTransactionDefinition,
  isWorkflowDefinition,
  type TransactionDefinition,
} from "../../entity/definition.ts";
import { parseId } from "../../placement/type-catalog.ts";
import { encodeMetadata } from "../../rpc/call-metadata.ts";
import type { CallTarget } from "../../rpc/calls.ts";
import { createCallTarget } from "../../rpc/client/entity-proxy.ts";
import { getTransactionTarget, TRANSACTION_TYPE } from "../../rpc/transaction-target.ts";
import { getWorkflowType, type RunMethods } from "../../rpc/workflow-protocol.ts";
import type { Store } from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { EventPublisher } from "../outbox/event-publisher.ts";
import { getCommandLimitError, getItemSize } from "../pending-work/limits.ts";
import type { NewItem, PendingWorkChange } from "../pending-work/pending-work.ts";
import { parseSchedule } from "../timers/schedule.ts";
import type { MethodTable } from "./method-table.ts";

export interface EffectServices {
  /** `usage` names the parameter in the error if `definition` is not an entity definition. */
  readonly entityRegistry: {
    getMethods(definition: EntityDefinition, usage?: string): MethodTable;
    findType(name: string): { definition: EntityDefinition; methods: MethodTable } | undefined;
  };
  /** The hosted tasks, by name. */
  readonly taskDefinitions: ReadonlyMap<string, TaskDefinition>;
  readonly peerClient: { assertKnownType(type: string): void };
  readonly store: Pick<Store, "checkAtomicCommits">;
  readonly eventPublisher: EventPublisher | undefined;
  /** Returns an id that no node ever returns again. */
  readonly createId: () => string;
}

function toEventJson(encodedEvent: string): string {
  try {
    return encodedToJson(encodedEvent);
  } catch (error) {
    if (error instanceof ShardlingError) throw error;
    throwInvalidInput("an event must have a JSON form, so it cannot contain a circular reference");
  }
}

/** Returns the partition to which `sender` sends the transaction. `usage` names the parameter in the error. */
export function resolveTransactionTarget(
  { entityRegistry, store }: EffectServices,
  sender: EntityIdentity,
  definition: unknown,
  usage: string,
): CallTarget {
  if (!isTransactionDefinition(definition))
    throwInvalidInput(`${usage} takes a transaction definition; got ${describeValue(definition)}`);
  const { name } = definition;
  if (!entityRegistry.findType(TRANSACTION_TYPE)?.definition.methods.has(name))
    throwInvalidInput(`the node does not host the transaction ${name}; export its definition`);
  store.checkAtomicCommits?.();
  return getTransactionTarget(name, sender.key);
}

/** Validates and collects the changes to pending work that one command asks for. It applies none of them. */
export class StagedEffects {
  private readonly services: EffectServices;
  private readonly entity: EntityIdentity;
  private readonly wallNow: number;
  private readonly traceparent: string;
  private readonly metadata: string;
  private readonly changes: PendingWorkChange[] = [];
  /** The last change for each name counts. */
  private readonly timerChanges = new Map<string, PendingWorkChange>();
  private outboxBytes = 0;

  constructor(
    services: EffectServices,
    entity: EntityIdentity,
    wallNow: number,
    traceparent: string,
    metadata: string,
  ) {
    this.services = services;
    this.entity = entity;
    this.wallNow = wallNow;
    this.traceparent = traceparent;
    this.metadata = metadata;
  }

  sendMessage(
    definition: EntityDefinition,
    id: unknown,
    method: string,
    input: unknown,
    options: unknown,
  ): void {
    const methods = this.services.entityRegistry.getMethods(definition, "ctx.send");
    this.services.peerClient.assertKnownType(definition.name);
    methods.assertUserMethod(method, "command", "ctx.send");
    const target = createCallTarget(definition.name, id);
    parseId(target.type, definition.placement, target);
    this.addSend(target, method, input, options);
  }

  sendTransaction(definition: unknown, input: unknown, options: unknown): void {
    const target = resolveTransactionTarget(this.services, this.entity, definition, "ctx.sendTransaction");
    this.addSend(target, (definition as TransactionDefinition).name, input, options);
  }

  sendToRun(
    workflow: unknown,
    id: unknown,
    method: keyof RunMethods,
    input: unknown,
    options: unknown,
  ): void {
    if (!isWorkflowDefinition(workflow))
      throwInvalidInput(`expected a workflow definition; got ${describeValue(workflow)}`);
    const runType = this.services.entityRegistry.findType(getWorkflowType(workflow.name));
    if (!runType)
      throwInvalidInput(`the node does not host the workflow ${workflow.name}; export its definition`);
    this.sendMessage(runType.definition, id, method, input, options);
  }

  private addSend(target: CallTarget, method: string, input: unknown, options: unknown): void {
    if (typeof (options ?? {}) !== "object")
      throwInvalidInput(`a send takes 1 argument, then { replyTo }; its options have type ${typeof options}`);
    checkKnownOptions(options ?? {}, ["replyTo", "metadata"], "send option");
    const { replyTo, metadata } = (options ?? {}) as { replyTo?: string; metadata?: unknown };
    if (replyTo !== undefined) this.assertOwnCommand(replyTo, "replyTo");
    const encodedInput = encodeValue(input, "argument");
    const traceparent = this.traceparent || undefined;
    this.addOutboxItem({
      kind: "send",
      ...target,
      method,
      input: encodedInput,
      replyTo,
      at: this.wallNow,
      traceparent,
      metadata: encodeMetadata(metadata, this.metadata) || undefined,
    });
  }

  enqueueTask(definition: unknown, input: unknown, options: unknown = {}): void {
    if (!isTaskDefinition(definition))
      throwInvalidInput(`ctx.enqueueTask takes a task definition; got ${describeValue(definition)}`);
    const { name } = definition;
    if (!this.services.taskDefinitions.has(name))
      throwInvalidInput(`the node does not host the task ${name}; export its definition`);
    if (typeof options !== "object" || options === null)
      throwInvalidInput(`the options of ctx.enqueueTask must be an object; got ${describeValue(options)}`);
    checkKnownOptions(options, ["replyTo", "onError", "metadata"], "task option");
    const { replyTo, onError, metadata } = options as {
      replyTo?: string;
      onError?: string;
      metadata?: unknown;
    };
    if (replyTo !== undefined) this.assertOwnCommand(replyTo, "replyTo");
    if (onError !== undefined) this.assertOwnCommand(onError, "onError");
    this.addOutboxItem({
      kind: "task",
      id: this.services.createId(),
      name,
      input: encodeValue(input, `the input of the task ${name}`),
      replyTo,
      onError,
      at: this.wallNow,
      traceparent: this.traceparent || undefined,
      metadata: encodeMetadata(metadata, this.metadata) || undefined,
    });
  }

  emitEvent(event: unknown): void {
    if (!this.services.eventPublisher)
      throwInvalidInput(
        "ctx.emit has no event sink; export an onEvent function from the module, or use a NATS store",
      );
    const encodedEvent = encodeValue(event, "event");
    // A NATS consumer receives JSON, so an event with no JSON form would block the outbox permanently.
    if (isDevalueEncoded(encodedEvent)) checkSize(toEventJson(encodedEvent), "the event as JSON");
    this.addOutboxItem({
      kind: "event",
      id: this.services.createId(),
      event: encodedEvent,
      at: this.wallNow,
    });
  }

  scheduleTimer(name: string, options: Record<string, unknown>): void {
    checkIdText(name, "a timer's name");
    const schedule = parseSchedule(name, options ?? {}, this.wallNow, this.entity.path);
    const method = options.method as string;
    this.assertOwnCommand(method, `timer ${quote(name)}`);
    const input = encodeValue(options.input, "the timer's input");
    this.timerChanges.set(name, {
      kind: "schedule-timer",
      timer: { kind: "timer", name, method, input, ...schedule },
    });
  }

  cancelTimer(name: string): void {
    checkIdText(name, "a timer's name");
    this.timerChanges.set(name, { kind: "cancel-timer", name });
  }

  /** For a system method, which needs no validation. */
  addChange(change: PendingWorkChange): void {
    this.changes.push(change);
  }

  getChanges(): PendingWorkChange[] {
    return [...this.changes, ...this.timerChanges.values()];
  }

  /** Throws as soon as the command exceeds its limit, so that an endless loop cannot exhaust the heap. */
  private addOutboxItem(item: NewItem): void {
    this.outboxBytes += getItemSize(item);
    const error = getCommandLimitError(this.changes.push({ kind: "add", item }), this.outboxBytes);
    if (error) throw error;
  }

  private assertOwnCommand(name: string, usage: string): void {
    this.services.entityRegistry.getMethods(this.entity.definition).assertUserMethod(name, "command", usage);
  }
}
