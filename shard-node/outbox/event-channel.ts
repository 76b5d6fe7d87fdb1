import { decodeValue } from "../../core/codec/value-codec.ts";
import { type Failure, getErrorMessage } from "../../core/errors.ts";
import type { OutboxEvent } from "../../store/records/pending-work.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { RelayChannel, type RelayServices } from "./relay-channel.ts";

const SINK_METHOD_NAME = "onEvent";

/** Resolves to undefined on success. It is not a method, so that a slow sink does not retain the channel. */
async function publishEvent(
  { eventPublisher: publisher, errorReporter }: RelayServices,
  entity: EntityIdentity,
  { id, sequence, at, event }: OutboxEvent,
): Promise<Failure | undefined> {
  if (!publisher) return { code: "unavailable", message: "this node has no event sink" };
  try {
    const source = { type: entity.definition.name, id: entity.id };
    await publisher.publish({ id, entity: source, sequence, at, event: decodeValue(event) });
    return undefined;
  } catch (error) {
    if (!publisher.isUserCode) return { code: "unavailable", message: getErrorMessage(error) };
    const source = {
      entity,
      method: { name: SINK_METHOD_NAME },
      label: `${SINK_METHOD_NAME} for ${entity.label}`,
    };
    const failure = errorReporter.reportThrown(source, error);
    errorReporter.reportFailedWork({ kind: "event", entity, method: SINK_METHOD_NAME, failure });
    return { ...failure, message: getErrorMessage(error) };
  }
}

/** Publishes one entity's events 1 at a time, which preserves their order whatever the sink does. */
export class EventChannel extends RelayChannel<OutboxEvent> {
  /** The committed events from `nextIndex` on are not yet known to be published. */
  private events: OutboxEvent[] = [];
  private nextIndex = 0;

  protected deliverItems(events: OutboxEvent[]): void {
    this.events = events;
    this.nextIndex = 0;
    if (this.deliveries.size === 0) this.publishNextEvent();
  }

  private publishNextEvent(): void {
    const { services, entity } = this.relay;
    while (this.events[this.nextIndex] && !this.findUndelivered(this.events[this.nextIndex]!))
      this.nextIndex++;
    const event = this.events[this.nextIndex];
    if (!event) return;
    // The relay waits for the lease.
    if (!services.outputGate.isOpen) return this.relay.deliver();
    const delivery = this.startDelivery<Failure | undefined>(event, event.event, (failure) =>
      this.handleOutcome(event, failure),
    );
    if (delivery) void publishEvent(services, entity, event).then(delivery.complete.bind(delivery));
  }

  private handleOutcome(event: OutboxEvent, failure: Failure | undefined): void {
    const item = this.findUndelivered(event);
    if (item && failure) return this.scheduleRetry(item, failure.message, undefined, failure.retryAfterMs);
    this.consecutiveFailureCount = 0;
    if (item) this.relay.committer.commit({ pendingWork: [{ kind: "remove", item }] });
    this.publishNextEvent();
  }
}
