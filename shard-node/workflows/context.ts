import { encodeValue } from "../../core/codec/value-codec.ts";
import { describeValue } from "../../core/describe-value.ts";
import { getErrorMessage, isShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { silentLog } from "../../core/runtime.ts";
import { quote } from "../../core/text.ts";
import { checkKnownOptions } from "../../core/validate-options.ts";
import type { EntityLog } from "../../entity/context.ts";
import type { EntityDefinition, TransactionDefinition } from "../../entity/definition.ts";
import type { Metadata } from "../../entity/reference.ts";
import { type AttemptOptions, parseAttemptOptions } from "../../entity/retry-options.ts";
import { checkValue } from "../../entity/validate-spec.ts";
import type { SignalWaitOptions, StepContext } from "../../entity/workflow-context.ts";
import { parseId } from "../../placement/type-catalog.ts";
import { decodeMetadata } from "../../rpc/call-metadata.ts";
import type { CallTarget } from "../../rpc/calls.ts";
import { createCallTarget, createMethodProxy } from "../../rpc/client/entity-proxy.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { createEntityLog } from "../handlers/entity-log.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import { resolveTransactionTarget } from "../handlers/staged-effects.ts";
import { checkStepName } from "./limits.ts";
import type { Replay } from "./replay.ts";
import type { StepRequest } from "./step.ts";
import type { InputEntry } from "./stored-run.ts";

const DEFAULT_POLICY = parseAttemptOptions({});
/** 100 years. */
const MAX_DURATION_MS = 36_525 * 24 * 3_600_000;

export interface ContextOwner {
  readonly services: HandlerServices;
  readonly entity: EntityIdentity;
  readonly replay: Replay;
  readonly version: number;
  /** True while the code observes entries that it may have observed before. */
  readonly isReplaying: boolean;
  /** `replay.fault` has been set. */
  onFault(): void;
}

function parseDuration(name: string, durationMs: unknown): number {
  checkValue(
    typeof durationMs === "number" && durationMs >= 0 && durationMs <= MAX_DURATION_MS,
    `${name} must be a number from 0 to ${MAX_DURATION_MS} (100 years)`,
    durationMs,
  );
  return Math.ceil(durationMs);
}

function checkOptions(options: unknown, names: string[]): void {
  checkValue(typeof options === "object" && options !== null, "the options must be an object", options);
  checkKnownOptions(options, names, "option");
}

/**
 * A workflow's `ctx`, which entity/workflow-context.ts documents. Its functions are bound, so that it can be destructured.
 * An invalid request is a fault, which the code cannot catch: an exception would start the compensation of a sound run.
 */
export class RunContext {
  readonly #owner: ContextOwner;
  readonly #input: InputEntry;
  #waitCountsBySignal: Map<string, number> | undefined;

  constructor(owner: ContextOwner, input: InputEntry) {
    this.#owner = owner;
    this.#input = input;
  }

  get id(): string {
    return this.#owner.entity.idText;
  }

  get version(): number {
    return this.#owner.version;
  }

  get metadata(): Metadata {
    return decodeMetadata(this.#input.metadata ?? "");
  }

  get now(): number {
    return this.#owner.replay.now;
  }

  get log(): EntityLog {
    const owner = this.#owner;
    const getLog = () => (owner.isReplaying ? silentLog : owner.services.log);
    const log = new Proxy(silentLog, { get: (_, level: keyof EntityLog) => getLog()[level].bind(getLog()) });
    return createEntityLog(log, owner.entity.logFields);
  }

  get runStep() {
    return (name: string, run: (step: StepContext) => unknown, options?: AttemptOptions) =>
      this.#requestStep("runStep", name, () => {
        checkValue(typeof run === "function", "run must be a function", run);
        if (options === undefined) return { kind: "step", run, policy: DEFAULT_POLICY };
        checkOptions(options, ["retry", "timeoutMs"]);
        return { kind: "step", run, policy: parseAttemptOptions(options) };
      });
  }

  get callEntity() {
    return (name: string, definition: EntityDefinition, id: unknown) =>
      createMethodProxy((method, input) =>
        this.#requestStep("callEntity", name, () => {
          const { entityRegistry, peerClient } = this.#owner.services;
          entityRegistry.getMethods(definition, "ctx.callEntity").getUserMethod(method);
          peerClient.assertKnownType(definition.name);
          const target = createCallTarget(definition.name, id);
          parseId(target.type, definition.placement, target);
          const message = this.#createMessage(target, method, input);
          return { kind: "call", target: `${definition.name}.${method}`, message };
        }),
      );
  }

  get runTransaction() {
    return (name: string, definition: TransactionDefinition, input: unknown) =>
      this.#requestStep("runTransaction", name, () => {
        const { services, entity } = this.#owner;
        const target = resolveTransactionTarget(services, entity, definition, "ctx.runTransaction");
        const message = this.#createMessage(target, definition.name, input);
        return { kind: "transaction", target: definition.name, message };
      });
  }

  get sleep() {
    return (name: string, durationMs: number) =>
      this.#requestStep("sleep", name, () => ({
        kind: "sleep",
        durationMs: parseDuration("durationMs", durationMs),
      }));
  }

  get waitForSignal() {
    return (signal: string, options: SignalWaitOptions = {}) =>
      this.#reportFaults("waitForSignal", signal, () => {
        const schemas = this.#owner.entity.definition.workflow!.signalSchemas;
        if (schemas?.has(signal) === false)
          throwInvalidInput(`the workflow declares only the signals ${[...schemas.keys()].join(", ")}`);
        checkOptions(options, ["timeoutMs"]);
        const { timeoutMs } = options;
        const durationMs = timeoutMs === undefined ? undefined : parseDuration("timeoutMs", timeoutMs);
        const waitCounts = (this.#waitCountsBySignal ??= new Map<string, number>());
        const waitNumber = (waitCounts.get(signal) ?? 0) + 1;
        waitCounts.set(signal, waitNumber);
        const name = waitNumber === 1 ? `signal:${signal}` : `signal#${waitNumber}:${signal}`;
        return this.#owner.replay.requestStep(name, { kind: "signal", signal, durationMs });
      });
  }

  get addCompensation() {
    return (name: string, compensate: () => unknown) =>
      void this.#reportFaults("addCompensation", name, () => {
        checkValue(typeof compensate === "function", "compensate must be a function", compensate);
        this.#owner.replay.addCompensation(name, compensate);
      });
  }

  #requestStep(usage: string, name: string, createRequest: () => StepRequest): unknown {
    return this.#reportFaults(usage, name, () => this.#owner.replay.requestStep(name, createRequest()));
  }

  /** After a fault, it returns a promise that never settles. */
  #reportFaults(usage: string, name: unknown, request: () => unknown): unknown {
    try {
      checkStepName(name, "name");
      return request();
    } catch (error) {
      const subject = `ctx.${usage}(${typeof name === "string" ? quote(name) : describeValue(name)})`;
      this.#owner.replay.fault ??= {
        code: isShardlingError(error) ? error.code : "invalid_input",
        message: `${subject}: ${getErrorMessage(error)}`,
      };
      this.#owner.onFault();
      return new Promise(() => {});
    }
  }

  #createMessage(target: CallTarget, method: string, input: unknown) {
    const { metadata, traceparent } = this.#input;
    return {
      kind: "send",
      ...target,
      method,
      input: encodeValue(input, "argument"),
      metadata,
      traceparent,
    } as const;
  }
}
