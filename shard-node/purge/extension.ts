/**
 * Drives a purge through its phases:
 *
 *   erasing    The state, timers and dead letters are gone. Commands wait while erase-data.ts removes the rest.
 *   draining   The record holds only its outbox, which is still delivered. A command may create the entity again.
 *   done       The committer has written the purge marker, and removed the record and its index entry.
 *
 * The record stores the phase and has an index entry that is due, so the next owner resumes an interrupted purge.
 * Every write has 1 key, since NATS with 1 replica has no atomic commit of several.
 */
import { getErrorMessage } from "../../core/errors.ts";
import { iterateAttempts } from "../../core/retry.ts";
import type { Log } from "../../core/runtime.ts";
import type { Activation } from "../activation/activation.ts";
import type { ActivationExtension } from "../activation/extension.ts";
import type { Committer } from "../persistence/committer.ts";
import { WRITE_BACKOFF } from "../persistence/write-retry.ts";
import { eraseQuarantineEntries, type EraseServices, eraseStoredData } from "./erase-data.ts";
import { createOwnershipCheck } from "./owner-writes.ts";

const FAILURES_BEFORE_WARNING = 10;

export type PurgeServices = EraseServices & { readonly log: Log };

export class PurgeExtension implements ActivationExtension {
  private readonly services: PurgeServices;
  private readonly activation: Activation;
  /** Set while data is being erased. */
  private erasure: AbortController | undefined;

  constructor(services: PurgeServices, activation: Activation) {
    this.services = services;
    this.activation = activation;
  }

  static attach(services: PurgeServices, activation: Activation): void {
    activation.getOrAddExtension(PurgeExtension, () => new PurgeExtension(services, activation));
  }

  get isBusy(): boolean {
    return this.erasure !== undefined;
  }

  onLoaded(): void {
    const { committer } = this.activation;
    // The write fences off an evicted owner, whose late writes could create the entity again, with pages that this would erase.
    if (committer?.record.purgePhase === "erasing") committer.commit({});
    else this.advancePhase();
  }

  onCommitted(): void {
    this.advancePhase();
  }

  onUnloaded(): void {
    this.erasure?.abort();
    this.erasure = undefined;
  }

  private advancePhase(): void {
    const { committer } = this.activation;
    if (!committer?.isSettled || this.erasure) return;
    const { purgePhase, pendingWork, pageSet } = committer.record;
    // A running query may still read them. `PageCollector` commits once it has removed them.
    if (pageSet?.hasRetiredPages) return;
    if (purgePhase === "erasing") void this.eraseData(committer);
    else if (purgePhase === "draining" && !pendingWork?.outbox.size) committer.commit({ purgePhase: "done" });
  }

  private async eraseData(committer: Committer): Promise<void> {
    const { services, activation } = this;
    const { entity } = activation;
    const { signal } = (this.erasure = new AbortController());
    const checkOwnership = createOwnershipCheck(services, signal);
    for await (const attempt of iterateAttempts(services.runtime, { ...WRITE_BACKOFF, signal })) {
      try {
        if (entity.definition.durable)
          await eraseStoredData(services, entity, committer.record, checkOwnership);
        await eraseQuarantineEntries(services, entity);
        break;
      } catch (error) {
        if (attempt === FAILURES_BEFORE_WARNING)
          services.log.warn(
            { type: entity.definition.name, error: getErrorMessage(error) },
            "a purge keeps failing and is being retried",
          );
      }
    }
    if (signal.aborted) return;
    this.erasure = undefined;
    committer.eraseDedupEntries();
    committer.commit({ purgePhase: "draining" });
    activation.advance();
  }
}
