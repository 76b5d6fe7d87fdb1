import type { Failure } from "../../core/errors.ts";
import type { Runtime, Timer } from "../../core/runtime.ts";
import { Status } from "../../proto/frames.ts";
import { createCall } from "../../rpc/calls.ts";
import { decodeFailure } from "../../rpc/replies.ts";
import { TRANSACTION_TYPE } from "../../rpc/transaction-target.ts";
import { DEFAULT_TIMEOUT_MS } from "../../rpc/validation.ts";
import type { Operation, Revision } from "../../store/store.ts";
import type { PeerClient } from "../node/peer-client.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import { LOCK_EXPIRY_MS, LOCK_RENEWAL_MS } from "./limits.ts";
import type { LockRequest, LockResult, LockSession } from "./lock-session.ts";
import * as wire from "./session-codec.ts";

/** At up to 3 bytes per character, a part fits in a frame. */
const MAX_PART_LENGTH = 1024 * 1024;

interface RemoteServices {
  readonly runtime: Runtime;
  readonly peerClient: Pick<PeerClient, "sendToNode">;
  readonly incarnationId: string;
  readonly createId: () => string;
}

/** A round's locks on another node, whose `SessionServer` holds them. No message is resent: the round is repeated. */
export class RemoteSession implements LockSession {
  private readonly services: RemoteServices;
  private readonly ownerId: string;
  private readonly id: string;
  private renewalTimer: Timer | undefined;
  private unansweredRenewalCount = 0;
  /** Ends the step in progress. */
  private failStep: ((failure: Failure) => void) | undefined;

  constructor(services: RemoteServices, ownerId: string) {
    this.services = services;
    this.ownerId = ownerId;
    this.id = services.createId();
  }

  async lockEntities(requests: readonly LockRequest[], waitMs: number): Promise<LockResult[]> {
    this.scheduleRenewal();
    const message = wire.encodeLockMessage({ incarnationId: this.ownerId, waitMs, requests });
    const reply = await this.runStep(wire.LOCK_ENTITIES, message);
    return typeof reply === "string" ? wire.decodeLockResults(reply) : requests.map(() => reply);
  }

  async prepareWrites(
    changes: readonly (readonly ChangeSet[] | undefined)[],
  ): Promise<Operation[] | Failure> {
    if (!changes.some(Boolean)) {
      this.finish();
      return [];
    }
    let text = wire.encodeChanges(changes);
    while (text.length > MAX_PART_LENGTH) {
      const length = MAX_PART_LENGTH - Number(text.codePointAt(MAX_PART_LENGTH - 1)! > 0xffff);
      const reply = await this.runStep(wire.UPLOAD_CHANGES, text.slice(0, length));
      if (typeof reply !== "string") return reply;
      text = text.slice(length);
    }
    const reply = await this.runStep(wire.PREPARE_WRITES, text);
    return typeof reply === "string" ? wire.decodeOperations(reply) : reply;
  }

  finish(revisions?: readonly Revision[]): void {
    if (!this.renewalTimer) return;
    this.renewalTimer.close();
    this.renewalTimer = undefined;
    this.send(wire.FINISH_SESSION, JSON.stringify(revisions ?? null), () => {});
  }

  private runStep(method: string, input: string): Promise<string | Failure> {
    return new Promise((resolve) => {
      this.failStep = resolve;
      this.send(method, input, resolve);
    });
  }

  private scheduleRenewal(): void {
    this.renewalTimer = this.services.runtime.setTimeout(LOCK_RENEWAL_MS, () => {
      this.scheduleRenewal();
      if (++this.unansweredRenewalCount * LOCK_RENEWAL_MS > LOCK_EXPIRY_MS)
        this.failStep?.({
          code: "unavailable",
          message: `an entity's node was silent for ${LOCK_EXPIRY_MS} ms`,
        });
      this.send(wire.RENEW_LOCKS, "", (reply) => {
        if (typeof reply === "string") this.unansweredRenewalCount = 0;
      });
    });
  }

  private send(method: string, input: string, onReply: (reply: string | Failure) => void): void {
    const { runtime, peerClient, incarnationId } = this.services;
    const target = { type: TRANSACTION_TYPE, id: this.id, composite: false };
    peerClient.sendToNode(this.ownerId, {
      call: createCall(target, method, input, incarnationId, 0),
      deadline: runtime.now() + DEFAULT_TIMEOUT_MS,
      onReply: ({ status, payload }) => onReply(status === Status.ok ? payload : decodeFailure(payload)),
    });
  }
}
