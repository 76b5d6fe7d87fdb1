import { type Failure, getErrorMessage } from "../../core/errors.ts";
import type { Timer } from "../../core/runtime.ts";
import { type Call, Status } from "../../proto/frames.ts";
import { createRefusedReply, createReply, type ReplySink } from "../../rpc/replies.ts";
import { LOCK_EXPIRY_MS, MAX_ROUND_BYTES } from "./limits.ts";
import { LocalSession, type SessionServices } from "./local-session.ts";
import { isLockFailure, type LockResult } from "./lock-session.ts";
import { getViewBytes } from "./record-view.ts";
import * as wire from "./session-codec.ts";

const STEP_METHODS = new Set([
  wire.LOCK_ENTITIES,
  wire.RENEW_LOCKS,
  wire.UPLOAD_CHANGES,
  wire.PREPARE_WRITES,
  wire.FINISH_SESSION,
]);
const EXPIRED: Failure = { code: "unavailable", message: "the transaction's locks have expired" };
const OVERSIZED: Failure = { code: "too_large", message: "the locked records do not fit in 1 reply" };

interface ServedSession {
  /** It is cleared at the end, as in partition.ts. */
  session: LocalSession | undefined;
  expiryTimer: Timer | undefined;
  uploadedText: string;
}

function limitReplySize(results: LockResult[]): LockResult[] {
  let sizeBytes = 0;
  return results.map((result) =>
    isLockFailure(result) || (sizeBytes += getViewBytes(result)) <= MAX_ROUND_BYTES ? result : OVERSIZED,
  );
}

/** Holds this node's locks for the rounds of other nodes, until they finish or their coordinator falls silent. */
export class SessionServer {
  private readonly services: SessionServices;
  private readonly sessionsById = new Map<string, ServedSession>();

  constructor(services: SessionServices) {
    this.services = services;
  }

  /** Returns false if `call` is no step of a session. `RpcServer` has checked that only a peer names a system method. */
  tryHandleCall(call: Call, sink: ReplySink): boolean {
    if (!STEP_METHODS.has(call.method)) return false;
    void this.runStep(call)
      .catch((error: unknown): Failure => ({
        code: "internal",
        message: `${call.method}: ${getErrorMessage(error)}`,
      }))
      .then((result) => {
        const reply =
          typeof result === "string" ? createReply(Status.ok, result) : createRefusedReply(result);
        sink.sendReply({ ...reply, tag: call.tag });
      });
    return true;
  }

  close(): void {
    for (const id of this.sessionsById.keys()) this.finishSession(id);
  }

  private async runStep({ id, method, input }: Call): Promise<string | Failure> {
    if (method === wire.LOCK_ENTITIES) return this.openSession(id, wire.decodeLockMessage(input));
    const served = this.sessionsById.get(id);
    if (!served) return EXPIRED;
    if (method === wire.FINISH_SESSION) {
      this.finishSession(id, (JSON.parse(input) as number[] | null) ?? undefined);
      return "";
    }
    this.postponeExpiry(id, served);
    served.uploadedText += input;
    if (method !== wire.PREPARE_WRITES) return "";
    const result = await served.session!.prepareWrites(wire.decodeChanges(served.uploadedText));
    return Array.isArray(result) ? wire.encodeOperations(result) : result;
  }

  private async openSession(id: string, message: wire.LockMessage): Promise<string | Failure> {
    // Locks are ordered by incarnation, and a restarted node may have the same address.
    if (message.incarnationId !== this.services.incarnationId || this.sessionsById.has(id)) return EXPIRED;
    const served = { session: new LocalSession(this.services), expiryTimer: undefined, uploadedText: "" };
    this.sessionsById.set(id, served);
    this.postponeExpiry(id, served);
    const results = await served.session.lockEntities(message.requests, message.waitMs);
    return wire.encodeLockResults(limitReplySize(results));
  }

  private postponeExpiry(id: string, served: ServedSession): void {
    served.expiryTimer?.close();
    served.expiryTimer = this.services.runtime.setTimeout(LOCK_EXPIRY_MS, () => this.finishSession(id));
  }

  private finishSession(id: string, revisions?: number[]): void {
    const served = this.sessionsById.get(id)!;
    const { session, expiryTimer } = served;
    Object.assign(served, { session: undefined, expiryTimer: undefined, uploadedText: "" });
    this.sessionsById.delete(id);
    expiryTimer?.close();
    session!.finish(revisions);
  }
}
