/** Handles workflow requests from unary gRPC and HTTP, by translating each into a call or a live query of the run's entity. */
import { parseJson, valueToJson } from "../core/codec/json.ts";
import { ShardlingError } from "../core/errors.ts";
import type { Runtime } from "../core/runtime.ts";
import { quote } from "../core/text.ts";
import type { WorkflowOperation, WorkflowRequest } from "../proto/services.ts";
import { getClientOrigin } from "../rpc/call-origin.ts";
import { createCallTarget } from "../rpc/client/entity-proxy.ts";
import type { Subscriptions } from "../rpc/live-queries/subscriptions.ts";
import { DEFAULT_TIMEOUT_MS } from "../rpc/validation.ts";
import {
  getWorkflowType,
  isRunInProgress,
  RUN_LISTING_ID,
  type RunMethods,
  type RunOutcome,
} from "../rpc/workflow-protocol.ts";
import type { MemoryBudget } from "../transport/memory-budget.ts";
import type { Services, UnaryHandler } from "../transport/network.ts";
import type { CallAdmission } from "./admission.ts";
import type { ClientConnections } from "./client-connection.ts";
import { CALL_OVERHEAD_BYTES, parseRequestOptions } from "./unary-handler.ts";

type WorkflowHandler = UnaryHandler<WorkflowRequest>;

interface WorkflowDependencies extends Pick<Required<Services>, "handleCall"> {
  runtime: Runtime;
  subscriptions: Subscriptions;
  admission: CallAdmission;
  budget: MemoryBudget;
  connections: ClientConnections;
}

interface RunCall {
  method: keyof RunMethods;
  /** Default: the method has no argument. */
  encodeInput?: (request: WorkflowRequest) => string;
  /** Default: the response is the method's reply. */
  formatReply?: (replyJson: string) => string;
}

/** Protocol Buffers represent an absent field as "" or 0. */
const encodePageQuery = ({ limit, cursor }: WorkflowRequest, status?: string) =>
  JSON.stringify({ status: status || undefined, limit: limit || undefined, cursor: cursor || undefined });

const formatAcceptance = (isAcceptedJson: string) => `{"accepted":${isAcceptedJson}}`;

export function createWorkflowHandlers(
  dependencies: WorkflowDependencies,
): Record<WorkflowOperation, WorkflowHandler> {
  const createHandler =
    ({ method, encodeInput, formatReply }: RunCall): WorkflowHandler =>
    async (request, ...callContext) => {
      // A decoded message inherits its default values, which a spread would omit.
      const { idempotencyKey, user, traceparent, tracestate, metadata } = request;
      const call = {
        type: getWorkflowType(request.workflow),
        id: method === "listRuns" ? RUN_LISTING_ID : request.id,
        idAttributes: {},
        method,
        inputJson: encodeInput?.(request) ?? "",
        idempotencyKey,
        user,
        traceparent,
        tracestate,
        metadata,
      };
      const replyJson = await dependencies.handleCall(call, ...callContext);
      return formatReply?.(replyJson) ?? replyJson;
    };
  return {
    Start: createHandler({
      method: "start",
      encodeInput: ({ inputJson }) => inputJson,
      formatReply: (isNewJson) => `{"started":${isNewJson}}`,
    }),
    GetResult: createResultHandler(dependencies),
    GetStatus: createHandler({ method: "getStatus" }),
    GetSteps: createHandler({ method: "getSteps", encodeInput: (request) => encodePageQuery(request) }),
    ListRuns: createHandler({
      method: "listRuns",
      encodeInput: (request) => encodePageQuery(request, request.status),
    }),
    SendSignal: createHandler({
      method: "sendSignal",
      encodeInput: ({ signal, inputJson }) =>
        JSON.stringify({ name: signal, value: parseJson(inputJson, "the signal's value") }),
      formatReply: formatAcceptance,
    }),
    Cancel: createHandler({
      method: "cancel",
      encodeInput: ({ force }) => JSON.stringify({ force }),
      formatReply: formatAcceptance,
    }),
    Retry: createHandler({ method: "retry", formatReply: () => formatAcceptance("true") }),
  };
}

/** The wait is a live query, so it counts as 1 call however long it takes, and delays no other call of its connection. */
function createResultHandler(dependencies: WorkflowDependencies): WorkflowHandler {
  const { runtime, subscriptions, admission, budget, connections } = dependencies;
  return async (request, requestTimeoutMs, peer, channel) => {
    const target = createCallTarget(getWorkflowType(request.workflow), request.id);
    const { timeoutMs = DEFAULT_TIMEOUT_MS } = parseRequestOptions(request, requestTimeoutMs);
    admission.admitOrThrow(target, request.user, CALL_OVERHEAD_BYTES, peer);
    const query = { type: target.type, id: target.id, method: "getOutcome" satisfies keyof RunMethods };
    const controller = new AbortController();
    channel?.onFinished(() => controller.abort());
    const timer = runtime.setTimeout(timeoutMs, () => controller.abort());
    budget.add(CALL_OVERHEAD_BYTES);
    try {
      const watchRequest = {
        ...query,
        input: undefined,
        metadata: request.metadata,
        origin: getClientOrigin(peer),
      };
      let outcome: RunOutcome | undefined;
      for await (const value of subscriptions.subscribe(watchRequest, controller.signal)) {
        outcome = value as RunOutcome;
        if (isRunInProgress(outcome.status)) continue;
        const send = async () => valueToJson(value);
        // The connection limits the responses that its client has not read.
        return await (channel
          ? connections.get(channel.socket).runCall({ ...query, input: "", send }, channel)
          : send());
      }
      if (!controller.signal.aborted) throw new ShardlingError("unavailable", "the router is stopping");
      const state = outcome ? `is still ${outcome.status}` : "could not be read";
      throw new ShardlingError("timeout", `run ${quote(request.id)} ${state} after timeoutMs ${timeoutMs}`);
    } finally {
      timer.close();
      budget.add(-CALL_OVERHEAD_BYTES);
    }
  };
}
