import { Status } from "../../proto/frames.ts";
import { encodeFailure } from "../../rpc/replies.ts";
import { createRefusal, executeHandler, type HandlerResult } from "../handlers/execute-handler.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import { getFailureStatus } from "../handlers/handler-errors.ts";
import type { StateSnapshot } from "../handlers/state-snapshot.ts";
import type { HandlerInvocation } from "./invocation.ts";
import type { Mailbox } from "./mailbox.ts";

/**
 * Runs a query on committed state, so it waits for no command and no write, and any number may run concurrently.
 * It calls `activation.advance` after an asynchronous handler has ended.
 */
export function runQuery(
  services: HandlerServices,
  mailbox: Mailbox,
  invocation: HandlerInvocation,
  snapshot: StateSnapshot,
  activation: { advance(): void },
): void {
  if (invocation.kind !== "stored") invocation.startQuery(snapshot);
  const handler = executeHandler(services, invocation, snapshot, services.runtime.wallNow());
  if (handler.outcome !== "pending") return sendResult(services, mailbox, invocation, handler);
  handler.onResult = (result) => {
    sendResult(services, mailbox, invocation, result);
    activation.advance();
  };
}

function sendResult(
  services: HandlerServices,
  mailbox: Mailbox,
  invocation: HandlerInvocation,
  result: HandlerResult,
): void {
  if (result.outcome !== "quarantined") invocation.endedAt = services.runtime.now();
  if (result.outcome !== "returned" && result.outcome !== "threw")
    return mailbox.refuse(invocation, createRefusal(result));
  invocation.status = result.outcome === "returned" ? Status.ok : getFailureStatus(result.error);
  invocation.payload = result.outcome === "returned" ? result.reply : encodeFailure(result.error);
  mailbox.reply(invocation);
}
