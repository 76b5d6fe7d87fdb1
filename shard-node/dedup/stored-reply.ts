/** Converts between replies and what the dedup table holds for them. */
import type { ErrorCode, Failure } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { type Reply, Status } from "../../proto/frames.ts";
import {
  createOverloadFailure,
  createRefusedReply,
  decodeFailure,
  encodeFailure,
  removeHandlerStack,
} from "../../rpc/replies.ts";
import { MAX_CALLS_PAST_WATERMARK } from "../../rpc/validation.ts";
import type { RemoteInvocation } from "../activation/invocation.ts";
import { type DedupLookup, EXTERNAL_REPLY_MARKER } from "./dedup-table.ts";
import { decryptReply, encryptReply, isEncryptedReply } from "./reply-cipher.ts";

/** No encoded value starts with it. */
const FAILURE_PREFIX = "!";

type ReplyContent = Pick<Reply, "status" | "payload">;
type FinalLookup = Exclude<DedupLookup, { kind: "new" | "fetch" }>;

export function encodeStoredReply({ status, payload, kind, call }: RemoteInvocation): string {
  const text = status === Status.ok ? payload : removeHandlerStack(payload);
  const stored = kind === "send" ? encryptReply(text, call) : text;
  return status === Status.ok ? stored : FAILURE_PREFIX + stored;
}

/** Returns undefined if the command was applied. */
function getFailureCode(reply: string): ErrorCode | undefined {
  if (!reply.startsWith(FAILURE_PREFIX)) return undefined;
  const stored = reply.slice(FAILURE_PREFIX.length);
  const code = isEncryptedReply(stored) ? "rejected" : decodeFailure(stored).code;
  return code === "purged" ? undefined : code;
}

/** Returns what a purge keeps of a stored reply: only whether the command succeeded. */
export function eraseStoredReply(reply: string): string {
  if (reply === "" || reply === EXTERNAL_REPLY_MARKER) return reply;
  const code = getFailureCode(reply) ?? "purged";
  const failure: Failure =
    code === "purged"
      ? { code, message: "the command was applied, and a purge has erased its reply", applied: "unknown" }
      : { code, message: "the command failed, and a purge has erased its error" };
  return FAILURE_PREFIX + encodeFailure(failure);
}

/** Returns the reply to a command that the dedup table does not allow to run. */
export function getDedupReply(lookup: FinalLookup, invocation: RemoteInvocation): ReplyContent {
  if (lookup.kind === "other-caller")
    return { status: Status.failed, payload: encodeFailure(createOutcomeFailure(lookup.reply, invocation)) };
  if (lookup.kind !== "duplicate") return createRefusedReply(createDedupFailure(lookup.kind, invocation));
  return lookup.reply.startsWith(FAILURE_PREFIX)
    ? {
        status: Status.failed,
        payload: decryptReply(lookup.reply.slice(FAILURE_PREFIX.length), invocation.call),
      }
    : { status: Status.ok, payload: decryptReply(lookup.reply, invocation.call) };
}

/** Tells a caller that may not read `reply` whether the command was applied. */
function createOutcomeFailure(reply: string, { call, entity }: RemoteInvocation): Failure {
  const code = getFailureCode(reply);
  const subject = `${call.method} on ${entity.label} with idempotency key ${quote(call.idempotencyKey)}`;
  const reason = "only a call with the same metadata and token name gets its";
  return code === undefined
    ? { code: "already_applied", message: `${subject} has been applied; ${reason} reply`, applied: "unknown" }
    : { code, message: `${subject} has failed; ${reason} error` };
}

function createDedupFailure(
  kind: Exclude<FinalLookup["kind"], "duplicate" | "other-caller">,
  { call, entity: { label } }: RemoteInvocation,
): Failure {
  switch (kind) {
    case "key-reused": {
      const message = `idempotency key ${quote(call.idempotencyKey)} was used on ${label} with another method or input`;
      return { code: "invalid_input", message };
    }
    case "too-many-replies":
      return createOverloadFailure(
        `${label} holds ${MAX_CALLS_PAST_WATERMARK} unacknowledged replies for this caller`,
      );
    case "out-of-order":
      return {
        code: "unavailable",
        message: `${label} has not run send ${call.after}, which precedes send ${call.sequence}`,
      };
    case "below-watermark":
    case "reply-expired": {
      const message = `${label} no longer has the reply to the call with sequence ${call.sequence}`;
      return { code: "unavailable", message, applied: "unknown" };
    }
  }
}
