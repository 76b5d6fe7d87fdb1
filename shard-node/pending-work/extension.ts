import { applyJitter } from "../../core/jitter.ts";
import type { Activation } from "../activation/activation.ts";
import type { ActivationExtension } from "../activation/extension.ts";
import { PendingWorkDispatcher, type PendingWorkServices } from "./dispatcher.ts";

/** So that an entity that was passivated for memory does not take that memory back at once. */
const RESUME_DELAY_MS = 1000;

/** Connects an activation to its pending work. It is added when the record has some, or when the entity is woken. */
export class PendingWorkExtension implements ActivationExtension {
  private readonly services: PendingWorkServices;
  private readonly activation: Activation;
  /** Of the latest loaded record. */
  private dispatcher: PendingWorkDispatcher | undefined;
  /** A wakeup has arrived while the record was loading. */
  private hasPendingWakeup = false;
  private onWakeupHandled: (() => void) | undefined;

  constructor(services: PendingWorkServices, activation: Activation) {
    this.services = services;
    this.activation = activation;
  }

  static attach(services: PendingWorkServices, activation: Activation): PendingWorkExtension {
    return activation.getOrAddExtension(
      PendingWorkExtension,
      () => new PendingWorkExtension(services, activation),
    );
  }

  get isBusy(): boolean {
    return this.dispatcher?.isBusy === true;
  }

  get resumableSince(): number | undefined {
    return this.dispatcher?.resumableSince;
  }

  /** Dispatches the work that is due. Calls `onHandled` when no invocation is pending. */
  handleWakeup(onHandled: () => void): void {
    this.onWakeupHandled?.();
    this.onWakeupHandled = onHandled;
    this.hasPendingWakeup = true;
    this.dispatch();
    this.activation.advance();
  }

  onLoaded(): void {
    this.dispatcher = undefined;
    if (this.hasPendingWakeup || this.activation.committer?.record.pendingWork) this.dispatch();
  }

  onCommitted(): void {
    if (this.activation.committer?.record.pendingWork && !this.dispatcher?.isUpToDate) this.dispatch();
  }

  onIdle(): void {
    this.onWakeupHandled?.();
    this.onWakeupHandled = undefined;
  }

  onHandoff(): void {
    const { committer, entity } = this.activation;
    if (committer && entity.definition.durable) this.services.taskRunner.commitLeases(committer);
  }

  onUnloaded(): void {
    this.dispatcher?.close();
  }

  onDeactivated(isInterrupted: boolean): void {
    const { key, keyHash } = this.activation.entity;
    // Work that was in progress has no wakeup of its own.
    if (isInterrupted && this.dispatcher) {
      const { runtime, wakeupQueue } = this.services;
      wakeupQueue.scheduleNoLaterThan(
        key,
        keyHash,
        runtime.wallNow() + applyJitter(runtime, RESUME_DELAY_MS),
      );
    }
    this.onIdle();
  }

  private dispatch(): void {
    const { committer } = this.activation;
    if (!committer) return;
    const isWakeup = this.hasPendingWakeup;
    this.hasPendingWakeup = false;
    (this.dispatcher ??= new PendingWorkDispatcher(this.services, this.activation, committer)).dispatch(
      isWakeup,
    );
  }
}
