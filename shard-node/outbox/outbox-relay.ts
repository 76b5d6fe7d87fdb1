import { applyJitter } from "../../core/jitter.ts";
import type { Timer } from "../../core/runtime.ts";
import { getDestination, type OutboxItem } from "../../store/records/pending-work.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { IndexChannel } from "../indexes/index-channel.ts";
import type { Committer } from "../persistence/committer.ts";
import { TaskChannel } from "../tasks/task-channel.ts";
import { EventChannel } from "./event-channel.ts";
import { MessageChannel } from "./message-channel.ts";
import type { OutboxChannel, RelayContext, RelayServices } from "./relay-channel.ts";

const CAPACITY_RETRY_DELAY_MS = 250;
const CHANNEL_CLASSES = { send: MessageChannel, event: EventChannel, index: IndexChannel, task: TaskChannel };

/** Delivers one loaded record's outbox: only committed items, and only while the lease is valid. */
export class OutboxRelay implements RelayContext {
  readonly services: RelayServices;
  readonly entity: EntityIdentity;
  readonly committer: Committer;
  private readonly channelsByDestination = new Map<string, OutboxChannel<OutboxItem>>();
  private phase: "ready" | "waiting-for-lease" | "closed" = "ready";
  private capacityTimer: Timer | undefined;

  constructor(services: RelayServices, entity: EntityIdentity, committer: Committer) {
    this.services = services;
    this.entity = entity;
    this.committer = committer;
  }

  get isClosed(): boolean {
    return this.phase === "closed";
  }

  /** False if no channel has a delivery in flight or is backing off. */
  get isActive(): boolean {
    return this.channelsByDestination.values().some((channel) => channel.isActive);
  }

  deliver(): void {
    if (this.phase !== "ready") return;
    if (!this.services.outputGate.isOpen) return void this.deliverWhenLeaseIsValid();
    const itemsByDestination = Map.groupBy(this.committer.record.committedOutbox, getDestination);
    for (const [destination, channel] of this.channelsByDestination) {
      if (itemsByDestination.has(destination) || channel.isActive) continue;
      channel.close();
      this.channelsByDestination.delete(destination);
    }
    for (const [destination, items] of itemsByDestination) {
      const createChannel = () => new CHANNEL_CLASSES[items[0]!.kind](this, destination);
      this.channelsByDestination.getOrInsertComputed(destination, createChannel).deliver(items);
    }
  }

  deliverLater(): void {
    const { runtime } = this.services;
    this.capacityTimer ??= runtime.setTimeout(applyJitter(runtime, CAPACITY_RETRY_DELAY_MS), () => {
      this.capacityTimer = undefined;
      this.deliver();
    });
  }

  close(): void {
    this.phase = "closed";
    this.capacityTimer?.close();
    for (const channel of this.channelsByDestination.values()) channel.close();
  }

  private async deliverWhenLeaseIsValid(): Promise<void> {
    this.phase = "waiting-for-lease";
    await this.services.outputGate.waitForValidLease();
    if (this.isClosed) return;
    this.phase = "ready";
    this.deliver();
  }
}
