/** A run is an entity (rpc/workflow-protocol.ts), so its calls are routed, limited and retried as any call is. */
import { decodeValue, encodeValue } from "../core/codec/value-codec.ts";
import { describeValue } from "../core/describe-value.ts";
import { createError, ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { isValidName } from "../core/ids.ts";
import type { Runtime } from "../core/runtime.ts";
import { quote } from "../core/text.ts";
import { withTimeout } from "../core/timeout.ts";
import { isWorkflowDefinition } from "../entity/definition.ts";
import type { CallOptions } from "../entity/reference.ts";
import { WorkflowPausedError } from "../entity/workflow-status.ts";
import { createCallTarget, parseCallOptions } from "../rpc/client/entity-proxy.ts";
import type { RpcClient } from "../rpc/client/rpc-client.ts";
import { type Subscriptions, TRANSIENT_ERROR_CODES } from "../rpc/live-queries/subscriptions.ts";
import {
  getWorkflowType,
  isRunInProgress,
  RUN_LISTING_ID,
  type RunMethods,
  type RunOutcome,
} from "../rpc/workflow-protocol.ts";
import type { Client, PageOptions, WorkflowHandle } from "./types.ts";

interface Connection {
  readonly runtime: Runtime;
  readonly rpcClient: RpcClient;
  readonly subscriptions: Subscriptions;
}

function getWorkflowName(workflow: unknown): string {
  const name = isWorkflowDefinition(workflow) ? workflow.name : workflow;
  if (isValidName(name)) return name;
  throwInvalidInput(`expected a workflow definition or its name; got ${describeValue(workflow)}`);
}

/** No method throws: every error, including an invalid `workflow` or `id`, rejects the call. */
class RunHandle implements WorkflowHandle {
  readonly id: string;
  readonly #connection: Connection;
  readonly #workflow: unknown;
  readonly #inheritedOptions: CallOptions | undefined;

  constructor(connection: Connection, workflow: unknown, id: string, startOptions?: CallOptions) {
    this.id = id;
    this.#connection = connection;
    this.#workflow = workflow;
    const { caller, metadata } = startOptions ?? {};
    if (caller !== undefined || metadata !== undefined) this.#inheritedOptions = { caller, metadata };
  }

  /** It is static, so that users do not see it. */
  static async callMethod<Name extends keyof RunMethods>(
    handle: RunHandle,
    method: Name,
    input: unknown,
    options: CallOptions | undefined,
  ): Promise<ReturnType<RunMethods[Name]>> {
    const target = createCallTarget(getWorkflowType(getWorkflowName(handle.#workflow)), handle.id);
    const callOptions = parseCallOptions(handle.#inheritOptions(options));
    const { rpcClient } = handle.#connection;
    return (await rpcClient.call(
      target,
      method,
      encodeValue(input, "argument"),
      callOptions,
      decodeValue,
    )) as never;
  }

  /** 1 call covers a short run. A longer wait is a live query, which occupies no window and survives any outage. */
  async getResult(options?: CallOptions): Promise<unknown> {
    const startedAt = this.#connection.runtime.now();
    let outcome: RunOutcome | undefined;
    try {
      outcome = await RunHandle.callMethod(this, "getOutcome", undefined, options);
    } catch (error) {
      if (!(error instanceof ShardlingError && TRANSIENT_ERROR_CODES.includes(error.code))) throw error;
    }
    if (!outcome || isRunInProgress(outcome.status))
      outcome = await this.#watchOutcome(this.#inheritOptions(options) ?? {}, startedAt);
    const { status, result, error } = outcome;
    if (!error) return result;
    if (status === "paused") throw new WorkflowPausedError({}, `${this.#label} is paused: ${error.message}`);
    throw createError({ ...error, applied: "unknown" });
  }

  getStatus(options?: CallOptions) {
    return RunHandle.callMethod(this, "getStatus", undefined, options);
  }

  getSteps(page?: PageOptions, options?: CallOptions) {
    return RunHandle.callMethod(this, "getSteps", page, options);
  }

  sendSignal(name: string, value?: unknown, options?: CallOptions) {
    return RunHandle.callMethod(
      this,
      "sendSignal",
      value === undefined ? { name } : { name, value },
      options,
    );
  }

  cancel(request?: object, options?: CallOptions) {
    return RunHandle.callMethod(this, "cancel", request, options);
  }

  retry(options?: CallOptions) {
    return RunHandle.callMethod(this, "retry", undefined, options);
  }

  get #label(): string {
    return `workflow ${getWorkflowName(this.#workflow)} ${quote(this.id)}`;
  }

  /** Options that are not an object are left for `parseCallOptions` to refuse. */
  #inheritOptions(options: CallOptions | undefined): CallOptions | undefined {
    const canMerge = this.#inheritedOptions && (options === undefined || typeof options === "object");
    return canMerge ? { ...this.#inheritedOptions, ...options } : options;
  }

  async #watchOutcome({ timeoutMs, signal, metadata }: CallOptions, startedAt: number): Promise<RunOutcome> {
    const { runtime, subscriptions } = this.#connection;
    const type = getWorkflowType(getWorkflowName(this.#workflow));
    await using outcomes = subscriptions.subscribe(
      { type, id: this.id, method: "getOutcome", input: undefined, metadata },
      signal,
    );
    const waitForEnd = async () => {
      for await (const outcome of outcomes as AsyncIterable<RunOutcome>)
        if (!isRunInProgress(outcome.status)) return outcome;
      const message = `getResult of ${this.#label} was cancelled; the run continues`;
      throw new ShardlingError("cancelled", message, { cause: signal?.reason });
    };
    if (timeoutMs === undefined) return await waitForEnd();
    return await withTimeout(
      runtime,
      Math.max(0, startedAt + timeoutMs - runtime.now()),
      waitForEnd(),
      () => {
        throw new ShardlingError("timeout", `${this.#label} has not ended within timeoutMs (${timeoutMs})`);
      },
    );
  }
}

export function createWorkflowClient(
  connection: Connection,
): Pick<Client, "startWorkflow" | "getWorkflow" | "listWorkflowRuns"> {
  return {
    async startWorkflow(workflow, id, ...[input, options]) {
      const handle = new RunHandle(connection, workflow, id, options);
      await RunHandle.callMethod(handle, "start", input, options);
      return handle as never;
    },
    getWorkflow: (workflow, id) => new RunHandle(connection, workflow, id) as never,
    listWorkflowRuns: (workflow, query, options) =>
      RunHandle.callMethod(new RunHandle(connection, workflow, RUN_LISTING_ID), "listRuns", query, options),
  };
}
