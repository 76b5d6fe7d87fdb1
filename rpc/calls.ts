import { type EncodedId, formatEntityLabel } from "../core/ids.ts";
import type { Call } from "../proto/frames.ts";

/** The entity that a call addresses. */
export interface CallTarget extends EncodedId {
  type: string;
}

/** `callerId` and `sequence` identify the call across retries. */
export function createCall(
  { type, id, composite }: CallTarget,
  method: string,
  input: string,
  callerId: string,
  sequence: number,
): Call {
  // prettier-ignore
  return {
    tag: 0, type, id, composite, method, input, timeoutMs: 0, caller: callerId, sequence, mark: 0, resent: false,
    idempotencyKey: "", after: 0, depth: 0, since: "", writeAgeMs: 0, user: "", traceparent: "", direct: false,
    metadata: "", origin: "",
  };
}

/** Names a call in an error message: `deposit on account "alice"`. */
export function formatCallLabel(call: Call): string {
  return `${call.method} on ${formatEntityLabel(call.type, call)}`;
}
