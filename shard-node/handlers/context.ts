import { decodeValue, encodeValue } from "../../core/codec/value-codec.ts";
import type { Caller, EntityLog } from "../../entity/context.ts";
import type { EntityDefinition } from "../../entity/definition.ts";
import type { Metadata } from "../../entity/reference.ts";
import type { Resource } from "../../entity/resource.ts";
import { decodeMetadata } from "../../rpc/call-metadata.ts";
import { formatEntityOrigin } from "../../rpc/call-origin.ts";
import { createCallTarget, createMethodProxy, parseCallOptions } from "../../rpc/client/entity-proxy.ts";
import { createEntityLog } from "./entity-log.ts";
import type { Execution } from "./execution.ts";

/** A handler's `ctx`, which entity/context.ts documents. Its functions are bound, so that it can be destructured. */
export class HandlerContext {
  readonly #execution: Execution;

  constructor(execution: Execution) {
    this.#execution = execution;
  }

  /** For system methods. */
  static getExecution(ctx: HandlerContext): Execution {
    return ctx.#execution;
  }

  get id(): unknown {
    return this.#execution.entity.id;
  }

  get type(): string {
    return this.#execution.entity.definition.name;
  }

  get method(): string {
    return this.#execution.method.name;
  }

  get caller(): Caller | undefined {
    return this.#execution.handlerCall.caller;
  }

  get transaction(): string | undefined {
    return this.#execution.handlerCall.transaction?.name;
  }

  get metadata(): Metadata {
    return decodeMetadata(this.#execution.handlerCall.metadata ?? "");
  }

  get now(): number {
    return this.#execution.wallNow;
  }

  get exists(): boolean {
    return this.#execution.exists;
  }

  get signal(): AbortSignal {
    return this.#execution.signal;
  }

  get state(): unknown {
    return this.#execution.readState();
  }

  set state(state: unknown) {
    this.#execution.replaceState(state);
  }

  get collections(): object {
    this.#execution.assertRunning();
    return this.#execution.collectionSession?.handles ?? {};
  }

  get delete() {
    return (options?: unknown) => this.#execution.deleteEntity(options);
  }

  get log(): EntityLog {
    const { services, entity } = this.#execution;
    return createEntityLog(services.log, entity.logFields);
  }

  get use() {
    return (resource: Resource) => {
      this.#execution.assertRunning();
      const { interceptor, resources } = this.#execution.services;
      return interceptor.runAsNode(() => resources.getResource(resource));
    };
  }

  get call() {
    const execution = this.#execution;
    const { services, handlerCall } = execution;
    const { transaction } = handlerCall;
    // It would read an entity that the transaction has not locked.
    if (transaction)
      return () => {
        throw transaction.refuseCall(execution.label);
      };
    return (definition: EntityDefinition, id: unknown) =>
      createMethodProxy(async (method, input, options) => {
        execution.assertRunning();
        services.entityRegistry
          .getMethods(definition, "ctx.call")
          .assertUserMethod(method, "query", "ctx.call");
        const { metadata = "" } = handlerCall;
        const {
          timeoutMs = Infinity,
          signal,
          encodedMetadata = metadata,
        } = parseCallOptions(options, metadata);
        const callOptions = {
          timeoutMs: Math.max(1, Math.min(timeoutMs, handlerCall.deadline - services.runtime.now())),
          signal,
          encodedMetadata,
          origin: formatEntityOrigin(handlerCall.entity.target),
          traceparent: handlerCall.traceparent,
        };
        const rpcClient = services.peerClient.getRpcClient(handlerCall.depth + 1);
        const target = createCallTarget(definition.name, id);
        const encodedInput = encodeValue(input, "argument");
        const { readTracker } = handlerCall;
        return services.interceptor.runAsNode(() =>
          readTracker
            ? readTracker
                .callQuery(
                  {
                    ...target,
                    method,
                    input: encodedInput,
                    metadata: encodedMetadata,
                    origin: callOptions.origin,
                  },
                  callOptions,
                )
                .then(decodeValue)
            : rpcClient.call(target, method, encodedInput, callOptions, decodeValue),
        );
      });
  }

  get send() {
    return (definition: EntityDefinition, id: unknown) =>
      createMethodProxy((method, input, options) =>
        this.#execution.stageEffect("send", (effects) =>
          effects.sendMessage(definition, id, method, input, options),
        ),
      );
  }

  get sendTransaction() {
    return (definition: unknown, input: unknown, options: unknown) =>
      this.#execution.stageEffect("send", (effects) => effects.sendTransaction(definition, input, options));
  }

  get enqueueTask() {
    return (definition: unknown, input: unknown, options: unknown) =>
      this.#execution.stageEffect("enqueue a task", (effects) =>
        effects.enqueueTask(definition, input, options),
      );
  }

  get startWorkflow() {
    return (definition: unknown, id: unknown, input: unknown, options: unknown) =>
      this.#execution.stageEffect("send", (effects) =>
        effects.sendToRun(definition, id, "start", input, options),
      );
  }

  get signalWorkflow() {
    return (definition: unknown, id: unknown, name: unknown, value: unknown, options: unknown) =>
      this.#execution.stageEffect("send", (effects) =>
        effects.sendToRun(
          definition,
          id,
          "sendSignal",
          value === undefined ? { name } : { name, value },
          options,
        ),
      );
  }

  get emit() {
    return (event: unknown) => this.#execution.stageEffect("emit", (effects) => effects.emitEvent(event));
  }

  get schedule() {
    return (name: string, schedule: Record<string, unknown>) =>
      this.#execution.stageEffect("schedule a timer", (effects) => effects.scheduleTimer(name, schedule));
  }

  get cancel() {
    return (name: string) =>
      this.#execution.stageEffect("cancel a timer", (effects) => effects.cancelTimer(name));
  }
}
