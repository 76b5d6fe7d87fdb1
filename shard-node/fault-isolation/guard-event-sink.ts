import { encodeId } from "../../core/ids.ts";
import type { EntityDefinition } from "../../entity/definition.ts";
import type { EventSink } from "../../entity/events.ts";
import { hashShardKey } from "../../placement/ring.ts";
import { getShardKey } from "../../placement/type-catalog.ts";
import { EntityIdentity } from "../activation/entity-identity.ts";
import type { HandlerInterceptor } from "../handlers/handler-interceptor.ts";

const EVENT_SINK_METHOD = { name: "(onEvent)" };

/** Runs `sink` as a handler of the entity that emitted the event, since every owner of the entity delivers it again. */
export function guardEventSink(
  sink: EventSink,
  definitions: readonly EntityDefinition[],
  interceptor: HandlerInterceptor,
): EventSink {
  const definitionsByName = new Map(definitions.map((definition) => [definition.name, definition]));
  return async (event) => {
    const { type, id } = event.entity;
    const definition = definitionsByName.get(type)!;
    const keyHash = hashShardKey(getShardKey(definition.placement, id));
    const entity = new EntityIdentity(definition, encodeId(id).id, id, keyHash);
    const handler = {
      entity,
      method: EVENT_SINK_METHOD,
      isRedelivered: true,
      dueAt: event.at,
      hasEnded: false,
    };
    const quarantineError = interceptor.getQuarantineError(handler);
    if (quarantineError) throw quarantineError;
    try {
      await interceptor.admitHandler(handler);
      return await interceptor.runHandler(handler, sink, event);
    } finally {
      handler.hasEnded = true;
    }
  };
}
