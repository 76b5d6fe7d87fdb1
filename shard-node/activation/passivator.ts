import { extendByJitter } from "../../core/jitter.ts";
import { RING_SIZE } from "../../placement/ring.ts";
import type { Reply } from "../../proto/frames.ts";
import { createRetryReply } from "../../rpc/replies.ts";
import { DEFAULT_TIMEOUT_MS } from "../../rpc/validation.ts";
import type { NodeMemoryBudget } from "../node/memory-budget.ts";
import type { ActivationTable } from "./activation-table.ts";
import type { Activation, MemoryGate, WorkOrigin } from "./activation.ts";
import type { EntityIdentity } from "./entity-identity.ts";

/** The maximum number of activations that a sweep visits without passivating them, while memory is below `maxMemoryBytes`. */
const MAX_KEPT_PER_SWEEP = 2000;
const MAX_STEPS_PER_SWEEP = 20_000;
const MAX_STEPS_PER_ADMISSION = 64;
/** Up to this multiple of `maxMemoryBytes`, recently used activations stay, and so do those that wait on an outbox. */
const HARD_LIMIT_FACTOR = 1.25;
/**
 * The multiples of `maxMemoryBytes` above which work is refused. Work on an existing activation gets more than a new
 * activation, and a send more than a call, because its delivery frees its sender's memory.
 */
const ACTIVATION_LIMIT_FACTORS = { call: HARD_LIMIT_FACTOR, stored: HARD_LIMIT_FACTOR, send: 1.4 };
const EXECUTION_LIMIT_FACTORS = { call: 1.4, stored: 1.5, send: 1.5 };
/** Long enough for 1 delivery attempt to end, so that wakeups that displace each other all make progress. */
const MIN_RESIDENCY_MS = DEFAULT_TIMEOUT_MS + 5000;
export const PASSIVATED_REPLY = createRetryReply("the entity was passivated");

/** Passivates activations after their `idleMs`, and under memory pressure by the CLOCK replacement policy. */
export class Passivator implements MemoryGate {
  private readonly activations: ActivationTable;
  private readonly budget: NodeMemoryBudget;
  private clockHand: Iterator<Activation, undefined>;
  private cycleStartedAt = 0;
  /** An activation that is unused since this time has been skipped once already. */
  private previousCycleStartedAt = 0;
  /**
   * The largest busy activation that the clock hand has visited. No call or send is refused for its size, or passivates
   * it within `MIN_RESIDENCY_MS`. Otherwise a sender that does not fit beside its target would never see a reply.
   */
  private largestBusyActivation: Activation | undefined;

  constructor(activations: ActivationTable, budget: NodeMemoryBudget) {
    this.activations = activations;
    this.budget = budget;
    this.clockHand = activations.values();
  }

  sweepActivations(now: number): void {
    const initialCount = this.activations.count;
    this.updateLargestBusyActivation();
    for (let step = 0; step <= Math.min(initialCount, MAX_STEPS_PER_SWEEP); step++) {
      // Passivated activations do not count, so that sweeps keep up with any rate of activation.
      const keptCount = step - (initialCount - this.activations.count);
      if (keptCount > MAX_KEPT_PER_SWEEP && !this.exceedsLimit(1)) return;
      this.advanceClockHand(now, MIN_RESIDENCY_MS);
    }
  }

  /** Before an activation is added. Returns a refusal if passivation does not free enough memory. */
  admitActivation(entity: EntityIdentity, origin: WorkOrigin, now: number): Reply | undefined {
    this.freeMemory(now, origin, undefined);
    return this.exceedsLimit(ACTIVATION_LIMIT_FACTORS[origin], this.getExemptBytes(origin, undefined))
      ? this.createRefusal(entity)
      : undefined;
  }

  admitExecution(activation: Activation, origin: WorkOrigin, now: number): Reply | undefined {
    const factor = EXECUTION_LIMIT_FACTORS[origin];
    // Its own size does not count, so that an entity that is larger than the limit is still served.
    if (!this.exceedsLimit(factor, activation.sizeBytes)) return undefined;
    this.freeMemory(now, origin, activation);
    return this.exceedsLimit(factor, activation.sizeBytes + this.getExemptBytes(origin, activation))
      ? this.createRefusal(activation.entity)
      : undefined;
  }

  private exceedsLimit(factor: number, exemptBytes = 0): boolean {
    return this.budget.usedBytes - exemptBytes > this.budget.maxMemoryBytes * factor;
  }

  /** Stored work gets no exemption: it can wait, and may load another entity of that size. */
  private getExemptBytes(origin: WorkOrigin, requester: Activation | undefined): number {
    const largest = this.largestBusyActivation;
    return origin === "stored" || largest === requester ? 0 : (largest?.sizeBytes ?? 0);
  }

  private updateLargestBusyActivation(candidate?: Activation): void {
    const largest = this.largestBusyActivation;
    const isStillBusy = largest?.committer !== undefined && !largest.isIdle;
    if (!isStillBusy || (candidate?.sizeBytes ?? 0) > largest.sizeBytes)
      this.largestBusyActivation = candidate;
  }

  private freeMemory(now: number, origin: WorkOrigin, requester: Activation | undefined): void {
    this.updateLargestBusyActivation();
    for (let step = 0; step < MAX_STEPS_PER_ADMISSION && this.exceedsLimit(1); step++)
      this.advanceClockHand(now, origin === "stored" ? MIN_RESIDENCY_MS : 0, requester);
  }

  private advanceClockHand(now: number, minResidencyMs: number, requester?: Activation): void {
    const activation = this.clockHand.next().value;
    if (!activation) {
      this.clockHand = this.activations.values();
      this.previousCycleStartedAt = this.cycleStartedAt;
      this.cycleStartedAt = now;
    } else if (activation !== requester && this.shouldPassivate(activation, now, minResidencyMs)) {
      activation.abort(PASSIVATED_REPLY);
      this.updateLargestBusyActivation();
    }
  }

  private shouldPassivate(activation: Activation, now: number, minResidencyMs: number): boolean {
    // Otherwise blocked outboxes could fill the memory that their targets, callers and other entities' timers need.
    if (!activation.isIdle) {
      this.updateLargestBusyActivation(activation);
      if (activation === this.largestBusyActivation) minResidencyMs = MIN_RESIDENCY_MS;
      return this.exceedsLimit(HARD_LIMIT_FACTOR) && now - activation.resumableSince >= minResidencyMs;
    }
    const { entity, lastUsedAt } = activation;
    if (now - lastUsedAt >= extendByJitter(entity.keyHash / RING_SIZE, entity.definition.idleMs)) return true;
    return this.exceedsLimit(lastUsedAt < this.previousCycleStartedAt ? 1 : HARD_LIMIT_FACTOR);
  }

  private createRefusal({ label }: EntityIdentity): Reply {
    const { usedBytes, maxMemoryBytes } = this.budget;
    const usage = `the node uses ${Math.round(usedBytes)} bytes, maxMemoryBytes is ${Math.round(maxMemoryBytes)}`;
    return createRetryReply(`cannot activate ${label}: ${usage}, and passivation did not free enough`);
  }
}
