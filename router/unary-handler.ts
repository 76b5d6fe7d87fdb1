/**
 * Handles calls and transactions with JSON payloads, from unary gRPC and HTTP. The router acts as their SDK: its `RpcClient` assigns
 * each call a caller id and a sequence, so it can retry the call safely.
 */
import { encodedToJson, parseJson } from "../core/codec/json.ts";
import { encodeValue } from "../core/codec/value-codec.ts";
import { MAX_VALUE_DEPTH } from "../core/codec/value-validator.ts";
import { ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import type { RunTransactionRequest } from "../proto/services.ts";
import { getClientOrigin } from "../rpc/call-origin.ts";
import type { CallTarget } from "../rpc/calls.ts";
import { createCallTarget, parseCallOptions } from "../rpc/client/entity-proxy.ts";
import type { RpcCallOptions, RpcClient } from "../rpc/client/rpc-client.ts";
import { joinTraceContext } from "../rpc/trace-context.ts";
import { checkName, DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS } from "../rpc/validation.ts";
import type { MemoryBudget } from "../transport/memory-budget.ts";
import type { Peer, ResponseChannel, Services } from "../transport/network.ts";
import type { CallAdmission } from "./admission.ts";
import type { ClientConnections } from "./client-connection.ts";

/** An estimate for the request, response and stream objects of a call. */
export const CALL_OVERHEAD_BYTES = 8 * 1024;

type UnaryRequest = Omit<RunTransactionRequest, "name">;

export function createUnaryHandlers(
  rpcClient: RpcClient,
  admission: CallAdmission,
  budget: MemoryBudget,
  connections: ClientConnections,
): Pick<Required<Services>, "handleCall" | "handleTransaction"> {
  async function sendRequest(
    target: CallTarget,
    method: string,
    request: UnaryRequest,
    timeoutMs: number | undefined,
    peer: Peer | undefined,
    channel: ResponseChannel | undefined,
  ): Promise<string> {
    const { inputJson, user, traceparent } = request;
    const input = encodeJsonArgument(inputJson);
    const options = parseRequestOptions(request, timeoutMs);
    // An object spread would cost more than the rest of this function.
    options.traceparent = joinTraceContext(traceparent, request.tracestate);
    options.origin = getClientOrigin(peer);
    const sizeBytes = CALL_OVERHEAD_BYTES + inputJson.length + input.length;
    admission.admitOrThrow(target, user, sizeBytes, peer);
    const send = (heldMs: number) => {
      if (heldMs > 0) options.timeoutMs = getRemainingMs(options.timeoutMs ?? DEFAULT_TIMEOUT_MS, heldMs);
      return rpcClient.call(target, method, input, options, encodedToJson) as Promise<string>;
    };
    budget.add(sizeBytes);
    try {
      if (!channel) return await send(0);
      return await connections
        .get(channel.socket)
        .runCall({ type: target.type, id: target.id, method, input, send }, channel);
    } finally {
      budget.add(-sizeBytes);
    }
  }

  return {
    async handleCall(request, timeoutMs, peer, channel) {
      const { type, id, idAttributes, method } = request;
      const isComposite = Object.keys(idAttributes).length > 0;
      if (isComposite && id !== "") throwInvalidInput(`set id (${quote(id)}) or id_attributes, not both`);
      const target = createCallTarget(type, isComposite ? idAttributes : id);
      checkName(method, "method");
      return await sendRequest(target, method, request, timeoutMs, peer, channel);
    },
    async handleTransaction(request, timeoutMs, peer, channel) {
      const target = rpcClient.getTransactionTarget(request.name, request.idempotencyKey || undefined);
      return await sendRequest(target, request.name, request, timeoutMs, peer, channel);
    },
  };
}

export function parseRequestOptions(request: UnaryRequest, timeoutMs: number | undefined): RpcCallOptions {
  const { idempotencyKey, user } = request;
  return parseCallOptions({
    idempotencyKey: idempotencyKey || undefined,
    caller: user || undefined,
    metadata: Object.keys(request.metadata).length > 0 ? request.metadata : undefined,
    timeoutMs: timeoutMs === undefined ? undefined : Math.min(Math.max(timeoutMs, 1), MAX_TIMEOUT_MS),
  });
}

function getRemainingMs(timeoutMs: number, heldMs: number): number {
  if (heldMs < timeoutMs) return timeoutMs - heldMs;
  const message = `the call was still queued behind this connection's earlier calls at its deadline (timeoutMs ${timeoutMs})`;
  throw new ShardlingError("timeout", message);
}

/**
 * Valid JSON is already an encoded value. JSON that contains no object is re-encoded anyway, because the idempotency
 * check compares such arguments as text.
 */
function encodeJsonArgument(json: string): string {
  const value = parseJson(json, "argument");
  return json.includes("{") && isWithinDepth(value, MAX_VALUE_DEPTH) ? json : encodeValue(value, "argument");
}

function isWithinDepth(value: unknown, maxDepth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  if (maxDepth === 0) return false;
  if (Array.isArray(value)) return value.every((item) => isWithinDepth(item, maxDepth - 1));
  for (const key in value)
    if (!isWithinDepth((value as Record<string, unknown>)[key], maxDepth - 1)) return false;
  return true;
}
