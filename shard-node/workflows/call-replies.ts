/**
 * A run's entity calls and transactions are sends in its outbox, so they take effect once. Their `replyTo` names the
 * step. The commit that removes a send also adds its reply to the journal.
 */
import { formatFailure } from "../../core/errors.ts";
import { type Reply, Status } from "../../proto/frames.ts";
import { decodeFailure } from "../../rpc/replies.ts";
import { TRANSACTION_TYPE } from "../../rpc/transaction-target.ts";
import { hasRunEnded } from "../../rpc/workflow-protocol.ts";
import type { OutboxMessage } from "../../store/records/pending-work.ts";
import type { Journal } from "./journal.ts";
import type { StepEntry } from "./stored-run.ts";

export type CallReply = Pick<Reply, "status" | "payload">;

/** The run's id keeps a deleted run's reply from a later run with the same id. */
export const formatReplyAddress = (runId: string, stepName: string) => `${runId}:${stepName}`;

/** The replies that are not in the journal yet. If one is lost, the outbox gets it again from the target's dedup table. */
export class CallReplies {
  private readonly repliesBySequence = new Map<number, CallReply>();

  get size(): number {
    return this.repliesBySequence.size;
  }

  add({ sequence }: OutboxMessage, reply: CallReply): void {
    this.repliesBySequence.set(sequence, reply);
  }

  /** Removes their sends, and passes each reply to `appendEntry`, until the journal's buffer is full. */
  moveToJournal(journal: Journal, at: number, appendEntry: (entry: StepEntry) => void): void {
    const prefix = formatReplyAddress(journal.state.runId, "");
    for (const [sequence, { status, payload }] of this.repliesBySequence) {
      if (journal.isBufferFull) return;
      this.repliesBySequence.delete(sequence);
      const message = journal.record.pendingWork?.outbox.get(sequence);
      if (message?.kind !== "send") continue;
      journal.changePendingWork({ kind: "remove", item: message });
      const isOwnCall = message.replyTo?.startsWith(prefix) === true;
      // No code will see this failure.
      if (status !== Status.ok && (!isOwnCall || hasRunEnded(journal.status))) {
        const error = formatFailure(decodeFailure(payload));
        journal.changePendingWork({ kind: "add-dead-letter", item: message, error, at });
      }
      if (!isOwnCall) continue;
      const name = message.replyTo!.slice(prefix.length);
      const kind = message.type === TRANSACTION_TYPE ? "transaction" : "call";
      appendEntry(
        status === Status.ok
          ? { event: "completed", at, name, kind, value: payload }
          : { event: "failed", at, name, kind, failure: payload },
      );
    }
  }
}
