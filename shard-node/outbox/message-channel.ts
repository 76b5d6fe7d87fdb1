/**
 * Delivers the sends of one entity to one target.
 *
 * A send is a call whose caller is the record's epoch and whose sequence is the item's, so the target's dedup table runs
 * it once however often it arrives. Sends are pipelined: each names its predecessor, and the target refuses one that
 * arrives out of order. The low watermark is the oldest send in the *committed* outbox, since until its removal is
 * committed, a new owner may need its reply again.
 */
import { decodeValue, encodeValue } from "../../core/codec/value-codec.ts";
import { type ErrorCode, type Failure, formatFailure } from "../../core/errors.ts";
import { decodeId } from "../../core/ids.ts";
import type { SendFailure } from "../../entity/context.ts";
import { type Reply, Status } from "../../proto/frames.ts";
import { formatEntityOrigin } from "../../rpc/call-origin.ts";
import { createCall } from "../../rpc/calls.ts";
import { decodeFailure, hasFailureCode, isTransientHandlerFailure } from "../../rpc/replies.ts";
import { DEFAULT_TIMEOUT_MS } from "../../rpc/validation.ts";
import { MESSAGE_TTL_MS } from "../../store/records/dedup-entry.ts";
import type { OutboxMessage } from "../../store/records/pending-work.ts";
import { MAX_PENDING_BYTES } from "../pending-work/limits.ts";
import type { PendingWorkChange } from "../pending-work/pending-work.ts";
import { RelayChannel } from "./relay-channel.ts";
import { toReportedError } from "./reported-error.ts";

const MAX_IN_FLIGHT_MESSAGES = 256;
/** Unlike the refusals of overload or a handoff, these last until the target's code or record changes. */
const TARGET_FAULT_CODES = new Set<ErrorCode>(["unknown_type", "unknown_method", "unreadable"]);
const EXPIRED_FAILURE: Failure = {
  code: "timeout",
  message: "no acknowledgement within 7 days; the command may have been applied",
  applied: "unknown",
};

/** Returns the argument of `onSendFailed`, or undefined if it exceeds the size or depth limit of a value. */
function encodeSendFailure(message: OutboxMessage, payload: string): string | undefined {
  try {
    const failure: SendFailure = {
      type: message.type,
      id: decodeId(message),
      method: message.method,
      input: decodeValue(message.input),
      error: toReportedError(decodeFailure(payload)),
    };
    return encodeValue(failure, "failure");
  } catch {
    return undefined;
  }
}

export class MessageChannel extends RelayChannel<OutboxMessage> {
  /** After a refusal, only the oldest send is retried, since the target would refuse its successors as out of order. */
  private isOldestRefused = false;

  protected deliverItems(messages: OutboxMessage[]): void {
    const { runtime } = this.relay.services;
    for (const [index, message] of messages.slice(0, MAX_IN_FLIGHT_MESSAGES).entries()) {
      if (this.isBackingOff || (this.isOldestRefused && this.deliveries.size > 0)) return;
      if (this.deliveries.has(message.sequence) || !this.findUndelivered(message)) continue;
      if (runtime.wallNow() - message.at > MESSAGE_TTL_MS) {
        this.recordUnblocked();
        this.moveToDeadLetters(message, EXPIRED_FAILURE);
      } else if (!this.sendMessage(message, messages[0]!.sequence, messages[index - 1]?.sequence ?? 0))
        return;
    }
  }

  /** Returns false if the node has too many bytes in flight. */
  private sendMessage(message: OutboxMessage, lowWatermark: number, predecessorSequence: number): boolean {
    const { services, entity, committer } = this.relay;
    const delivery = this.startDelivery<Reply>(message, message.input, (reply) =>
      this.handleReply(message, predecessorSequence, reply),
    );
    if (!delivery) return false;
    const { callerId } = committer.record.pendingWork!;
    const call = createCall(message, message.method, message.input, callerId, message.sequence);
    call.mark = lowWatermark;
    call.after = predecessorSequence;
    // A previous owner may have sent it too.
    call.resent = true;
    call.metadata = message.metadata ?? "";
    call.origin = formatEntityOrigin(entity.target);
    call.traceparent = message.traceparent ?? "";
    const deadline = services.runtime.now() + DEFAULT_TIMEOUT_MS;
    services.invocationObserver.recordSend(entity);
    services.peerClient.send({ call, deadline, onReply: delivery.complete.bind(delivery) });
    return true;
  }

  private handleReply(sent: OutboxMessage, predecessorSequence: number, { status, payload }: Reply): void {
    const { services, entity, committer } = this.relay;
    const pendingWork = committer.record.pendingWork!;
    // An operator may have redirected it since it was sent.
    const message = this.findUndelivered(sent);
    if (!message) return;
    if (status !== Status.ok && status !== Status.failed) {
      const error = decodeFailure(payload);
      // The target has seen a later watermark, so the loaded record is stale. A write will conflict and reload it.
      if (status === Status.refused && error.applied === "unknown") committer.commit({});
      if (!pendingWork.outbox.get(predecessorSequence)) this.recordRefusal(error);
      const hasThrown = isTransientHandlerFailure(payload);
      if (hasThrown || TARGET_FAULT_CODES.has(error.code)) this.reportFailure(message, error);
      return this.scheduleRetry(
        message,
        formatFailure(error),
        error.code,
        hasThrown ? error.retryAfterMs : 0,
      );
    }
    this.recordUnblocked();
    if (entity.definition.workflow && !(status === Status.failed && hasFailureCode(payload, "purged"))) {
      this.consecutiveFailureCount = 0;
      return services.recordCallReply(entity, message, { status, payload });
    }
    // The command was applied, so `onSendFailed` must not compensate for it.
    if (status === Status.failed && hasFailureCode(payload, "purged")) {
      if (message.replyTo !== undefined) return this.moveToDeadLetters(message, decodeFailure(payload));
      status = Status.ok;
    }
    const handlerName = status === Status.ok ? message.replyTo : entity.definition.onSendFailed?.name;
    const method = pendingWork.isPurged(message) ? undefined : handlerName;
    const input = status === Status.ok ? payload : encodeSendFailure(message, payload);
    if (input === undefined || (status === Status.failed && method === undefined))
      return this.moveToDeadLetters(message, decodeFailure(payload));
    const changes: PendingWorkChange[] = [{ kind: "remove", item: message }];
    if (method !== undefined) {
      // As an inbox message, the result's handler commits once, is retried, and can become a dead letter, like a timer.
      const { metadata } = message;
      const item = {
        kind: "inbox",
        method,
        input,
        metadata,
        at: 0,
        receivedAt: services.runtime.wallNow(),
      } as const;
      // A small result must not overtake a predecessor's that found no space. The retry gets both again.
      if (this.isBackingOff && pendingWork.outbox.get(predecessorSequence)) return;
      if (!pendingWork.canAcceptResult(message, item))
        return this.scheduleRetry(
          message,
          `the result cannot be stored while pending work exceeds ${MAX_PENDING_BYTES} bytes`,
        );
      changes.push({ kind: "add", item });
    }
    this.consecutiveFailureCount = 0;
    committer.commit({ pendingWork: changes });
  }

  private recordRefusal({ fullOutbox }: Failure): void {
    const { services, committer } = this.relay;
    if (fullOutbox) {
      const detector = committer.record.pendingWork!.getDeadlockDetector();
      if (detector.recordRefusal(this.destination, fullOutbox.probe, services.runtime.now()))
        this.consecutiveFailureCount = 0;
    } else this.recordUnblocked();
    this.isOldestRefused = true;
  }

  private recordUnblocked(): void {
    this.isOldestRefused = false;
    this.relay.committer.record.pendingWork!.deadlockDetector?.recordUnblocked(this.destination);
  }

  private reportFailure({ method }: OutboxMessage, failure: Failure): void {
    const { services, entity } = this.relay;
    services.errorReporter.reportFailedWork({ kind: "send", entity, method, failure });
  }

  private moveToDeadLetters(message: OutboxMessage, failure: Failure): void {
    const { services, entity, committer } = this.relay;
    const error = formatFailure(failure);
    this.reportFailure(message, failure);
    this.consecutiveFailureCount = 0;
    const logMessage = committer.record.pendingWork!.isPurged(message)
      ? "a send of a purged entity has failed"
      : "a send has become a dead letter";
    services.entityLog.write("warn", entity, { error }, logMessage);
    committer.commit({
      pendingWork: [
        { kind: "remove", item: message },
        { kind: "add-dead-letter", item: message, error, at: services.runtime.wallNow() },
      ],
    });
  }
}
