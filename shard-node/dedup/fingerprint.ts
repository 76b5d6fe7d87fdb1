/**
 * Identifies the call that first used an idempotency key, as `COMMAND_HASH` or `COMMAND_HASH.CALLER_HASH`. A stored reply
 * bypasses middleware, so the second hash covers what middleware authorizes by, and a caller cannot make it collide.
 */
import { hash } from "node:crypto";
import { toCanonicalForm } from "../../core/codec/json.ts";
import { hashMurmur3 } from "../../placement/ring.ts";
import type { Call } from "../../proto/frames.ts";
import { encodeMetadata } from "../../rpc/call-metadata.ts";

/** 96 bits. */
const CALLER_HASH_LENGTH = 16;
/** This entry of the metadata names 1 attempt, not its caller. */
const WITHOUT_REQUEST_ID = { requestId: undefined };

/** Ignores the order of an object's keys, which a retry need not preserve. */
const hashCommand = ({ method, input }: Call) =>
  hashMurmur3(`${method} ${toCanonicalForm(input)}`).toString(36);

function hashCaller(origin: string, metadata: string): string {
  if (metadata.includes('"requestId"')) metadata = encodeMetadata(WITHOUT_REQUEST_ID, metadata);
  if (origin === "" && metadata === "") return "";
  return hash("sha256", `${origin} ${metadata}`, "base64url").slice(0, CALLER_HASH_LENGTH);
}

export function computeFingerprint(call: Call): string {
  const callerHash = hashCaller(call.origin, call.metadata);
  return callerHash === "" ? hashCommand(call) : `${hashCommand(call)}.${callerHash}`;
}

/** A fingerprint without an origin, like all those of release 0.1, matches every token. */
export function matchFingerprint(
  call: Call,
  fingerprint: string,
): "duplicate" | "other-caller" | "key-reused" {
  const [commandHash, callerHash = ""] = fingerprint.split(".");
  if (commandHash !== hashCommand(call)) return "key-reused";
  const isSameCaller = [call.origin, ""].some((origin) => hashCaller(origin, call.metadata) === callerHash);
  return isSameCaller ? "duplicate" : "other-caller";
}
