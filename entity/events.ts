/** An event that a command published with `ctx.emit`. */
export interface DomainEvent {
  /** Unique to this event, and the same on every redelivery. Use it to deduplicate. */
  id: string;
  /** The entity that emitted the event. */
  entity: { type: string; id: string | Readonly<Record<string, string>> };
  /** Increases with each event of the entity, and may have gaps. */
  sequence: number;
  /** The `ctx.now` of the command that emitted the event. */
  at: number;
  /** The argument of `ctx.emit`. */
  event: unknown;
}

/** Receives each event at least once, in order per entity. If it throws or rejects, the event is redelivered later. */
export type EventSink = (event: DomainEvent) => unknown;
