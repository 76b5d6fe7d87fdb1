/**
 * Finds cycles of entities that each wait for space in the next one's full outbox, by the edge-chasing algorithm of
 * Mitchell and Merritt. Probes travel on the refusals that senders get anyway, from each target to its sender.
 *
 * An entity follows 1 of its blocked destinations. When it starts to, it creates a label that is greater than its own
 * and the target's. It adopts any greater label from that target. If its own label returns, it is in a cycle, and the
 * probe names the sender that precedes it. A chain that ends at a slow or unreachable target returns no label.
 *
 * The cycle is then broken in 2 stages:
 *
 *   1. The entity accepts its predecessor's sends into its reserve (pending-work/limits.ts). If that is exhausted, it
 *      marks its probes, and a member that still has a reserve replaces the label and takes over.
 *   2. If a marked label returns, no member has a reserve. Unless an outbox that the cycle waits for can still drain,
 *      the entity fails its predecessor's sends.
 *
 * None of this state is stored. After a reload, the entity starts again with its next refusal.
 */
import type { DeadlockProbe } from "../../core/errors.ts";
import { getDestination, type OutboxItem } from "../../store/records/pending-work.ts";

/** A `drainDistance` counts to infinity if nothing drains. This value stands for infinity. */
const MAX_DRAIN_DISTANCE = 32;
/** Above the longest backoff. Acting on a detection unblocks the cycle briefly, which must not end it after 1 send. */
const DETECTION_TTL_MS = 15_000;

type Label = Pick<DeadlockProbe, "counter" | "owner">;

const compareLabels = (left: Label | undefined, right: Label | undefined): number =>
  (left?.counter ?? 0) - (right?.counter ?? 0) ||
  Number((left?.owner ?? "") > (right?.owner ?? "")) - Number((left?.owner ?? "") < (right?.owner ?? ""));

export type DeadlockStage = "use-reserve" | "fail-sends";

export class DeadlockDetector {
  private readonly callerId: string;
  /** The destinations that refused their oldest send for a full outbox, each with its last probe. It follows the first. */
  private readonly probesByDestination = new Map<string, DeadlockProbe | undefined>();
  private lastCounter = 0;
  /** Undefined while no destination is blocked. `adopted` is the probe that carried another entity's label. */
  private wait: { destination: string; label: Label; adopted: DeadlockProbe | undefined } | undefined;
  private isReserveExhausted = false;
  private detection: { predecessor: string; stage: DeadlockStage; expiresAt: number } | undefined;

  /** `callerId` is the `call.caller` of this entity's sends. */
  constructor(callerId: string) {
    this.callerId = callerId;
  }

  /** Returns true if the probe has changed, so that an early retry would advance the detection. */
  recordRefusal(destination: string, probe: DeadlockProbe | undefined, now: number): boolean {
    const previous = this.probesByDestination.get(destination);
    this.probesByDestination.set(destination, probe);
    const { wait } = this;
    // A lesser label means that the target has been unblocked or reloaded since its last probe.
    if (!wait || (wait.destination === destination && compareLabels(probe, previous) < 0))
      this.createLabel(destination, probe);
    else if (wait.destination === destination && probe) this.followProbe(wait, probe, now);
    return probe !== undefined && JSON.stringify(probe) !== JSON.stringify(previous);
  }

  /** The destination's oldest send has had any outcome but a refusal for a full outbox. */
  recordUnblocked(destination: string): void {
    if (!this.probesByDestination.delete(destination) || this.wait?.destination !== destination) return;
    this.wait = undefined;
    this.isReserveExhausted = false;
    if (this.detection?.stage === "fail-sends") this.detection.stage = "use-reserve";
  }

  recordReserveExhausted(): void {
    this.isReserveExhausted = this.wait !== undefined;
  }

  /** Returns undefined unless `sender` precedes this entity in a cycle. */
  getStage(sender: string, now: number): DeadlockStage | undefined {
    const { detection } = this;
    return detection?.predecessor === sender && now < detection.expiresAt ? detection.stage : undefined;
  }

  /** For the refusal of a send from `sender`. Returns undefined unless this entity waits for a full outbox too. */
  createProbe(sender: string, outbox: readonly OutboxItem[]): DeadlockProbe | undefined {
    if (!this.wait) return undefined;
    const { label, adopted } = this.wait;
    return {
      counter: label.counter,
      owner: label.owner,
      firstSender: adopted?.firstSender ?? sender,
      isReserveExhausted: this.isReserveExhausted && (adopted?.isReserveExhausted ?? true),
      drainDistance: this.getDrainDistance(outbox),
    };
  }

  private createLabel(destination: string, probe: DeadlockProbe | undefined): void {
    this.lastCounter = Math.max(this.lastCounter, this.wait?.label.counter ?? 0, probe?.counter ?? 0) + 1;
    this.wait = {
      destination,
      label: { counter: this.lastCounter, owner: this.callerId },
      adopted: undefined,
    };
  }

  private followProbe(wait: NonNullable<DeadlockDetector["wait"]>, probe: DeadlockProbe, now: number): void {
    const order = compareLabels(probe, wait.label);
    if (order < 0) return;
    if (order === 0 && !wait.adopted) {
      const isPermanent = probe.isReserveExhausted && probe.drainDistance >= MAX_DRAIN_DISTANCE;
      const stage = isPermanent ? "fail-sends" : (this.getStage(probe.firstSender, now) ?? "use-reserve");
      if (isPermanent || stage === "use-reserve")
        this.detection = { predecessor: probe.firstSender, stage, expiresAt: now + DETECTION_TTL_MS };
    } else if (probe.isReserveExhausted && !this.isReserveExhausted) {
      this.createLabel(wait.destination, probe);
    } else {
      wait.label = wait.adopted = probe;
    }
  }

  /** The number of full outboxes between this one and the nearest with an item that does not wait for a full outbox. */
  private getDrainDistance(outbox: readonly OutboxItem[]): number {
    if (outbox.some((item) => !this.probesByDestination.has(getDestination(item)))) return 0;
    return this.probesByDestination
      .values()
      .reduce((distance, probe) => Math.min(distance, (probe?.drainDistance ?? 0) + 1), MAX_DRAIN_DISTANCE);
  }
}
